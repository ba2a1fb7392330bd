"""Predictions from weight samples that stay fixed between updates."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import entr

from streamvcl._knowledge import Knowledge
from streamvcl._layout import split
from streamvcl._learner import Learner
from streamvcl._mlp import MLP, OneRow
from streamvcl._posterior import Frame
from streamvcl._random import Purpose, normal, rng_for
from streamvcl._rows import widen


class Predictive:
    """Draws `samples` networks from the latest posterior, or takes its mean if that is 0."""

    def __init__(self, learner: Learner, known: Knowledge, samples: int | None) -> None:
        self.learner, self.known = learner, known
        (mean, evidence), layout = known.refined or known.window[0], known.frame.layout
        if samples is None:
            samples = 2 * min(max(2**24 // len(mean), 2), 8)  # 16, or down to 4 to save memory
        rng = rng_for(learner.seed, Purpose.PREDICTION, known.updates)
        self.seed = int(rng.integers(2**63))
        with learner.network.session(self.seed):
            draws = mean[None]
            if samples and learner.recipe.samples_weights:
                frame = Frame.of(evidence, layout) if known.frame_is_due else known.frame
                precision = frame.precision(evidence, learner.prior_precision(layout))
                noise = normal(rng, (math.ceil(samples / 2), len(mean)), mean.device)
                offsets = frame.unrotate(noise.mul_(precision.rsqrt()))
                draws = torch.cat([mean + offsets, mean - offsets])[:samples]  # mirrored pairs
            self.weights = [block.contiguous() for block in split(draws, layout)]

    def logits(self, x: np.ndarray, classes: int) -> np.ndarray:
        """Samples by rows by classes, in float64. A class with no output yet has a logit of 0."""
        network, features = self.learner.network, self.known.features
        x = x if x.shape[1] == features else widen(x[:, :features], features)
        if len(x) == 1 and isinstance(network, MLP):
            outputs = self._one_row(x[0])
        else:
            with network.session(self.seed):
                inputs = network.inputs(x, self.weights[0].device)
                outputs = network.outputs(self.weights, inputs).cpu().numpy()
        if outputs.shape[2] < classes:
            outputs = np.pad(outputs, [(0, 0), (0, 0), (0, classes - outputs.shape[2])])
        return outputs[..., :classes].astype(float, order="C")

    @cached_property
    def _one_row(self) -> OneRow:
        return OneRow(self.weights)


class Uncertainty(NamedTuple):
    """Entropies in nats, one per row: total = aleatoric + epistemic."""

    total: np.ndarray
    aleatoric: np.ndarray  # what remains if the weights are known
    epistemic: np.ndarray  # what more data could remove


def decompose(sample_probabilities: np.ndarray) -> np.ndarray:
    """Rows by the three parts of `Uncertainty`."""
    total = _entropy(sample_probabilities.mean(0))
    aleatoric = np.minimum(_entropy(sample_probabilities).mean(0), total)
    return np.stack([total, aleatoric, total - aleatoric], 1)


def _entropy(p: np.ndarray) -> np.ndarray:
    return entr(p).sum(-1)
