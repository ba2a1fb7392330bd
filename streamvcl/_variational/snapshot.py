"""What has been learned, as a value that can predict."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch

from streamvcl._shared.devices import moved
from streamvcl._shared.layout import Layout, size, split
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.predictive import Predictive
from streamvcl._shared.randomness import Purpose, rng_for
from streamvcl._shared.rows import NO_ROWS, Rows
from streamvcl._variational.discriminant import ClassStatistics
from streamvcl._variational.encoder import Encoder
from streamvcl._variational.evidence import LearnedPrior
from streamvcl._variational.likelihoods.base import Likelihood, Outputs
from streamvcl._variational.networks.network import Ensemble, Network
from streamvcl._variational.networks.perceptron import compress
from streamvcl._variational.parts.families import Family
from streamvcl._variational.posteriors.curvature import WIDEST_FACTOR
from streamvcl._variational.posteriors.posterior import Eigenbasis, Posterior
from streamvcl._variational.replay import ReplayBuffer

ROWS_PER_DECOMPOSITION = 4  # times the widest factor: then both cost about the same
SMALLEST_SIDE = 256  # below this a decomposition's cost is mostly overhead
MOST_UNITS = 128  # among a row's variance features
MOST_COLUMNS = 64  # wider rows, such as pixels, are known by the hidden layer alone


class Runtime(NamedTuple):
    """What a snapshot needs in order to predict, beside what was learned."""

    network: Network
    family: Family
    samples: int | None
    seed: int
    tau: float  # which tempers the posterior, unless the snapshot has learned its own


@dataclass(frozen=True)
class VariationalSnapshot:
    """An update makes a new one. So a failed update loses nothing, and an old one still answers."""

    runtime: Runtime
    likelihood: Likelihood
    window: tuple[Posterior, ...]  # slot k holds the posterior of k updates ago
    eigenbasis: Eigenbasis
    encoder: Encoder
    buffer: ReplayBuffer | None = None
    refined: Posterior | None = None  # on the coreset; it predicts, and is not passed on
    chunk_weights: tuple[float, ...] = ()  # N_t, N_(t-1), ...
    updates: int = 0
    rows: float = 0  # how many the curvature stands for
    rows_since_eigenbasis: int = 0
    seen: int = 0  # how many it has learned, however far they have faded
    buffers: tuple[torch.Tensor, ...] = ()  # a module's, such as its normalisation statistics
    prior: LearnedPrior | None = None  # or else the penalty has a fixed weight
    shifted: float = 0.0  # the weight of its rows, each times its chunk's label shift
    statistics: ClassStatistics | None = None  # they refit the last layer, for predictions alone

    def predict(self, x: Matrix, outputs: int) -> Predictive:
        """From networks that are drawn once."""
        return self.likelihood.predictive(self.sampled(*self.encoder.read(x)), outputs)

    def plug_in(self, rows: Rows, outputs: int) -> Predictive:
        return self.likelihood.plug_in(self.at_mean(rows.x), rows, outputs)

    @property
    def widening(self) -> float:
        """Tempering narrows the posterior by tau. And its layers are independent, so each adds a
        whole variance, though they fit one function."""
        tau = self.prior.tau if self.prior else self.runtime.tau
        layers = sum(block.is_layer and not block.is_sparse for block in self.layout)
        return 1 / (tau * max(layers, 1) * self.likelihood.epistemic_scale)

    def unseen(self, x: Matrix) -> list[int]:
        return self.encoder.unseen(x)

    def sampled(self, inputs: Matrix, embeddings: np.ndarray) -> Outputs:
        return Outputs(
            self.ensemble(inputs),
            lambda: variance_features(self.with_hidden(inputs)[0], compress(embeddings.copy())),
        )

    def tested(self, rows: Rows) -> Outputs:
        return self.sampled(*self.encoder.read(rows.x, rows))

    def with_hidden(self, inputs: Matrix, singly: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The mean network's last hidden layer, thinned if it is wide, and its outputs."""
        hidden, outputs = self.mean_network.with_hidden(inputs, singly)
        if (units := hidden.shape[1]) > MOST_UNITS:
            hidden = hidden[:, _thinned(units)]
        return np.ascontiguousarray(hidden), outputs

    @property
    def hidden_units(self) -> int:
        """As many as `with_hidden` gives."""
        return len(_thinned(self.runtime.network.hidden_units(self.layout)))

    def at_mean(self, x: Matrix) -> np.ndarray:
        """The mean network's outputs."""
        return self.mean_network(self.encoder.read(x)[0])[0].astype(float)

    @property
    def layout(self) -> Layout:
        return self.eigenbasis.layout

    @property
    def last_layer(self) -> int:
        """Its place in the layout."""
        return max((i for i, block in enumerate(self.layout) if block.is_layer), default=0)

    @cached_property
    def posterior(self) -> Posterior:
        """The one that predicts."""
        if not (self.statistics and self.statistics.share):
            return self.refined or self.window[0]
        mean = self.window[0].mean.clone()
        layer = split(mean, self.layout)[self.last_layer]
        layer.copy_(torch.from_numpy(self.statistics.refitted(layer.cpu().numpy())))
        return self.window[0]._replace(mean=mean)

    @property
    def held(self) -> Rows:
        return self.buffer.rows if self.buffer else NO_ROWS

    @property
    def outputs(self) -> int:
        return self.likelihood.outputs

    @property
    def features(self) -> int:
        return self.encoder.features

    @property
    def extent(self) -> tuple[int, int]:
        return size(self.layout), self.encoder.embedding_width

    @property
    def eigenbasis_is_due(self) -> bool:
        """Small chunks reuse an eigenbasis, unless most of the curvature is newer than it."""
        sides = [side for block in self.layout for side in block[:2] if side <= WIDEST_FACTOR]
        interval = min(ROWS_PER_DECOMPOSITION * max([SMALLEST_SIDE, *sides]), self.rows / 2)
        return self.rows_since_eigenbasis > interval

    def discounted(self, share: float) -> Self:
        """As if only `share` of the past rows had been seen. The means stay where they are."""
        return replace(
            self,
            window=tuple(posterior.discounted(share) for posterior in self.window),
            encoder=self.encoder.discounted(share),
            buffer=self.buffer and self.buffer.thinned(share),
            chunk_weights=tuple(share * weight for weight in self.chunk_weights),
            rows=share * self.rows,
            shifted=share * self.shifted,
            statistics=self.statistics.discounted(share) if self.statistics and share else None,
        )

    def restarted(self) -> Self:
        """With no evidence. Its means are only a place to start from."""
        return replace(self.discounted(0.0), likelihood=self.likelihood.restarted(), seen=0)

    def holding_at_most(self, rows: int) -> Self:
        return replace(self, buffer=self.buffer and self.buffer.balanced(rows))

    def to(self, device: torch.device) -> Self:
        names = "likelihood", "window", "eigenbasis", "refined", "buffers", "prior"
        return replace(self, **{name: moved(getattr(self, name), device) for name in names})

    @cached_property
    def mean_network(self) -> Ensemble:
        return self._draw(0)

    @cached_property
    def ensemble(self) -> Ensemble:
        samples = self.runtime.samples
        if samples is None:
            samples = 2 * min(max(2**24 // size(self.layout), 2), 8)  # 16, or 4 to save memory
        return self._draw(samples)

    def _draw(self, samples: int) -> Ensemble:
        """A sparse first layer stays at its mean: its copies would cost as much as the update."""
        network, family, _, seed, _ = self.runtime
        (mean, curvature), (layout, bases) = self.posterior, self.eigenbasis
        rng = rng_for(seed, Purpose.PREDICTION, self.updates)
        network_seed = int(rng.integers(2**63))
        with network.context(network_seed):
            blocks = split(mean[None], layout)
            if samples:
                kept = int(layout[0].is_sparse and len(layout) > 1)
                drawn = Posterior(mean[size(layout[:kept]) :], curvature[kept:])
                eigenbasis = Eigenbasis(layout[kept:], bases[kept:])
                if self.eigenbasis_is_due:
                    eigenbasis = Eigenbasis.of(drawn.curvature, layout[kept:])
                blocks[kept:] = split(family.sample(drawn, samples, eigenbasis, rng), layout[kept:])
            blocks = [block.contiguous() for block in blocks]
            return network.holding(self.buffers).ensemble(blocks, network_seed)


def _thinned(units: int) -> range:
    return range(0, units, math.ceil(units / MOST_UNITS) or 1)


def variance_features(hidden: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """What a row's noise may depend on. A hidden layer may ignore what leaves the mean alone."""
    if embeddings.shape[1] > MOST_COLUMNS:
        return hidden
    ramps = np.maximum(np.dstack([embeddings, -embeddings]), 0)  # in pairs, so new ones come last
    return np.concatenate([hidden, ramps.reshape(len(hidden), -1)], 1)
