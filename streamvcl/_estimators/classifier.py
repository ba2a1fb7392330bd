"""The River classifier."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from river import base
from torch import nn

from streamvcl._estimators import assembly
from streamvcl._estimators.base import ContinualEstimator, Row
from streamvcl._features import relabelling, vectors
from streamvcl._features.answers import as_label_column, as_probability_frame, label_array
from streamvcl._features.heads import Heads
from streamvcl._features.labels import Labels
from streamvcl._variational.replay import RecentChunks
from streamvcl._variational.solvers import PaperSolver, Solver
from streamvcl.methods import Method


class ContinualClassifier(ContinualEstimator[Labels], base.Classifier):
    """A Bayesian neural classifier for endless streams, which needs no task boundaries.

    Rows are buffered into chunks of random length. Each chunk gets one variational update against
    a window of past posteriors, with a few replayed rows. How rows are split between calls has no
    effect on the model. Features come raw: numbers of any scale, categories, dates and gaps.

    Parameters
    ----------
    network
        Hidden widths of a perceptron that grows with the features and classes, or a
        `torch.nn.Module` that returns logits. A module is copied, and never grows.
    method
        An object from `streamvcl.methods`, or its name for its defaults, or a `Method` of your own.
    backbone
        A module that turns a batch of images, tokens or texts into features. A frozen copy runs
        once for each row, and only the features are kept.
    augment
        Varies each batch of new and replayed rows in an update, as a torchvision `v2` transform
        does. It keeps their shape and scale, and its draws from torch follow `seed`.
    chunk_size
        Mean rows per update. By default it starts small and follows the network's size.
        A change of concept may end a chunk early.
    replay
        The most past rows ever held outside the chunk being filled, or a `RecentChunks` policy.
        By default 1,000 for each class, up to 10,000 rows or 32 MiB, but at least 2,000 rows.
        A method that replays nothing, such as "vcl" or "analytic", keeps no reservoir.
    classes
        Labels known in advance, in the order of a module's outputs. Others may still arrive.
    categorical
        Features whose numbers are codes, not quantities. Strings need no mention.
    text
        Columns of free text, where their first values leave that open, as short or few texts do.
    solver
        The effort spent on each chunk: a `Solver`, or a `PaperSolver` for the paper's protocol.
    samples
        Networks drawn from the posterior for predictions: by default 16, or fewer if they have
        millions of weights. 0 predicts with the mean weights.
    short_term
        True states that a row which is asked about alone is the stream's next, so the newest rows
        adjust its answer. Batches always get the posterior's answer.
    delay
        With `short_term`: how many more rows are asked about before a row's target is learned.
    detect_drift
        Whether to start a new posterior when the same inputs keep getting new labels. The old one
        is kept in a pool, and returns when it fits again.
    half_life
        The number of rows after which evidence counts for half. By default it never fades.
    device
        "auto" takes CUDA where there is one, once the network has 20,000 weights.
    seed
        Fixes everything. Global random state is neither read nor changed.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamvcl import ContinualClassifier

    >>> model = ContinualClassifier(seed=0)
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> score.get() > 0.9
    True

    """

    _PROBLEM = assembly.CLASSIFICATION
    _ARGUMENTS = (*ContinualEstimator._ARGUMENTS, "classes")

    def __init__(
        self,
        network: Sequence[int] | nn.Module | None = None,
        method: Method | str = "kron-td-vcl",
        *,
        backbone: nn.Module | None = None,
        augment: Callable[[torch.Tensor], torch.Tensor] | None = None,
        chunk_size: int | None = None,
        replay: int | RecentChunks | None = None,
        classes: Iterable[Hashable] | None = None,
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
        self.classes = None if classes is None else vectors.read_classes(classes)
        declared = self.classes or []
        super().__init__(
            Labels(declared, Heads(len(declared))),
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

    @property
    def classes_(self) -> np.ndarray:
        """The labels in order of arrival, after any that were declared.

        Labels that number a module's outputs are in the order of those.
        """
        return label_array(self._reader.targets.shown)

    def predict_proba_one(
        self, x: Row, *, task: Hashable = None, **kwargs: Any
    ) -> dict[Any, float]:
        """Each known label's probability. It is empty until there is a label."""
        reader = self._reader
        table, labels = reader.read_row(x), reader.targets
        # Most calls need no choice among the outputs, and skip its cost.
        if task is None and not (labels.heads.tasks or labels.hidden or labels.folds):
            row = reader.to_predict(table)
            if answer := self._engine.predict(row, labels.outputs, True):
                return dict(zip(labels.positions, answer.mean()[0].tolist(), strict=True))
        return dict(zip(labels.shown, self._mean(table, task, True)[0].tolist(), strict=True))

    def predict_proba(self, X: Any, *, task: Any = None) -> np.ndarray:
        """An array of rows by `classes_`."""
        return self._mean(self._reader.read_rows(X), task)

    def predict_proba_many(self, X: Any, *, task: Any = None) -> Any:
        """A frame like `X` with a column per label. An array gives an array."""
        probabilities = self.predict_proba(X, task=task)
        return as_probability_frame(probabilities, self._reader.targets.shown, X)

    def predict_many(self, X: Any, *, task: Any = None) -> Any:
        """A series like `X` of the most probable labels. An array gives an array."""
        return as_label_column(self.predict_proba(X, task=task), self._reader.targets.shown, X)

    def predict_sample(self, X: Any, *, seed: int | None = None, task: Any = None) -> Any:
        """As `predict_proba_many`, from one network drawn from the posterior. A dict gives a dict.

        A `seed` fixes the draw.
        """
        drawn, labels = self._sample(X, seed, task), self._reader.targets.shown
        if self._reader.is_row(X):
            return dict(zip(labels, drawn[0].tolist(), strict=True))
        return as_probability_frame(drawn, labels, X)

    def relabel(self, mapping: Mapping[Any, Any]) -> None:
        """Rename classes, merge those that get one name, and retire those that map to None.

        A network gives a merged class the sum of its probabilities, and shares out a retired one's.
        The mapping is applied once: an old label that comes later is a new class.
        """
        labels, engine = self._reader.targets, self._engine
        names = relabelling.renamed(labels, mapping)
        new, snapshot = relabelling.folded(labels, names), engine.state.snapshot
        if self._checked_settings.is_exact and {*new.folds.values()} - {None}:
            self.flush()  # its sums can be added, as if the rows had come with the new labels
            (new, places), snapshot = relabelling.joined(labels, names), engine.state.snapshot
            snapshot = snapshot and snapshot.joined(new.outputs, places)
        self._reader.targets = new
        engine.relabel(
            assembly.learner(self._PROBLEM, self._checked_settings, self._reader), snapshot
        )

    def _answer(self, label: Hashable) -> int | None:
        return None if label is None else self._reader.targets.place(label)

    def _title(self, answer: int) -> str:
        return f"P({self._reader.targets.shown[answer]})"

    @property
    def _multiclass(self) -> bool:
        return True
