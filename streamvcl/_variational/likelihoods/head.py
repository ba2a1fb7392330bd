"""All that is known of one task's numeric targets, beside the network."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from streamvcl._shared import forecasts
from streamvcl._shared.rows import LIGHT, Rows
from streamvcl._variational.likelihoods.base import Kept, Outputs
from streamvcl._variational.likelihoods.calibrator import WINDOW, Calibrator, with_level
from streamvcl._variational.likelihoods.dispersion import Dispersion
from streamvcl._variational.likelihoods.link import YOUTH, Link, are_alike

EPISTEMIC_SCALE = 4.0  # the weight of the networks' variance in an interval


class Head(NamedTuple):
    link: Link = Link()
    dispersion: Dispersion = Dispersion()
    calibrator: Calibrator = Calibrator()  # of errors over their forecast's size

    def adapted(self, chunk: Rows, past: Rows, test: Callable[[Rows], Outputs] | None) -> Self:
        link, dispersion, calibrator = self
        if test and link.rows:
            rows = Rows.join([new := chunk.spaced(WINDOW), past.spaced(WINDOW // 2)])
            features, means, errors, epistemic = self._tested(rows, test)
            dispersion = dispersion.tested(link, rows.numbers, means, len(new))
            calibrator = calibrator.fitted(features, errors, is_whole=bool(past))
            errors /= np.sqrt(calibrator.variance(features) + epistemic)
            calibrator = calibrator.with_latest(errors[: len(new)], means[: len(new)])
        if is_young := link.rows < YOUTH:
            link = link.set_anew(chunk.numbers)
        else:
            bounds = dispersion.reach * dispersion.deviation(link, means)
            link = link.following(rows.numbers, means, bounds, len(new))
        if are_alike(link.spread, self.link.spread):
            return type(self)(link, dispersion, calibrator)
        dispersion = Dispersion(link.spread) if is_young else dispersion
        return type(self)(link, dispersion, Calibrator.about(link.spread))

    def calibrated(self, chunk: Rows, kept: Kept, test: Callable[[Rows], Outputs]) -> Self:
        rows, is_held_out, totals = kept
        features, means, errors, epistemic = self._tested(rows, test)
        errors /= np.sqrt(self.calibrator.variance(features) + epistemic)
        dispersion = self.dispersion.balanced(self.link, chunk, rows, means, totals[rows.output[0]])
        calibrator = self.calibrator.with_kept(errors[is_held_out & (rows.w >= LIGHT)])
        return type(self)(self.link, dispersion, calibrator)

    def forecast(self, sampled: np.ndarray, features: np.ndarray) -> np.ndarray:
        features, means, sizes, epistemic = self._moments(sampled, features)
        variances = (self.calibrator.variance(features), epistemic) * sizes**2
        fields = self.calibrator.forecast(means, *variances)
        fields = forecasts.loaded(fields, self.dispersion.loading * sizes)
        return forecasts.signed(fields, self.link.low, self.link.high)

    def _tested(self, rows: Rows, test: Callable[[Rows], Outputs]) -> tuple[np.ndarray, ...]:
        """As `_moments`, with the errors over their sizes."""
        sampled, describe = test(rows)
        features, means, sizes, epistemic = self._moments(sampled[..., rows.output[0]], describe())
        return features, means, (rows.numbers - means) / sizes, epistemic

    def _moments(self, sampled: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rows' variance features, means and sizes, and the networks' variance at size 1."""
        outputs = sampled.sum(0, dtype=float) / len(sampled)
        means = self.link.mean(outputs)
        variance = np.square(sampled - outputs).sum(0) / len(sampled)
        epistemic = EPISTEMIC_SCALE * self.link.spread**2 * variance
        return with_level(outputs, features), means, self.link.size(means), epistemic
