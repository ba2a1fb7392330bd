"""Predictions from weight samples that stay fixed between updates."""

import math
from typing import NamedTuple

import numpy as np
import torch

from streamvcl._layout import split
from streamvcl._learner import Knowledge, Learner
from streamvcl._posterior import Frame
from streamvcl._random import Purpose, normal, rng_for
from streamvcl._rows import widen

ROWS_AT_ONCE = 512
WIDE = 2048


class Predictive:
    """Draws `samples` networks from the latest posterior, or takes its mean if that is 0."""

    def __init__(self, learner: Learner, known: Knowledge, samples: int | None) -> None:
        self.learner, self.known = learner, known
        (mean, evidence), layout = known.window[0], known.frame.layout
        if samples is None:
            samples = 2 * min(max(2**24 // len(mean), 2), 8)  # 16, or down to 4 to save memory
        rng = rng_for(learner.seed, Purpose.PREDICTION, known.updates)
        self.seed = int(rng.integers(2**63))
        with learner.network.session(self.seed):
            draws = mean[None]
            if samples and learner.recipe.samples_weights:
                frame = Frame.of(evidence, layout) if known.frame_is_due else known.frame
                precision = frame.precision(evidence, learner.prior_precision(layout))
                noise = normal(rng, (math.ceil(samples / 2), len(mean)), learner.device)
                offsets = frame.unrotate(noise.mul_(precision.rsqrt()))
                draws = torch.cat([mean + offsets, mean - offsets])[:samples]  # mirrored pairs
            self.weights = [block.contiguous() for block in split(draws, layout)]

    def logits(self, x: np.ndarray, classes: int) -> np.ndarray:
        """Samples by rows by classes, in float64. A class with no output yet has a logit of 0."""
        network, device = self.learner.network, self.learner.device
        x = widen(x[:, : self.known.features], self.known.features)
        logits = np.zeros((len(self.weights[0]), len(x), classes))
        with network.session(self.seed):
            for start in range(0, len(x), ROWS_AT_ONCE):
                part, weights = x[start : start + ROWS_AT_ONCE], self.weights
                if network.starts_with_product and x.shape[1] > WIDE and len(x) == 1:
                    # One row of text touches few of the first layer's columns.
                    used = np.flatnonzero(part)
                    columns = torch.from_numpy(np.append(0, used + 1))
                    part, weights = part[:, used], [weights[0][..., columns], *weights[1:]]
                outputs = network.outputs(weights, network.inputs(part, device)).cpu().numpy()
                logits[:, start : start + len(part), : outputs.shape[2]] = outputs[..., :classes]
        return logits


class Uncertainty(NamedTuple):
    """Entropies in nats, one per row: total = aleatoric + epistemic."""

    total: np.ndarray
    aleatoric: np.ndarray  # what remains if the weights are known
    epistemic: np.ndarray  # what more data could remove


def decompose(sample_probabilities: np.ndarray) -> Uncertainty:
    total = _entropy(sample_probabilities.mean(0))
    aleatoric = np.minimum(_entropy(sample_probabilities).mean(0), total)
    return Uncertainty(total, aleatoric, total - aleatoric)


def _entropy(p: np.ndarray) -> np.ndarray:
    return torch.special.entr(torch.from_numpy(p)).sum(-1).numpy()
