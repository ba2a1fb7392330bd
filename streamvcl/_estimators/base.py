"""What every estimator does: check rows, pass them on, and keep its state."""

import copy
import os
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Generic, Self, cast

import numpy as np
import torch
from river import base
from torch import nn

from streamvcl._estimators import assembly, convnet_defaults, explanation, export, stored
from streamvcl._estimators.explanation import Explainer, UnexplainableError
from streamvcl._estimators.settings import Settings
from streamvcl._estimators.status import Status
from streamvcl._features import augmentation, tables, vectors
from streamvcl._features.answers import as_records
from streamvcl._features.backbone import Backbone
from streamvcl._features.columns import Columns
from streamvcl._features.inference import ColumnTypes
from streamvcl._features.reader import Reader, Schema, T
from streamvcl._shared.copies import Copyable, packed, unpacked
from streamvcl._shared.devices import can_compute
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.predictive import Doubt, Uncertainty
from streamvcl._shared.rows import Rows
from streamvcl._storage import files
from streamvcl._stream.chunks import Pending
from streamvcl._stream.engine import Engine
from streamvcl._stream.state import State
from streamvcl._variational.learner import VariationalLearner
from streamvcl._variational.snapshot import VariationalSnapshot

Row = Mapping[Any, Any]
ROWS_AT_ONCE = 512
UNIT_WEIGHT = np.ones(1, np.float32)


class NoNetworkError(ValueError, AttributeError):
    """`hasattr` and `inspect` expect the second of a property."""


class ContinualEstimator(base.Estimator, Generic[T]):
    """A subclass passes in its targets, and shapes the answers."""

    _ARGUMENTS: ClassVar[tuple[str, ...]] = tuple(
        n for n in Settings.model_fields if n != "composition"
    )
    _PROBLEM: ClassVar[assembly.Problem]
    network: Any
    backbone: nn.Module | None
    augment: augmentation.Transform | None
    chunk_size: int | None
    categorical: list[Hashable] | None
    text: list[Hashable] | None
    device: str | torch.device
    seed: int | None

    def __init__(self, targets: T, **arguments: Any) -> None:
        if arguments["network"] == ():
            arguments["network"] = []  # an empty tuple crashes River's clone
        for each in ("categorical", "text"):
            if isinstance(names := arguments[each], Iterable) and not isinstance(names, str):
                arguments[each] = vectors.read_classes(names)
        for name, value in arguments.items():
            setattr(self, name, value)  # where River's clone and repr look for them
        settings = Settings.of(arguments, self._PROBLEM.solver)
        module, frozen = assembly.module(self._PROBLEM, settings), assembly.frozen(settings)
        if module:
            settings = convnet_defaults.applied(settings, module, arguments["solver"] is not None)
        self._checked_settings = settings
        self._notes: dict[str, Any] = {}
        types = ColumnTypes.declaring(settings.categorical or (), settings.text or ())
        backbone = Backbone(frozen) if frozen else None
        self._reader = Reader(Columns(), targets, module, backbone=backbone, types=types)
        state = State(short_term=self._PROBLEM.short_term)
        learner = assembly.learner(self._PROBLEM, settings, self._reader)
        options = assembly.options(self._PROBLEM, settings)
        self._engine = Engine(options, learner, state, Pending([]))

    def __setattr__(self, name: str, value: Any) -> None:
        """Arguments are read once. A subclass's constructor may still store them for River."""
        if name in self._ARGUMENTS and name in vars(self):
            caller = sys._getframe(1)
            if caller.f_code.co_name != "__init__" or caller.f_locals.get("self") is not self:
                raise AttributeError(
                    f"{name} is read once, when the model is built: use "
                    f"model = model.clone({{{name!r}: ...}}, include_attributes=True)"
                )
        super().__setattr__(name, value)

    def learn_one(self, x: Row, y: Any, w: float = 1.0, *, task: Hashable = None) -> None:
        """Buffer a row, and update if it ends a chunk. A row of weight 0 is ignored."""
        table = self._reader.read_row(x, to_learn=True)
        targets = [self._reader.targets.read_one(y)]
        is_plain = self._reader.has_rows and not self._reader.is_fixed
        if is_plain and task is None and type(w) is float and w == 1:  # most calls, in short
            self._engine.add(self._reader.encode(table, targets, UNIT_WEIGHT, None))
        elif rows := self._encode(table, targets, w, task):
            self._engine.add(rows)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0, *, task: Any = None) -> None:
        """Buffer a frame, matrix, tensor or list of dicts. A refused batch changes nothing.

        `task`, for all rows or for each, selects a head. Give it in every call, or in none.
        """
        table = self._reader.read_rows(X, to_learn=True)
        if rows := self._encode(table, self._reader.targets.read(y, len(table.values)), w, task):
            self._engine.add(rows)

    def _encode(self, table: tables.Table, y: list[Any], w: Any, task: Any) -> Rows | None:
        weights, tasks = vectors.read_weights(w, len(y)), vectors.read_tasks(task, len(y))
        if len(counted := self._reader.usable(table, np.flatnonzero(weights))) < len(y):
            table = table.only(counted)
            y, weights = [y[i] for i in counted], weights[counted]
            tasks = tasks and [tasks[i] for i in counted]
        if y and self.augment is not None and not self._reader.has_rows:
            augmentation.check(self.augment, table)
        return self._reader.encode(table, y, weights, tasks) if y else None

    def flush(self) -> None:
        """Learn the pending rows now and clear the short-term adapter, as at a known boundary."""
        self._engine.flush()

    def predict_uncertainty(self, X: Any, *, task: Any = None) -> Uncertainty:
        """Each row's `total`, `aleatoric` and `epistemic` part. A dict is one row."""
        answers = self._doubted(self._reader.read_either(X), task, self._reader.is_row(X))
        return Uncertainty(*np.concatenate([each.uncertainty(doubt) for each, doubt in answers]).T)

    def _sample(self, X: Any, seed: int | None, task: Any) -> np.ndarray:
        entropy = np.random.SeedSequence(seed)  # each few rows must get the same draw
        answers = self._doubted(self._reader.read_either(X), task)
        return np.concatenate([a.sample(d, np.random.default_rng(entropy)) for a, d in answers])

    def _mean(self, table: tables.Table, task: Any, is_alone: bool = False) -> np.ndarray:
        return np.concatenate([each.mean() for each, *_ in self._predict(table, task, is_alone)])

    def _doubted(
        self, table: tables.Table, task: Any, is_alone: bool = False
    ) -> Iterator[tuple[Any, Doubt]]:
        """The `Predictive` of a few rows at a time, with what it leaves out."""
        predictor, heads = self._engine.provisional(), self._reader.targets.heads
        snapshot = predictor.state.snapshot
        learned = heads.tasks_of(snapshot.outputs) if snapshot else set()
        for answer, x, tasks in self._predict(table, task, is_alone):
            doubt = predictor.doubt(x)
            doubt.novelty[[each not in learned for each in tasks]] = 1
            yield answer, doubt

    def _predict(
        self, table: tables.Table, task: Any, is_alone: bool
    ) -> Iterator[tuple[Any, Matrix, list[Any]]]:
        """The `Predictive` of a few rows at a time, with those rows and their tasks."""
        reader, tasks = self._reader, vectors.read_tasks(task, len(table.values))
        reader.check_tasks(tasks)
        x, targets = reader.to_predict(table), reader.targets
        if len(x) > 1 and reader.types.known and (snapshot := self._engine.answering):
            reader.warn_of_unseen(snapshot.unseen(x))
        for start in range(0, len(x) or 1, ROWS_AT_ONCE):
            part = x[start : start + ROWS_AT_ONCE]
            own = [None] * len(part) if tasks is None else tasks[start : start + ROWS_AT_ONCE]
            answer = self._engine.predict(part, reader.outputs, is_alone)
            answer = answer or self._PROBLEM.predictive.blank(len(part), reader.outputs)
            select = partial(targets.select, tasks=own if targets.heads.tasks else None)
            yield answer.selected(select), part, own

    def explain(self, X: Any, *, label: Hashable = None, task: Hashable = None) -> Any:
        """Each column's part in each row's answer, and last the `base`, which they add up with.

        The answer is the expected target, or the probability of `label`: by default of the row's
        predicted label. The base is the mean of that answer over the rows learned. The result is
        of the kind that `X` is: a frame, a dict, a list of dicts or an array.
        """
        if self._reader.is_row(X):
            return self.explain([X], label=label, task=task)[0]
        explainer, table = self._explainer(task), self._reader.read_rows(X)
        return as_records(*explainer.tabled(table, self._answer(label)), X)

    def debug_one(self, x: Row, *, label: Hashable = None, task: Hashable = None) -> str:
        """One row's largest parts as a table to print, with the words of a text that did most.

        River calls this on any model, so one that cannot be explained says why, and does not raise.
        """
        try:
            explainer = self._explainer(task)
        except UnexplainableError as error:
            return str(error)
        return explainer.printed(self._reader.read_row(x), self._answer(label), self._title)

    @property
    def importances(self) -> dict[Hashable, float]:
        """Each column's share in the answers for the rows learned, from the largest down."""
        explanation.check(self._reader, self._engine.learner)
        if (snapshot := self._engine.answering) is None:
            return {}
        tasks = self._reader.targets.heads.tasks_of(snapshot.outputs)
        return explanation.importances(map(self._explainer, tasks))

    def _explainer(self, task: Any) -> Explainer:
        explanation.check(self._reader, self._engine.learner)
        if np.ndim(task):
            raise TypeError("rows are explained for one task at a time")
        self._reader.check_tasks(tasks := vectors.read_tasks(task, 1))
        return Explainer(self._reader, self._of_a_network(), tasks[0] if tasks else None)

    def _answer(self, label: Hashable) -> int | None:
        """Its place among a row's answers."""
        if label is not None:
            raise TypeError("a regressor has no labels, and explains its expected target")
        return None

    def _title(self, answer: int) -> str:
        return "prediction"

    @property
    def status(self) -> Status:
        """How it is doing. To ask changes nothing."""
        return Status.of(*self._engine.progress, self._PROBLEM.score, self._raw_memory_usage)

    @property
    def schema(self) -> Schema:
        """How each column and the target are read."""
        return self._reader.schema

    def to_module(self) -> nn.Module:
        """The mean network, as a copy on the CPU in eval mode.

        It has no sampled weights, short-term adapter or backbone, nor what `flush` would add.
        """
        if (snapshot := self._of_a_network()) is None:
            raise ValueError("the model has had no update yet: learn more rows, or call flush()")
        return export.mean_module(snapshot, self._reader)

    @property
    def posterior(self) -> dict[str, export.Marginal]:
        """The `mean` and `variance` of each learned parameter of `to_module()`, by its name."""
        snapshot = self._of_a_network()
        return export.marginals(snapshot) if snapshot else {}

    def _of_a_network(self) -> VariationalSnapshot | None:
        if not isinstance(self._engine.learner, VariationalLearner):
            raise NoNetworkError(
                "the analytic method holds sums over hashed features, and has no network to "
                "export: use another method, or save the model"
            )
        return cast(VariationalSnapshot | None, self._engine.answering)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """River's. With `include_attributes`, what was learned goes on under `new_params`."""
        arguments = (self._get_params() | (new_params or {})).items()
        modules = {name: Copyable(each) for name, each in arguments if isinstance(each, nn.Module)}
        if not include_attributes:
            return super().clone((new_params or {}) | modules)
        if not new_params:
            return copy.deepcopy(self)  # River's would assign the arguments that a subclass fixes
        fresh, twin = super().clone(new_params | modules), copy.deepcopy(self)
        if not self._reader.has_rows:
            return fresh
        given = (name for name, value in new_params.items() if value is not vars(self)[name])
        changed = [name for name in given if vars(fresh)[name] != vars(self)[name]]
        twin._checked_settings = self._checked_settings.changed(changed, fresh._checked_settings)
        vars(twin).update({name: vars(fresh)[name] for name in changed})
        return copy.deepcopy(twin)  # which builds the learner from the settings

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, pending rows too, to one safetensors file, atomically."""
        files.write(stored.document(self), path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        network: nn.Module | None = None,
        backbone: nn.Module | None = None,
        augment: augmentation.Transform | None = None,
        device: str | torch.device = "auto",
    ) -> Self:
        """Open a checkpoint. It holds no code, so pass `network`, `backbone` or `augment` again.

        The class of a method of your own must have been defined or imported.
        """
        model = cls.__new__(cls)
        stored.restore(
            model, files.read(path), network, backbone=backbone, augment=augment, device=device
        )
        return model

    def __getstate__(self) -> dict[str, Any]:
        module = packed(self.network) if isinstance(self.network, nn.Module) else None
        ours = {*self._ARGUMENTS, "_checked_settings", "_reader", "_engine", "_notes"}
        added = {name: value for name, value in vars(self).items() if name not in ours}
        backbone = self._reader.backbone and self._reader.backbone.frozen.packed()
        code = {"module": module, "backbone": backbone, "augment": self.augment}
        return {**stored.document(self), **code, "device": str(self.device), "added": added}

    def __setstate__(self, state: Any) -> None:
        lost_gpu = state["device"].startswith("cuda") and not can_compute(state["device"])
        device = "auto" if lost_gpu else state["device"]
        network, backbone = (unpacked(state.get(name)) for name in ("module", "backbone"))
        stored.restore(
            self, state, network, backbone=backbone, augment=state.get("augment"), device=device
        )
        vars(self).update(state["added"])  # by a subclass, or by the user

    @property
    def _raw_memory_usage(self) -> int:
        """River's own count cannot see inside tensors."""
        document = stored.document(self)
        arrays = document["arrays"].values()
        return sum(array.nbytes for array in arrays) + len(repr(document["tree"]))
