"""The River regressor."""

import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from river import base
from torch import nn

from streamvcl._estimators import assembly
from streamvcl._estimators.base import ContinualEstimator, Row
from streamvcl._features.answers import as_column
from streamvcl._features.heads import Heads
from streamvcl._features.numbers import Numbers
from streamvcl._shared.predictive import WIDEST
from streamvcl._variational.replay import RecentChunks
from streamvcl._variational.solvers import PaperSolver, Solver
from streamvcl.methods import Method


class ContinualRegressor(ContinualEstimator[Numbers], base.Regressor):
    """A Bayesian neural regressor for endless streams, with calibrated intervals.

    It learns as `ContinualClassifier` does, with a quasi-likelihood. Features and targets come raw:
    the targets' link and noise are learned, and no answer has a sign that no target had.

    Parameters
    ----------
    network
        Hidden widths of a perceptron that grows with the features, or a `torch.nn.Module` that
        returns one number for each row, or one for each task. It learns standardised targets.
    method
        An object from `streamvcl.methods`, or its name for its defaults, or a `Method` of your own.
    backbone
        A frozen module that turns a batch of images, tokens or texts into features.
    augment
        Varies each batch of new and replayed rows in an update, as a torchvision `v2` transform
        does. It keeps their shape and scale, and its draws from torch follow `seed`.
    chunk_size
        Mean rows per update. By default it starts small and follows the network's size.
    replay
        The most past rows ever held outside the chunk being filled, or a `RecentChunks` policy.
    categorical
        Features whose numbers are codes, not quantities. Strings need no mention.
    text
        Columns of free text, where their first values leave that open, as short or few texts do.
    solver
        The effort spent on each chunk. The default takes more steps than `Solver()`.
    samples
        Networks drawn from the posterior for predictions. 0 predicts with the mean weights.
    short_term
        True states that a row which is asked about alone is the stream's next, so the newest rows
        adjust its answer. Batches always get the posterior's answer.
    delay
        With `short_term`: how many more rows are asked about before a row's target is learned.
    detect_drift
        Whether to start a new posterior when the same inputs keep getting new targets. The old
        one is kept in a pool, and returns when it fits again.
    half_life
        The number of rows after which evidence counts for half. By default it never fades.
    device
        "auto" takes CUDA where there is one, once the network has 20,000 weights.
    seed
        Fixes everything. Global random state is neither read nor changed.

    Examples
    --------
    >>> import numpy as np
    >>> from streamvcl import ContinualRegressor

    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (1000, 1))
    >>> model = ContinualRegressor(seed=0)
    >>> model.learn_many(X, 5000 + 100 * np.sin(2 * X[:, 0]) + rng.normal(0, 10, 1000))
    >>> model.flush()
    >>> lower, upper = model.predict_interval({0: np.pi / 4})
    >>> 5060 < lower < 5100 < upper < 5140
    True

    """

    _PROBLEM = assembly.REGRESSION

    def __init__(
        self,
        network: Sequence[int] | nn.Module | None = None,
        method: Method | str = "kron-td-vcl",
        *,
        backbone: nn.Module | None = None,
        augment: Callable[[torch.Tensor], torch.Tensor] | None = None,
        chunk_size: int | None = None,
        replay: int | RecentChunks = 2000,
        categorical: Sequence[Hashable] | None = None,
        text: Sequence[Hashable] | None = None,
        solver: Solver | PaperSolver | None = None,
        samples: int | None = None,
        short_term: bool = False,
        delay: int = 0,
        detect_drift: bool = True,
        half_life: float | None = None,
        device: str | torch.device = "auto",
        seed: int | None = None,
    ) -> None:
        super().__init__(
            Numbers(Heads()),
            network=network,
            method=method,
            backbone=backbone,
            augment=augment,
            chunk_size=chunk_size,
            replay=replay,
            categorical=categorical,
            text=text,
            solver=solver,
            samples=samples,
            short_term=short_term,
            delay=delay,
            detect_drift=detect_drift,
            half_life=half_life,
            device=device,
            seed=seed,
        )

    def predict_one(self, x: Row, with_dist: bool = False, *, task: Hashable = None) -> Any:
        """The expected target, which is 0 until there is one. `with_dist` gives a
        `river.proba.Gaussian` with that mean and the total variance."""
        table = self._reader.read_row(x)
        if not with_dist:
            return next(self._predict(table, task, is_alone=True))[0].mean().item()
        from river import proba  # which is slow to import

        ((answer, doubt),) = self._doubted(table, task, is_alone=True)
        mean, variance = answer.mean().item(), min(answer.uncertainty(doubt)[0, 0], WIDEST)
        return proba.Gaussian._from_state(n=1, m=mean, var=variance, ddof=0)  # as River's own do

    def predict_dist_one(self, x: Row, *, task: Hashable = None) -> Any:
        """River's newer name for `with_dist=True`."""
        return self.predict_one(x, with_dist=True, task=task)

    def predict_many(self, X: Any, *, task: Any = None) -> Any:
        """A series like `X`. An array gives an array."""
        return as_column(self._mean(self._reader.read_rows(X), task), X)

    def predict_sample(self, X: Any, *, seed: int | None = None, task: Any = None) -> Any:
        """As `predict_many`, from one network drawn from the posterior. A dict gives a float.

        The draws vary by the epistemic variance, and hold no noise. A `seed` fixes the draw.
        """
        drawn = self._sample(X, seed, task)
        return drawn.item() if self._reader.is_row(X) else as_column(drawn, X)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, task: Any = None
    ) -> tuple[Any, Any]:
        """`(lower, upper)`, between which that share of targets should fall.

        They are series like `X`, or arrays, or two floats for a dict. They are infinite until
        something is learned.
        """
        if not (isinstance(coverage, numbers.Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}")
        is_alone = self._reader.is_row(X)
        answers = self._doubted(self._reader.read_either(X), task, is_alone)
        lower, upper = np.concatenate([a.interval(float(coverage), d) for a, d in answers]).T
        if is_alone:
            return lower.item(), upper.item()
        return as_column(lower, X), as_column(upper, X)
