"""What a snapshot has learned, in torch's own terms."""

from collections import OrderedDict
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from streamvcl._features.encoders.exported import ExportedEncoder
from streamvcl._features.encoders.features import FeatureEncoder
from streamvcl._features.reader import Reader
from streamvcl._shared.copies import HOST
from streamvcl._shared.devices import without_autocast
from streamvcl._shared.forecasts import support
from streamvcl._shared.layout import split
from streamvcl._shared.rows import as_wide_as
from streamvcl._variational.likelihoods.categorical import Categorical
from streamvcl._variational.likelihoods.link import IDENTITY
from streamvcl._variational.likelihoods.quasi import QuasiLikelihood
from streamvcl._variational.networks.perceptron import Compress, Perceptron
from streamvcl._variational.posteriors.posterior import Eigenbasis
from streamvcl._variational.snapshot import VariationalSnapshot


class Marginal(NamedTuple):
    """Both have the parameter's shape."""

    mean: Tensor
    variance: Tensor


class InUnits(nn.Module):
    """A regressor's network, whose outputs are standardised, with the targets' own units."""

    def __init__(self, network: nn.Module, likelihood: QuasiLikelihood) -> None:
        super().__init__()
        self.network = network
        units = [
            (
                *(link.centre, link.scale, link.knee, link.top, *support(link.low, link.high)),
                dispersion.loading * link.size(np.zeros(())),
            )
            for link, dispersion, _ in likelihood.heads
        ]
        self.register_buffer("units", torch.tensor(units, dtype=torch.float64, device=HOST).T)

    def forward(self, x: Tensor) -> Tensor:
        centre, scale, knee, top, floor, ceiling, loading = self.get_buffer("units")
        outputs = self.network(x)
        outputs = getattr(outputs, "logits", outputs).reshape(x.shape[0], -1)
        z = (centre + scale * outputs[:, : len(scale)]) / knee
        near = z.clamp(-top, top)
        mean = near.sinh() + near.cosh() * (z - near)
        return (knee * mean + loading * (1 + mean**2).sqrt()).clamp(floor, ceiling).float()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """One that was pickled with only a centre and a scale has the identity link."""
        super().__setstate__(state)
        if len(units := self.get_buffer("units")) == 2:
            rest = units.new_tensor([IDENTITY, 1, -np.inf, np.inf, 0])
            self.units = torch.cat([units, rest[:, None].expand(-1, units.shape[1])])


class Tempered(nn.Module):
    """Logits at a classifier's temperature."""

    def __init__(self, factor: float, shift: np.ndarray) -> None:
        super().__init__()
        self.factor = factor
        self.register_buffer("shift", torch.tensor(shift, dtype=torch.float32, device=HOST))

    def forward(self, logits: Tensor) -> Tensor:
        return self.factor * logits + self.get_buffer("shift")


class Relabelled(nn.Module):
    """Logits by class, once some classes have been merged or retired."""

    def __init__(self, members: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("members", torch.tensor(members, device=HOST))

    def forward(self, logits: Tensor) -> Tensor:
        return logits[:, None].where(self.get_buffer("members"), -torch.inf).logsumexp(2)


def mean_module(snapshot: VariationalSnapshot, reader: Reader[Any]) -> nn.Module:
    columns, targets = reader.columns, reader.targets
    network, mean = snapshot.runtime.network, snapshot.posterior.mean
    module = network.holding(snapshot.buffers).exported(split(mean, snapshot.layout))
    if isinstance(network, Perceptron):
        slots = columns.as_presented(snapshot.features)[0]
        names = [columns.names[slot] if slot >= 0 else i for i, slot in enumerate(slots)]
        first = {
            "features": ExportedEncoder(cast(FeatureEncoder, snapshot.encoder), slots, names),
            "compress": Compress(),
        }
        module = nn.Sequential(OrderedDict(first | dict(module.named_children())))
    if isinstance(snapshot.likelihood, Categorical) and (own := snapshot.likelihood.temperature):
        shift = as_wide_as(own.shift, snapshot.outputs)
        module.add_module("temperature", Tempered(own.sharpness, shift))
    if isinstance(network, Perceptron) and targets.output_folds and not targets.heads.tasks:
        members = reader.members(None)[:, : snapshot.outputs]
        module.add_module("classes", Relabelled(members[members.any(1)]))
    if isinstance(snapshot.likelihood, QuasiLikelihood):
        module = InUnits(module, snapshot.likelihood)
    return module.eval()


@without_autocast()
def marginals(snapshot: VariationalSnapshot) -> dict[str, Marginal]:
    """By the names that `mean_module` has for them."""
    (network, family, *_), (mean, curvature) = snapshot.runtime, snapshot.posterior
    eigenbasis = Eigenbasis.of(curvature, snapshot.layout)
    precision = eigenbasis.precision(curvature, family.prior_precision(snapshot.layout))
    variance = eigenbasis.marginal(family.sd(precision).square())
    means, variances = (
        network.named(split(flat.to(HOST, copy=True), snapshot.layout)) for flat in (mean, variance)
    )
    prefix = "network." * isinstance(snapshot.likelihood, QuasiLikelihood)
    return {prefix + name: Marginal(means[name], variances[name]) for name in means}
