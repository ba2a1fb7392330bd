"""A user's `torch.nn.Module`, run on views of the flat weights."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from streamvcl._shared.copies import HOST, private_copy
from streamvcl._shared.devices import checking_ids
from streamvcl._shared.isolation import RUNNING
from streamvcl._shared.layout import Block, GradientFactors, InputSummary, Layout, join
from streamvcl._shared.matrices import Matrix, dense, with_width
from streamvcl._shared.rows import OutputCapacity
from streamvcl._variational.networks.modules.examination import Examination, ModuleSpec, check_kind
from streamvcl._variational.networks.modules.layers import (
    CONVOLUTIONS,
    Group,
    hidden_layer,
    plain_layers,
    recording,
)
from streamvcl._variational.networks.modules.pretraining import VECTOR_FAN_IN, Pretraining
from streamvcl._variational.networks.modules.runner import Mode, Runner, unchanged
from streamvcl._variational.networks.modules.statistics import gathering
from streamvcl._variational.networks.network import Ensemble, OutputGradient

T = TypeVar("T")
ROWS_AT_ONCE = 256


class ModuleNetwork:
    """The private copy never changes: what is learned, buffers too, is in the snapshots.

    Threads share it, so they hold `RUNNING` while it has their hooks or weights.
    """

    starts_with_product = False
    spec: ModuleSpec  # once it has had a row, as is the next
    groups: list[Group]

    def __init__(
        self, module: nn.Module, device_for: Callable[[int], torch.device], for_classes: bool
    ) -> None:
        check_kind(module)
        self.device = device_for(sum(p.numel() for p in module.parameters()))
        with torch.inference_mode(False):
            self.module = private_copy(module, self.device).float()
        self.runner, self.for_classes = Runner(self.module), for_classes
        self.parameters: dict[str, Tensor] = {
            name: p for name, p in self.module.named_parameters() if p.requires_grad
        }
        self._buffers: dict[str, Tensor] = {}

    def is_a_fresh_convnet(self) -> bool:
        """This is known before any row."""
        convolutions = [m for m in self.module.modules() if isinstance(m, CONVOLUTIONS)]
        if not any(p.requires_grad for layer in convolutions for p in layer.parameters()):
            return False
        is_finite = all(p.isfinite().all() for p in self.module.parameters())  # or a row will tell
        with self.runner.alone():
            return is_finite and not Pretraining.of(self.module, None).layers

    # Its own state.

    def state(self) -> dict[str, Tensor]:
        with RUNNING:  # or another thread may have swapped its weights in
            return dict(self.module.state_dict())

    def restore(self, state: dict[str, Tensor], spec: ModuleSpec | None) -> None:
        """Take back the first weights, the frozen ones and the buffers, and what was found."""
        try:
            self.module.load_state_dict(state)
        except RuntimeError as error:
            raise ValueError(f"network differs from the one that was saved. {error}") from None
        if spec:
            if odd := {*spec.trainable} ^ self.parameters.keys():
                raise ValueError(
                    f"network differs from the one that was saved in whether {min(odd)!r} is "
                    "frozen: set requires_grad as it was"
                )
            self.adopt(spec)

    # For the screening of rows.

    def examine(self, row: np.ndarray, given: str) -> None:
        if names := [name for name, p in self.parameters.items() if p.isnan().any()]:
            raise ValueError(f"network has weights that are not finite, in {names[0]!r}")
        with self.runner.alone():
            examination = Examination(self.runner, torch.tensor(row, device=self.device))
            spec = examination.spec(getattr(torch, given), self.for_classes)
        self.adopt(spec)

    def adopt(self, spec: ModuleSpec) -> None:
        plain = plain_layers(self.module)
        groups = [Group(plain[n].names) if n in spec.irregular else plain[n] for n in spec.layers]
        covered = {name for group in groups for name in group.names}
        self.groups = groups + [Group((name,)) for name in self.parameters if name not in covered]
        self.spec = spec
        self._buffers = {name: self.module.get_buffer(name) for name in spec.changing}
        self.runner.find_draws(self.inputs(np.ones((2, self.features)), self.device))

    @property
    def capacity(self) -> OutputCapacity:
        found = self.spec
        return OutputCapacity(found.outputs + found.is_binary, found.has_own_classes)

    @property
    def is_pretrained(self) -> bool:
        return self.spec.is_pretrained

    def failures(self, x: Matrix) -> dict[int, Exception]:
        if len(x) == 1:
            return {} if (error := self._failure(x)) is None else {0: error}
        if len(x) <= ROWS_AT_ONCE and self._failure(x) is None:
            return {}
        half = len(x) // 2
        return self.failures(x[:half]) | {half + i: e for i, e in self.failures(x[half:]).items()}

    # As a `Network`.

    @property
    def features(self) -> int:
        return math.prod(self.spec.row_shape)

    @property
    def minds_scale(self) -> bool:
        return self.spec.minds_scale

    @property
    def own_classes(self) -> int:
        return self.capacity.outputs * self.capacity.are_trained

    def hidden_units(self, layout: Layout) -> int:
        return self.spec.hidden

    def layout(self, inputs: InputSummary, outputs: int, before: Layout, rows: float = 0) -> Layout:
        return before or tuple(map(self._block, self.groups))

    def first_weights(self, layout: Layout, rng: np.random.Generator) -> Tensor:
        return join([group.joined(self.parameters) for group in self.groups])

    @property
    def buffers(self) -> tuple[Tensor, ...]:
        return tuple(buffer.detach() for buffer in self._buffers.values())

    def holding(self, buffers: Sequence[Tensor]) -> Self:
        twin = copy.copy(self)
        named = zip(self._buffers, buffers or self.buffers, strict=True)
        twin._buffers = {name: buffer.clone() for name, buffer in named}
        return twin

    def gather(self, weights: list[Tensor], x: Matrix, seen: int) -> None:
        layers = [*map(self.module.get_submodule, self.spec.gathering)]
        if layers:
            with RUNNING, gathering(layers, len(x) / (len(x) + seen)):
                values = self.named(weights) | self._buffers
                rows = self.inputs(x[:: math.ceil(len(x) / ROWS_AT_ONCE)], self.device)
                self.runner.run(Mode.PREDICTING, values, rows, unchanged)

    def ensemble(self, weights: list[Tensor], seed: int) -> Ensemble:
        return Ensemble(self, weights, seed)

    def inputs(self, x: Matrix, device: torch.device) -> Tensor:
        cells = dense(with_width(x, self.features))
        rows = self.spec.cast(torch.tensor(cells, device="cpu").float().nan_to_num_())
        return rows.to(device).view(len(x), *self.spec.row_shape)

    def context(self, seed: int) -> AbstractContextManager[object]:
        return self.runner.context(seed)

    def outputs(self, weights: list[Tensor], x: Tensor) -> Tensor:
        samples = zip(*weights, strict=True)
        with RUNNING, checking_ids(self.module):
            return torch.stack([self._run(Mode.PREDICTING, each, x, unchanged) for each in samples])

    def with_hidden(self, weights: list[Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
        layers = map(self.module.get_submodule, self.spec.layers)
        last = [layer for layer in layers if isinstance(layer, nn.Linear)][-1:]
        with RUNNING, checking_ids(self.module), recording(last) as calls:
            outputs = self._run(Mode.PREDICTING, weights, x, unchanged)
        return hidden_layer(next(iter(calls.values()), []), outputs), outputs

    def gradient(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient, out: list[Tensor]
    ) -> None:
        leaves = [weight.detach().requires_grad_() for weight in weights]
        gradients = self._run(
            Mode.TRAINING, leaves, x, lambda outputs: _backward(outputs, leaves, output_gradient)
        )
        for block, gradient in zip(out, gradients, strict=True):
            block.copy_(gradient)

    def gradient_factors(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient
    ) -> list[tuple[GradientFactors | None, Tensor | None]]:
        leaves, used = [weight.detach().requires_grad_() for weight in weights], []

        def backward(outputs: Tensor) -> tuple[Tensor, ...]:
            for group in self.groups:
                used.append([(a, h) for a, h in calls.get(group.layer, []) if h.requires_grad])
            wanted = leaves + [h for uses in used for _, h in uses]
            return _backward(outputs, wanted, output_gradient)

        with RUNNING, recording(group.layer for group in self.groups) as calls:
            gradients = self._run(Mode.MEASURING, leaves, x, backward)
        of_outputs = iter(gradients[len(leaves) :])
        result: list[tuple[GradientFactors | None, Tensor | None]] = []
        for group, uses, gradient in zip(self.groups, used, gradients, strict=False):
            factors = group.factors(uses, of_outputs)
            has_a_line_per_row = factors and len(factors.inputs) == len(x)
            result.append((factors, None if has_a_line_per_row else gradient))
        return result

    def named(self, weights: Sequence[Tensor]) -> dict[str, Tensor]:
        blocks = zip(self.groups, weights, strict=True)
        return {n: t for group, m in blocks for n, t in group.named(m, self.parameters).items()}

    def exported(self, weights: Sequence[Tensor]) -> nn.Module:
        with RUNNING:
            self.runner.set_mode(Mode.PREDICTING)
            module = private_copy(self.module, HOST)
        own = dict(module.named_parameters()) | dict(module.named_buffers())
        for name, value in (self.named(weights) | self._buffers).items():
            own[name].data = value.to(HOST, copy=True)
        return module

    def _run(
        self, mode: Mode, weights: Sequence[Tensor], x: Tensor, then: Callable[[Tensor], T]
    ) -> T:
        """Only training may change the buffers."""
        learns = mode is Mode.TRAINING
        with torch.set_grad_enabled(mode is not Mode.PREDICTING):
            values = self.named(weights)
        values |= {name: b if learns else b.clone() for name, b in self._buffers.items()}
        result = self.runner.run(mode, values, x, lambda each: then(self.spec.logits(each)))
        if learns:
            self._buffers = {name: values[name].detach() for name in self._buffers}
        return result

    def _failure(self, x: Matrix) -> Exception | None:
        try:
            with RUNNING, self.context(0), checking_ids(self.module):
                rows = self.inputs(x, self.device)
                rows = torch.cat([rows, rows]) if len(x) == 1 else rows  # for a batch's statistics
                values = {name: t.clone() for name, t in self._buffers.items()}
                values |= {name: p.detach() for name, p in self.parameters.items()}
                outputs = self.runner.run(Mode.TRAINING, values, rows, unchanged)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            return error
        is_finite = self.spec.logits(outputs).isfinite().all()
        return None if is_finite else ArithmeticError("its outputs are not finite")

    def _block(self, group: Group) -> Block:
        rows, columns = group.joined(self.parameters).shape
        fresh = VECTOR_FAN_IN if self.parameters[group.names[-1]].ndim < 2 else columns
        fan_in = dict(self.spec.fan_ins).get(group.names[-1], fresh)
        return Block(rows, columns, fan_in, group.layer is not None, len(group.names) - 1)


def _backward(
    outputs: Tensor, wanted: list[Tensor], output_gradient: OutputGradient
) -> tuple[Tensor, ...]:
    with torch.no_grad():
        slope = output_gradient(outputs.detach())
    return torch.autograd.grad(outputs, wanted, slope, materialize_grads=True)
