"""Calls a module at other weights than its own."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.func import functional_call

from streamvcl._shared.devices import without_autocast
from streamvcl._shared.randomness import seeded_globally

T = TypeVar("T")
Values = dict[str, Tensor]  # parameters and buffers, by name
Embedding = nn.Embedding | nn.EmbeddingBag


class Mode(Enum):
    PREDICTING = auto()
    MEASURING = auto()  # the same outputs, but with a backward pass
    TRAINING = auto()


def unchanged(outputs: T) -> T:
    return outputs


class Runner(nn.Module):
    """It holds the module, so that the weights stay swapped in for a backward pass too:
    activation checkpointing calls layers again."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.module, self.device = module, device
        self._mode: Mode | None = None
        self._dropouts = {m: m.dropout for m in module.modules() if isinstance(m, nn.RNNBase)}
        self._embeddings = [m for m in module.modules() if isinstance(m, Embedding)]
        self._writes_to_weights = any(layer.max_norm is not None for layer in self._embeddings)
        for layer in self._embeddings:
            layer.sparse = False  # the step is dense anyway

    @contextmanager
    def context(self, seed: int) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            stack.enter_context(without_autocast())
            stack.enter_context(seeded_globally(seed, self.device))  # for dropout
            if "torch._dynamo" in sys.modules:  # compiled code would skip our hooks
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield

    @contextmanager
    def checking_ids(self) -> Iterator[None]:
        """On a GPU, torch's own check would end all of the process's work there."""
        with ExitStack() as hooks:
            for layer in self._embeddings:
                hooks.enter_context(layer.register_forward_pre_hook(_check_ids))
            yield

    def run(self, mode: Mode, values: Values, x: Tensor, then: Callable[[Any], T]) -> T:
        """`then` gets the outputs. A buffer that the module replaces is replaced in `values`."""
        self.set_mode(mode)
        named = {
            f"module.{name}": value.clone() if self._writes_to_weights else value
            for name, value in values.items()
        }
        with torch.set_grad_enabled(mode is not Mode.PREDICTING):
            result: T = functional_call(self, named, (x, then))
        values.update(zip(values, named.values(), strict=True))
        return result

    def forward(self, x: Tensor, then: Callable[[Any], T]) -> T:
        outputs = self.module(x.clone())  # it may write to its input
        return then(_as_rows(getattr(outputs, "logits", outputs), len(x)))

    def set_mode(self, mode: Mode) -> None:
        if mode is self._mode:
            return
        self._mode = None  # in case of an interrupt
        self.module.train(mode is Mode.TRAINING)
        for layer in self.module.modules():
            if getattr(layer, "track_running_stats", False):
                layer.eval()  # one batch's statistics would undo what earlier ones taught
        for layer, dropout in self._dropouts.items():
            # cuDNN differentiates these in training mode alone.
            layer.train(mode is not Mode.PREDICTING)
            layer.dropout = 0.0 if mode is Mode.MEASURING else dropout
        self._mode = mode


def _check_ids(layer: Embedding, given: tuple[Tensor, ...]) -> None:
    count = layer.num_embeddings
    if given and ((given[0] < 0) | (given[0] >= count)).any():
        raise IndexError(f"an id is outside its embedding, which has 0 to {count - 1}")


def _as_rows(outputs: Any, rows: int) -> Any:
    """A module often squeezes its one output, or a single row."""
    is_squeezed = isinstance(outputs, Tensor) and outputs.ndim < 2
    return outputs.reshape(rows, -1) if is_squeezed and rows in (1, outputs.numel()) else outputs
