"""The likelihood of a class."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamvcl._shared.layout import pad
from streamvcl._shared.predictive import CategoricalPredictive, Predictive
from streamvcl._shared.randomness import normal
from streamvcl._shared.rows import Rows, as_wide_as
from streamvcl._variational.likelihoods.base import Kept, Outputs
from streamvcl._variational.likelihoods.temperature import TESTED_ROWS, Temperature


class Categorical(NamedTuple):
    """A softmax over the classes so far."""

    outputs: int
    heads: Tensor | None = None  # of each output; a row's softmax runs over its own head's
    absent: Tensor | None = None  # marks a trained module's classes that the stream has not had,
    rows: int = 0  # in so many rows
    temperature: Temperature | None = None  # of its forecasts, and not of the fit

    @classmethod
    def of_trained(cls, classes: int) -> Self:
        return cls(classes, absent=torch.ones(classes, dtype=torch.bool, device="cpu"))

    def covering(self, y: np.ndarray, heads: Sequence[int] = ()) -> Self:
        outputs = max(self.outputs, int(y.max()) + 1)
        if self.absent is not None:
            absent = self.absent.index_fill(0, torch.tensor(y, device=self.absent.device), False)
            if absent.any():
                return type(self)(outputs, absent=absent, rows=self.rows)
        if heads:
            return type(self)(outputs, torch.tensor(heads[:outputs], device="cpu"))
        return type(self)(outputs, temperature=self.temperature)

    def adapted(
        self, chunk: Rows, held: Rows, test: Callable[[Rows], Outputs] | None
    ) -> tuple[Self, None]:
        if test and self.temperature and len(self.temperature.totals):
            logits = test(rows := chunk.spaced(TESTED_ROWS)).sampled.mean(0, float)
            temperature = self.temperature.fitted(logits, rows, len(chunk))
            return self._replace(temperature=temperature), None
        return self if self.absent is None else self._replace(rows=self.rows + len(chunk)), None

    def calibrated(self, chunk: Rows, kept: Kept, test: Callable[[Rows], Outputs]) -> Self:
        totals = as_wide_as(kept.totals, self.outputs)
        return self._replace(temperature=self.temperature and self.temperature.given(totals))

    @property
    def has_heads(self) -> bool:
        return self.heads is not None

    @property
    def epistemic_scale(self) -> float:
        return 1.0

    @property
    def surprise(self) -> float:
        return 0.0

    def restarted(self) -> Self:
        return self._replace(temperature=self.temperature and Temperature())

    def targets(self, rows: Rows) -> np.ndarray:
        return rows.output

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(self._logits(outputs, y), y, reduction="none")

    def gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        p = self._logits(outputs, y).softmax(1)
        return pad(p.scatter_(1, y[:, None], -1.0, reduce="add"), *outputs.shape)

    def curvature_root(
        self, outputs: Tensor, y: Tensor, smoothing: float, rng: np.random.Generator
    ) -> Tensor:
        # Without smoothing a confident network has next to no curvature, and protects nothing.
        # A uniform share would hold a rare class too fast, so it goes by the roots of the rates.
        blank = torch.zeros_like(outputs)
        if self.temperature:
            blank += blank.new_tensor(as_wide_as(self.temperature.log_rates / 2, blank.shape[1]))
        p = self._logits(outputs, y).softmax(1).lerp_(self._logits(blank, y).softmax(1), smoothing)
        root = p.sqrt().mul_(normal(rng, p.shape, p.device).sign_())
        return pad(root - p * root.sum(1, keepdim=True), *outputs.shape)  # diag(p) - p p^T

    def tolerance(self, forecast: Predictive) -> float:
        return 0.5

    def predictive(self, outputs: Outputs, count: int) -> CategoricalPredictive:
        logits = self.tempered(as_wide_as(outputs.sampled, count))
        return CategoricalPredictive(logits.astype(float, order="C"))

    def tempered(self, logits: np.ndarray) -> np.ndarray:
        return self.temperature.applied(logits) if self.temperature else logits

    def plug_in(self, outputs: np.ndarray, rows: Rows, count: int) -> CategoricalPredictive:
        logits = as_wide_as(outputs, count)
        if self.heads is not None:
            heads = self.heads.cpu().numpy()
            logits = np.where(
                heads == heads.take(rows.output, mode="clip")[:, None], logits, -np.inf
            )
        return CategoricalPredictive(logits[None])

    def _logits(self, outputs: Tensor, y: Tensor) -> Tensor:
        logits = outputs[:, : self.outputs]
        if self.absent is not None:  # that the stream lacks them is not held against the network
            is_beaten = self.absent & (logits < logits.gather(1, y[:, None]))
            return (logits - math.log1p(self.rows) * self.absent).masked_fill(is_beaten, -torch.inf)
        if self.heads is None:
            return logits
        return logits.masked_fill(self.heads != self.heads[y, None], -torch.inf)
