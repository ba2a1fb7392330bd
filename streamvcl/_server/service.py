"""What the server does, apart from HTTP. All of it runs on one event loop."""

import asyncio
import json
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from streamvcl import Background, ContinualClassifier, ContinualRegressor
from streamvcl._server import answers, names
from streamvcl._server.bodies import Features, Health, Label, Question, Receipt, Refusal
from streamvcl._server.checkpoints import Checkpoints
from streamvcl._server.journal import Journal

SAVE_EVERY, TICK = 30.0, 0.25  # seconds
MOST_UNSAVED = 2**28  # bytes of labels. Half of it calls for a save
LOG = logging.getLogger("streamvcl")

Model = ContinualClassifier | ContinualRegressor


class Service:
    def __init__(
        self, path: Path, load: Callable[[Path], Model], target: str | None, ignored: Sequence[str]
    ) -> None:
        """The caller holds the model's lock. The `target` is its column's name, if it has one."""
        self._load, self._left_out = load, [*ignored, *filter(None, [target])]
        self._start_from(load(path))
        subject = f"a {self.model.schema.target}" + f", {target!r}" * bool(target)
        self._answer([{}], is_alone=True)  # it refuses a model with tasks, and warms the others
        self.journal = Journal(path.with_name(f"{path.name}.journal"), subject)
        self.checkpoints = Checkpoints(path, self.journal)
        self._replay()
        self._writing = asyncio.Lock()  # a save keeps labels out
        self._is_ahead = False  # the model has rows that the journal failed to store
        self.failed_saves = 0

    def _start_from(self, model: Model) -> None:
        self.model, self.has_classes = Background(model), model.schema.target == "class"
        self.columns = names.Columns(model.schema.columns, self._left_out)

    def _replay(self) -> None:
        for batch in self.journal.unsaved():
            try:
                self._teach(*json.loads(batch))
            except Refusal as refusal:
                raise ValueError(
                    f"{self.journal.path} has labels that the model refuses: {refusal}. Put back "
                    "the model that was served, or delete the journal and lose those labels"
                ) from None

    def predict(
        self, questions: list[Question], is_alone: bool, with_uncertainty: bool
    ) -> list[dict[str, Any]]:
        if not questions:
            return []
        rows, unknown = zip(*(self.columns.read(q.features) for q in questions), strict=True)
        with _refusing():
            found = self._answer([*rows], is_alone)
            if with_uncertainty:
                total, _, epistemic = self.model.predict_uncertainty(rows[0] if is_alone else rows)
                for answer, *both in zip(found, total.tolist(), epistemic.tolist(), strict=True):
                    answer["uncertainty"], answer["epistemic"] = both
        waiting = []
        for question, answer, columns in zip(questions, found, unknown, strict=True):
            if question.id is not None:
                waiting.append((str(question.id), dumped(question.features), dumped(answer)))
                answer["id"] = question.id
            if columns:
                answer["unknown_columns"] = columns
        if waiting:
            self.journal.remember(waiting)
        return found

    def _answer(self, rows: list[answers.Row], is_alone: bool) -> list[dict[str, Any]]:
        answer = answers.of_classes if self.has_classes else answers.of_numbers
        return answer(self.model, rows, is_alone)

    async def learn(self, labels: list[Label]) -> Receipt:
        """It returns once they are on disk."""
        self._check_room()
        async with self._writing:
            self._check_room()
            receipt = self._learn(labels)
        await asyncio.to_thread(self.journal.sync)
        return receipt

    def _check_room(self) -> None:
        if self.model.is_full:
            raise Refusal(503, "labels are coming faster than they are learned: send these again")
        if self._is_ahead or self.journal.unsaved_bytes > MOST_UNSAVED:
            raise Refusal(503, "the labels cannot be stored: see the server's log")

    def _learn(self, labels: list[Label]) -> Receipt:
        features, targets, given = self._joined(labels)
        new: list[str] = []
        if targets:
            y, new = self._teach(features, targets)
            scores = (answers.scored(json.loads(a), y[at]) for at, a in given.values() if a)
            self._is_ahead = True
            self.journal.add(dumped([features, targets]), len(y), given, filter(None, scores))
            self._is_ahead = False
        return Receipt(learned=len(targets), ignored=len(labels) - len(targets), new_columns=new)

    def _joined(
        self, labels: list[Label]
    ) -> tuple[list[Features], list[Any], dict[str, tuple[int, bytes | None]]]:
        """The rows to learn, and for each of their ids its place and the answer that it got."""
        features: list[Features] = []
        targets, unknown, given = list[Any](), [], {}
        for label in labels:
            row = label.features
            if label.id is not None:
                answered = self.journal.answered(key := str(label.id))
                if key in given or (answered and not answered.features):
                    continue
                given[key] = len(targets), answered and answered.answer
                if row is None and answered and answered.features:
                    row = json.loads(answered.features)
            if row is None:
                unknown.append(label.id)
            else:
                features.append(row)
                targets.append(label.target)
        if unknown:
            raise Refusal(
                404,
                f"no features are kept for id {', '.join(map(repr, unknown))}: it was not given to "
                "/predict, or has expired. Send the features with the label",
            )
        return features, targets, given

    def _teach(self, features: list[Features], targets: list[Any]) -> tuple[list[Any], list[str]]:
        """The targets as they were learned, and the columns that were new."""
        rows, unknown = zip(*map(self.columns.read, features), strict=True)
        if self.has_classes:
            y = names.labels(targets, self.model.classes_.tolist())
        else:
            y = names.numbers(targets)
        with _refusing():
            if len(y) == 1:  # most calls, in short
                self.model.learn_one(rows[0], y[0])
            else:
                self.model.learn_many(rows, y)
        if new := [*dict.fromkeys(name for each in unknown for name in each)]:
            self.columns = names.Columns(self.model.schema.columns, self._left_out)
        return y, [name for name in new if name in self.columns.exact]

    async def health(self) -> Health:
        status = await asyncio.to_thread(lambda: self.model.status)
        count, hits, loss = self.journal.scores()
        scores: dict[str, Any] = {"answers_accuracy": hits, "answers_log_loss": loss}
        if not self.has_classes:
            scores = {"answers_rmse": loss and loss**0.5, "answers_coverage": hits}
        return Health(
            **asdict(status),
            labels_unsaved=self.journal.unsaved_rows,
            failed_saves=self.failed_saves,
            answers_scored=count,
            **scores,
        )

    async def maintain(self, stopping: asyncio.Event) -> None:
        """Drop old ids, and save at intervals and at the end."""
        due, is_failing = time.monotonic() + SAVE_EVERY, False
        while not stopping.is_set():
            is_urgent = self._is_ahead or self.journal.unsaved_bytes > MOST_UNSAVED / 2
            if (is_urgent and not is_failing) or time.monotonic() > due:
                is_failing = not await self.save()
                due = time.monotonic() + SAVE_EVERY
            try:
                while self.journal.expire() and not stopping.is_set():
                    await asyncio.sleep(0)
            except sqlite3.Error as error:
                LOG.error("old ids could not be dropped: %s", error)
            await asyncio.sleep(TICK)
        await self.save()

    async def save(self) -> bool:
        """Whether it succeeded."""
        async with self._writing:
            try:
                if self._is_ahead:  # the client will send those rows again
                    self._start_from(self._load(self.checkpoints.path))
                    self._replay()
                    self._is_ahead = False
                if self.journal.unsaved_rows:
                    await self.checkpoints.save(self.model)
            except Exception as error:
                self.failed_saves += 1
                path = self.checkpoints.path
                LOG.error("%s was not saved, and its labels stay in the journal: %s", path, error)
                return False
        return True


def dumped(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


@contextmanager
def _refusing() -> Iterator[None]:
    """The model's advice is for Python programs, so only its `problem` is passed on."""
    try:
        yield
    except (ValueError, TypeError) as error:
        problem, column = getattr(error, "problem", str(error)), getattr(error, "column", None)
        raise Refusal(422, problem, column) from None
