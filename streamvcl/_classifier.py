"""The River estimator."""

import inspect
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from river import base
from torch import nn

from streamvcl import _persistence, _tables
from streamvcl._answers import as_label_column, as_probability_frame, label_array
from streamvcl._chunker import Pending
from streamvcl._devices import resolve_device
from streamvcl._encoding import Encoding
from streamvcl._engine import Engine, Progress
from streamvcl._heads import Heads
from streamvcl._learner import Learner
from streamvcl._mlp import MLP
from streamvcl._module import ModuleNetwork
from streamvcl._predictive import Uncertainty, decompose
from streamvcl._replay import RecentChunks
from streamvcl._settings import Settings, resolve
from streamvcl._short_term import softmax
from streamvcl._solver import PaperSolver, Solver
from streamvcl.methods import Method

Row = Mapping[Any, Any]
ROWS_AT_ONCE = 512


class ContinualClassifier(base.MiniBatchClassifier):
    """A Bayesian neural classifier for endless streams, which needs no task boundaries.

    Rows are buffered into chunks of random length. Each chunk gets one variational update against
    a window of past posteriors, with a few replayed rows. How rows are split between calls has no
    effect on the model.

    Parameters
    ----------
    network
        Hidden widths of a perceptron that grows with the features and classes, or a
        `torch.nn.Module` that returns logits. A module is copied, and never grows.
    method
        An object from `streamvcl.methods`, or its name for its defaults.
    chunk_size
        Mean rows per update. By default it starts small and follows the network's size.
    replay
        The most past rows ever held outside the chunk being filled, or a `RecentChunks` policy.
        A method that replays nothing, such as "vcl" or "ewc", keeps no reservoir.
    classes
        Labels known in advance, in the order of a module's outputs. Others may still arrive.
    solver
        The effort spent on each chunk: a `Solver`, or a `PaperSolver` for the paper's protocol.
    samples
        Networks drawn from the posterior for predictions: by default 16, or fewer if they have
        millions of weights. 0 predicts with the mean weights.
    short_term
        Whether the newest rows, learned or not, adjust predictions until the next `flush`.
    detect_drift
        Whether to drop old evidence and replayed rows when the same inputs get new labels.
    half_life
        The number of rows after which evidence counts for half. By default it never fades.
    device
        "auto" takes CUDA where there is one, once the network has 20,000 weights.
    seed
        Fixes everything. Global random state is neither read nor changed.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics, preprocessing
    >>> from streamvcl import ContinualClassifier

    >>> model = preprocessing.StandardScaler() | ContinualClassifier(seed=0)
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> score.get() > 0.9
    True

    """

    def __init__(
        self,
        network: Sequence[int] | nn.Module | None = None,
        method: Method | str = "kron-td-vcl",
        *,
        chunk_size: int | None = None,
        replay: int | RecentChunks = 1000,
        classes: Iterable[Hashable] | None = None,
        solver: Solver | PaperSolver | None = None,
        samples: int | None = None,
        short_term: bool = True,
        detect_drift: bool = True,
        half_life: float | None = None,
        device: str | torch.device = "auto",
        seed: int | None = None,
    ) -> None:
        if isinstance(classes, str) or not isinstance(classes, Iterable | None):
            raise TypeError(f"classes must be a list of labels, not {classes!r}")
        self.network = [] if network == () else network  # an empty tuple crashes River's clone
        self.method = method
        self.chunk_size = chunk_size
        self.replay = replay
        self.classes = None if classes is None else _tables.read_classes(classes)
        self.solver = solver
        self.samples = samples
        self.short_term = short_term
        self.detect_drift = detect_drift
        self.half_life = half_life
        self.device = device
        self.seed = seed
        self._assemble(resolve(self), Progress(), Pending([]))
        self._encoding.declare(self.classes or [])

    def _assemble(self, settings: Settings, progress: Progress, pending: Pending) -> None:
        resolve_device(self.device)  # refuses a device that is not there
        device_for, module = partial(resolve_device, self.device), None
        if isinstance(self.network, nn.Module):
            module = ModuleNetwork(self.network, device_for)
        if known := progress.known:
            progress = progress._replace(known=known.to(device_for(len(known.window[0].mean))))
        recipe, heads = settings.method._recipe(), Heads(len(self.classes or ()))
        network, replay = (
            module or MLP(settings.hidden),
            settings.replay if recipe.replays else None,
        )
        learner = Learner(
            network, recipe, settings.solver, replay, heads, settings.seed, device_for
        )
        self._encoding = Encoding(module, heads)
        self._engine = Engine(settings, learner, progress, pending)

    @property
    def classes_(self) -> np.ndarray:
        """The labels in order of arrival, after any that were declared."""
        return label_array(list(self._encoding.classes))

    def learn_one(self, x: Row, y: Hashable, w: float = 1.0, *, task: Hashable = None) -> None:
        """Buffer a row, and update if it ends a chunk. A row of weight 0 is ignored."""
        self._learn(_tables.read_row(x), [_tables.read_label(y)], w, task)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0, *, task: Any = None) -> None:
        """Buffer a frame, array or tensor of rows. A refused batch changes nothing.

        `task`, for all rows or for each, selects a head. Give it in every call, or in none.
        """
        table = _tables.read_rows(X)
        self._learn(table, _tables.read_labels(y, len(table.values)), w, task)

    def _learn(self, table: _tables.Table, labels: list[Hashable], w: Any, task: Any) -> None:
        weights, tasks = _tables.read_weights(w, len(labels)), _tables.read_tasks(task, len(labels))
        if np.count_nonzero(weights) < len(weights):
            counted = np.flatnonzero(weights)
            table = table._replace(values=table.values[counted])
            labels, weights = [labels[i] for i in counted], weights[counted]
            tasks = tasks and [tasks[i] for i in counted]
        if labels:
            self._engine.add(self._encoding.encode(table, labels, weights, tasks))

    def flush(self) -> None:
        """Learn the pending rows now and clear the short-term evidence, as at a known boundary."""
        self._engine.flush()

    def predict_proba_one(
        self, x: Row, *, task: Hashable = None, **kwargs: Any
    ) -> dict[Any, float]:
        """Each known label's probability. It is empty until there is a label."""
        table, encoding = _tables.read_row(x), self._encoding
        if task is None and not encoding.heads.tasks and encoding.classes:  # most calls, in short
            logits = self._engine.logits(encoding.inputs(table), len(encoding.classes))
            probabilities = _mean_softmax(logits[:, 0]).tolist()
        else:
            probabilities = self._predict(table, task, _average).tolist()[0]
        return dict(zip(self._encoding.classes, probabilities, strict=True))

    def predict_proba(self, X: Any, *, task: Any = None) -> np.ndarray:
        """An array of rows by `classes_`."""
        return self._predict(_tables.read_rows(X), task, _average)

    def predict_proba_many(self, X: Any, *, task: Any = None) -> Any:
        """A frame like `X` with a column per label. An array gives an array."""
        probabilities = self.predict_proba(X, task=task)
        return as_probability_frame(probabilities, list(self._encoding.classes), X)

    def predict_many(self, X: Any, *, task: Any = None) -> Any:
        """A series like `X` of the most probable labels. An array gives an array."""
        return as_label_column(self.predict_proba(X, task=task), list(self._encoding.classes), X)

    def predict_uncertainty(self, X: Any, *, task: Any = None) -> Uncertainty:
        """Each row's `total`, `aleatoric` and `epistemic` entropy in nats. A dict is one row."""
        table = _tables.read_row(X) if isinstance(X, Mapping) else _tables.read_rows(X)
        return Uncertainty(*self._predict(table, task, decompose).T)

    def _predict(
        self, table: _tables.Table, task: Any, summarise: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        encoding, tasks = self._encoding, _tables.read_tasks(task, len(table.values))
        encoding.check_tasks(tasks)
        x, classes, heads = encoding.inputs(table), len(encoding.classes), encoding.heads
        parts = []
        for start in range(0, len(x) or 1, ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            logits = self._engine.logits(x[part], len(heads.outputs) or classes)
            if tasks is not None and heads.outputs:
                logits = heads.select(logits, tasks[part], classes)
            parts.append(summarise(softmax(logits) if classes else logits))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, pending rows too, to one safetensors file, atomically."""
        _persistence.write(self._state(), path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        network: nn.Module | None = None,
        device: str | torch.device = "auto",
    ) -> Self:
        """Open a checkpoint. It holds no code, so a model built on a module needs that again."""
        model = cls.__new__(cls)
        model._restore(_persistence.read(path), network, device)
        return model

    def __getstate__(self) -> dict[str, Any]:
        module = self.network if isinstance(self.network, nn.Module) else None
        ours = {*_ARGUMENTS, "_encoding", "_engine"}
        added = {name: value for name, value in vars(self).items() if name not in ours}
        return {**self._state(), "module": module, "device": str(self.device), "added": added}

    def __setstate__(self, state: dict[str, Any]) -> None:
        lost_gpu = state["device"].startswith("cuda") and not torch.cuda.is_available()
        self._restore(state, state["module"], "auto" if lost_gpu else state["device"])
        vars(self).update(state["added"])  # by a subclass, or by the user

    def _state(self) -> _persistence.State:
        engine = self._engine
        arguments = {name: getattr(self, name) for name in _ARGUMENTS} | {"device": None}
        if self._encoding.module:
            arguments["network"] = None
        return _persistence.to_state(
            {
                "arguments": arguments,
                "settings": engine.settings,
                "encoding": self._encoding.state(),
                "pending": engine.pending.joined(),
                "progress": engine.progress,
            }
        )

    def _restore(
        self, state: _persistence.State, module: nn.Module | None, device: str | torch.device
    ) -> None:
        parts = _persistence.from_state(state)
        settings, pending = parts["settings"], parts["pending"]
        had_module = parts["encoding"]["module"] is not None
        if had_module and not isinstance(module, nn.Module):
            raise ValueError("the model was built on a torch.nn.Module: pass one again as network")
        if not had_module and module is not None:
            raise ValueError("the model uses the built-in network, so network must not be passed")
        vars(self).update(parts["arguments"], device=device)
        if module is not None:
            self.network = module
        self._assemble(settings, parts["progress"], Pending([pending] if pending else []))
        self._encoding.restore(**parts["encoding"])

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _raw_memory_usage(self) -> int:
        """River's own count cannot see inside tensors."""
        state = self._state()
        return sum(array.nbytes for array in state["arrays"].values()) + len(repr(state["tree"]))


_ARGUMENTS = tuple(inspect.signature(ContinualClassifier).parameters)


def _average(sample_probabilities: np.ndarray) -> np.ndarray:
    return np.add.reduce(sample_probabilities) / len(sample_probabilities)


def _mean_softmax(logits: np.ndarray) -> np.ndarray:
    """`_average` of `softmax` for the samples of one row, in fewer calls."""
    odds = np.exp(logits - np.maximum.reduce(logits, 1)[:, None])
    return (1 / len(odds) / np.add.reduce(odds, 1)).dot(odds)
