"""Keeps the model, its journal and its file in step. All of it runs on one event loop."""

import asyncio
import json
import sqlite3
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from streamvcl import Background
from streamvcl._server import answers
from streamvcl._server.bodies import Features, Health, Label, Question, Receipt, Refusal
from streamvcl._server.checkpoints import Checkpoints
from streamvcl._server.journal import Journal
from streamvcl._server.learner import LOG, Learner, Load

SAVE_EVERY, TICK = 30.0, 0.25  # seconds
MOST_UNSAVED = 2**28  # bytes of labels. Half of it calls for a save


class Service:
    def __init__(self, path: Path, load: Load) -> None:
        """The caller holds the model's lock."""
        self._load, self.learner = load, Learner(load(path))
        subject = self.model.schema.target, self.learner.target
        self.journal = Journal(path.with_name(f"{path.name}.journal"), *subject)
        self.checkpoints = Checkpoints(path, self.journal)
        self._replay()
        self._writing = asyncio.Lock()  # a save keeps labels out
        self._is_ahead = False  # the model has rows that the journal failed to store
        self.failed_saves = 0

    @property
    def model(self) -> Background:
        return self.learner.model

    def _replay(self) -> None:
        for batch in self.journal.unsaved():
            try:
                self.learner.replay(*json.loads(batch))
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
        found = self.learner.answer([q.features for q in questions], is_alone, with_uncertainty)
        waiting = []
        for question, answer in zip(questions, found, strict=True):
            if question.id is not None:
                waiting.append((str(question.id), dumped(question.features), dumped(answer)))
                answer["id"] = question.id
        if waiting:
            self.journal.remember(waiting)
        return found

    async def learn(self, labels: list[Label]) -> Receipt:
        """It returns once they are on disk."""
        self._check_room()
        async with self._writing:
            self._check_room()
            receipt = self._learn(labels)
        try:
            await asyncio.to_thread(self.journal.sync)
        except (OSError, asyncio.CancelledError) as error:
            LOG.error("the journal was not synced: %r", error)
            raise Refusal(507, "the labels were learned, but may not be on disk") from None
        return receipt

    def _check_room(self) -> None:
        if self.model.is_full:
            raise Refusal(503, "labels are coming faster than they are learned: send these again")
        if self._is_ahead or self.journal.unsaved_bytes > MOST_UNSAVED:
            raise Refusal(503, "the labels cannot be stored: see the server's log")

    def _learn(self, labels: list[Label]) -> Receipt:
        joined = self._joined(labels)
        if not joined:
            return Receipt(learned=0, ignored=len(labels))
        features, targets = [row for _, row, _ in joined], [label.target for label, *_ in joined]
        fresh = [at for at, (label, *_) in enumerate(joined) if label.features is not None]
        y, columns, classes = self.learner.learn(features, targets, fresh)
        self._is_ahead = True
        keys = [str(label.id) for label, *_ in joined if label.id is not None]
        given = zip((answer for *_, answer in joined), y, strict=True)
        scores = (answers.scored(json.loads(answer), target) for answer, target in given if answer)
        self.journal.add(dumped([features, targets]), len(y), keys, filter(None, scores))
        self._is_ahead = False
        return Receipt(
            learned=len(y), ignored=len(labels) - len(y), new_columns=columns, new_classes=classes
        )

    def _joined(self, labels: list[Label]) -> list[tuple[Label, Features, bytes | None]]:
        """Each label that is its id's first, with its row and the answer that it got."""
        joined, keys, unknown = [], set(), []
        for label in labels:
            row, answered = label.features, None
            if label.id is not None:
                answered = self.journal.answered(key := str(label.id))
                if key in keys or (answered and not answered.features):
                    continue
                keys.add(key)
            if row is None and answered and answered.features:
                row = json.loads(answered.features)
            if row is None:
                unknown.append(label.id)
            else:
                joined.append((label, row, answered.answer if answered else None))
        if unknown:
            raise Refusal(
                404,
                f"no features are kept for id {', '.join(map(repr, unknown))}: it was not given to "
                "/predict, or has expired. Send the features with the label",
            )
        return joined

    async def health(self) -> Health:
        status = await asyncio.to_thread(lambda: self.model.status)
        count, hits, loss = self.journal.scores()
        scores: dict[str, Any] = {"answers_accuracy": hits, "answers_log_loss": loss}
        if not self.learner.has_classes:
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
                    self.learner = Learner(self._load(self.checkpoints.path))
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
