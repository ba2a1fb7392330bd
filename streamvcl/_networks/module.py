"""A user's `torch.nn.Module`, run on views of the flat weights."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from streamvcl._networks.network import Ensemble, OutputGradient
from streamvcl._shared.layout import Block, GradientFactors, InputSummary, Layout, join
from streamvcl._shared.matrices import Matrix, dense

LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
VECTOR_FAN_IN = 25.0  # gives gains and lone biases a default prior deviation of 0.1

Calls = dict[nn.Module, list[tuple[Tensor, Tensor]]]


class Group(NamedTuple):
    """The parameters in one block: a layer's bias and weight, or any other one by itself."""

    names: tuple[str, ...]
    layer: nn.Module | None


class ModuleNetwork:
    starts_with_product = False

    def __init__(self, module: nn.Module, device_for: Callable[[int], torch.device]) -> None:
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise ValueError("network has lazy parameters: call it once on a batch first")
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ValueError("network has no trainable parameters")
        self.device = device_for(sum(p.numel() for p in module.parameters() if p.requires_grad))
        with torch.inference_mode(False):
            self.module = copy.deepcopy(module).to(self.device, torch.float32).eval()
        self.parameters = {n: p for n, p in self.module.named_parameters() if p.requires_grad}
        self.groups: list[Group] = []
        self.row_shape: tuple[int, ...] = ()

    def state(self) -> dict[str, Tensor]:
        return dict(self.module.state_dict())

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take back the first weights, the frozen ones and the buffers."""
        try:
            self.module.load_state_dict(state)
        except RuntimeError as error:
            raise ValueError(f"network differs from the one that was saved. {error}") from None

    def count_outputs(self, row_shape: tuple[int, ...]) -> int:
        """Try the module on rows of this shape, and note which of its layers it calls."""
        layers = self._plain_layers()
        try:
            with self.context(0), _recording(list(layers)) as calls:
                zeros = torch.zeros(2, *row_shape, device=self.device).float()
                outputs = _as_rows(self.module(zeros), 2)
        except (RuntimeError, ValueError, IndexError) as error:
            raise ValueError(f"network cannot read rows of shape {row_shape}: {error}") from error
        if not isinstance(outputs, Tensor) or outputs.ndim != 2 or len(outputs) != 2:
            raise ValueError("network must return one tensor of logits or numbers, rows by outputs")
        groups = [Group(layers[layer], layer) for layer in calls]
        covered = {name for group in groups for name in group.names}
        self.groups = groups + [Group((n,), None) for n in self.parameters if n not in covered]
        self.row_shape = row_shape
        return outputs.shape[1]

    def layout(self, inputs: InputSummary, outputs: int, before: Layout) -> Layout:
        if before:
            return before
        blocks = []
        for group, matrix in zip(self.groups, self._matrices(), strict=True):
            is_vector = self.parameters[group.names[-1]].ndim < 2
            fan_in = VECTOR_FAN_IN if is_vector else matrix.shape[1]
            is_layer, biases = group.layer is not None, len(group.names) - 1
            blocks.append(Block(len(matrix), matrix.shape[1], fan_in, is_layer, biases))
        return tuple(blocks)

    @property
    def features(self) -> int:
        return math.prod(self.row_shape)

    def first_weights(self, layout: Layout, rng: np.random.Generator) -> Tensor:
        return join(self._matrices())

    def ensemble(self, weights: list[Tensor], seed: int) -> Ensemble:
        return Ensemble(self, weights, seed)

    def inputs(self, x: Matrix, device: torch.device) -> Tensor:
        return torch.tensor(dense(x), device=device).nan_to_num_().view(len(x), *self.row_shape)

    @contextmanager
    def context(self, seed: int) -> Iterator[None]:
        """Dropout draws from the global generators, so borrow them and put them back."""
        gpus = [self.device] if self.device.type == "cuda" else []
        with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(seed)
            yield

    def outputs(self, weights: list[Tensor], x: Tensor) -> Tensor:
        self._set_mode(training=False)
        return torch.stack([self._call(list(sample), x) for sample in zip(*weights, strict=True)])

    def with_hidden(self, weights: list[Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
        """That layer is what the last linear layer reads, if it has a line for each row."""
        self._set_mode(training=False)
        linear = [group.layer for group in self.groups if isinstance(group.layer, nn.Linear)]
        with _recording([*linear[-1:]]) as calls:
            outputs = self._call(weights, x)
        read = [uses[-1][0] for uses in calls.values() if uses[-1][0].shape[:-1] == (len(x),)]
        return (read[0] if read else outputs), outputs

    def gradient(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient, out: list[Tensor]
    ) -> None:
        self._set_mode(training=True)
        leaves = [weight.detach().requires_grad_() for weight in weights]
        with torch.enable_grad():
            outputs = self._call(leaves, x)
        for block, gradient in zip(out, _backward(outputs, leaves, output_gradient), strict=True):
            block.copy_(gradient)

    def gradient_factors(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient
    ) -> list[tuple[GradientFactors | None, Tensor | None]]:
        self._set_mode(training=False)
        leaves = [weight.detach().requires_grad_() for weight in weights]
        with torch.enable_grad(), _recording([p.layer for p in self.groups if p.layer]) as calls:
            outputs = self._call(leaves, x)
        used = [calls.get(group.layer, []) if group.layer else [] for group in self.groups]
        gradients = _backward(
            outputs, leaves + [h for uses in used for _, h in uses], output_gradient
        )
        output_gradients = iter(gradients[len(leaves) :])

        result: list[tuple[GradientFactors | None, Tensor | None]] = []
        for group, uses, gradient in zip(self.groups, used, gradients, strict=False):
            each = [_factors(group, a, next(output_gradients)) for a, _ in uses]
            factors = GradientFactors(*map(torch.cat, zip(*each, strict=True))) if each else None
            result.append(
                (factors, None if factors and len(factors.inputs) == len(x) else gradient)
            )
        return result

    def _call(self, weights: list[Tensor], x: Tensor) -> Tensor:
        values = {}
        for (names, _), matrix in zip(self.groups, weights, strict=True):
            pieces = (matrix[:, 0], matrix[:, 1:]) if len(names) == 2 else (matrix,)
            for name, piece in zip(names, pieces, strict=True):
                values[name] = piece.reshape(self.parameters[name].shape).contiguous()
        copied = x.clone()  # it may write to its input
        outputs: Tensor = _as_rows(functional_call(self.module, values, (copied,)), len(x))
        return outputs

    def _set_mode(self, *, training: bool) -> None:
        """Layers with running statistics keep the ones that they came with."""
        self.module.train(training)
        for layer in self.module.modules():
            if getattr(layer, "track_running_stats", False):
                layer.eval()

    def _matrices(self) -> list[Tensor]:
        def matrix(name: str) -> Tensor:
            parameter = torch.atleast_1d(self.parameters[name].detach())
            return parameter.reshape(len(parameter), -1)

        return [torch.cat([matrix(name) for name in group.names], 1) for group in self.groups]

    def _plain_layers(self) -> dict[nn.Module, tuple[str, ...]]:
        """Linear and convolutional layers that alone own a trainable weight, with its names."""
        owners = Counter(p for m in self.module.modules() for p in m.parameters(recurse=False))
        names: dict[Tensor, str] = {p: n for n, p in self.parameters.items() if owners[p] == 1}
        return {
            layer: tuple(names[p] for p in (layer.bias, layer.weight) if p in names)
            for layer in self.module.modules()
            if isinstance(layer, LAYERS)
            and type(layer).forward in [kind.forward for kind in LAYERS]
            and getattr(layer, "groups", 1) == 1
            and layer.weight in names
        }


def _as_rows(outputs: Any, rows: int) -> Any:
    """A regression module often squeezes its one output, and a single row with it."""
    is_squeezed = isinstance(outputs, Tensor) and outputs.ndim < 2 and outputs.numel() == rows
    return outputs.reshape(rows, 1) if is_squeezed else outputs


@contextmanager
def _recording(layers: list[nn.Module]) -> Iterator[Calls]:
    calls: Calls = {}

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        calls.setdefault(layer, []).append((inputs[0].detach(), output))
        return output.clone()  # an in-place activation must not touch the recorded tensor

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        yield calls


def _backward(
    outputs: Tensor, wanted: list[Tensor], output_gradient: OutputGradient
) -> tuple[Tensor, ...]:
    return torch.autograd.grad(
        outputs, wanted, output_gradient(outputs.detach()), materialize_grads=True
    )


def _factors(group: Group, a: Tensor, g: Tensor) -> GradientFactors:
    layer, a, g = group.layer, a.float(), g.float()  # the module may use autocast
    if not isinstance(layer, nn.Linear):
        assert isinstance(layer, LAYERS)
        # Convolving with the identity gives each position's patch, whatever the padding.
        kernel = layer.weight.shape[1:]
        identity = torch.eye(kernel.numel(), dtype=a.dtype, device=a.device).view(-1, *kernel)
        values: dict[str, Any] = {"weight": identity, "bias": None}
        patches = functional_call(layer, values, (a,))
        a, g = patches.movedim(-len(kernel), -1), g.movedim(-len(kernel), -1)
    a, g = a.reshape(-1, a.shape[-1]), g.reshape(-1, g.shape[-1])
    return GradientFactors(torch.constant_pad_nd(a, (len(group.names) - 1, 0), 1.0), g)
