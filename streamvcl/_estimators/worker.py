"""Stands in for an engine, and runs it on another thread.

The engine gets the same rows in the same order as it would inline, and so makes the same model.
Predictions never touch it. They read what was last published, and so wait for no update.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamvcl._features.reader import Reader
from streamvcl._shared.matrices import Matrix, Sparse
from streamvcl._shared.predictive import Predictive
from streamvcl._shared.rows import Rows
from streamvcl._stream.chunks import Pending
from streamvcl._stream.engine import Engine
from streamvcl._stream.learner import Learner, Snapshot
from streamvcl._stream.predictor import CachedPredictor
from streamvcl._stream.state import State

ROOM, ROOM_IN_CELLS = 8192, 2**24  # of the queue, which may pass them by one batch
PIECE = 256  # rows; a long batch shows its progress between them
LINGER = 1.0  # seconds until an idle thread ends, so that a forgotten one holds nothing up
PUBLISHING = 0.25  # the share of its time that a thread which is behind spends on that

T = TypeVar("T")


class Published(NamedTuple):
    """The model at one moment. It answers as an engine does, and never changes."""

    reader: Reader[Any]
    predictor: CachedPredictor
    state: State
    pending: Pending  # the rows after that state, queued ones too
    size: int  # how many of them had come

    @property
    def learner(self) -> Learner:
        return self.predictor.learner

    @property
    def progress(self) -> tuple[State, Pending]:
        return self.state, self.pending.first(self.size)

    @property
    def answering(self) -> Snapshot | None:
        snapshot: Snapshot | None = self.predictor.state.snapshot
        return snapshot

    def provisional(self) -> CachedPredictor:
        return self.predictor

    def predict(self, x: Matrix, outputs: int, is_alone: bool) -> Predictive | None:
        return self.predictor.predict(x, outputs, is_alone, self.pending, self.size)


class Worker:
    """Its locks are taken in the order in which they are made."""

    def __init__(self, model: Any) -> None:
        engine: Engine = model._engine
        self.model, self.engine, self.options = model, engine, engine.options
        self._writing = threading.RLock()  # held to add rows, or to keep others from it
        self._turnstile, self._in_use = threading.Lock(), threading.RLock()
        self._user: int | None = None  # the thread that holds the second
        self._writer = threading.get_ident()  # the last to add rows
        self._is_retired = False
        self._due = 0.0

        self._changed = threading.Condition()  # guards the rest
        self._queue: deque[Rows] = deque()
        self._load = 0.0  # its share of the room
        self._thread: threading.Thread | None = None
        self._is_busy = False
        self._failure: BaseException | None = None
        self._last_row: Matrix | None = None
        self.published = self._as_it_is()

    # As an engine.

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("published"), name)

    def add(self, rows: Rows) -> None:
        reader, self._writer = self.model._reader.frozen(), threading.get_ident()
        with self._changed:
            _, predictor, state, pending, _ = self.published
            pending.add(rows)
            self.published = Published(reader, predictor, state, pending, pending.size)
            self._queue += (rows[start : start + PIECE] for start in range(0, len(rows), PIECE))
            self._load += _load(rows)
            self._is_busy = True
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._work, name="streamvcl")
                self._thread.start()
            self._changed.notify_all()

    def flush(self) -> None:
        with self.idle():
            try:
                self.engine.flush()
            finally:
                self._publish()

    def relabel(self, learner: Learner, snapshot: Snapshot | None) -> None:
        """The labels and the outputs are published together."""
        self.engine.relabel(learner, snapshot)
        self.published = self._as_it_is()

    def _as_it_is(self) -> Published:
        """While the queue is empty."""
        engine, reader = self.engine, self.model._reader.frozen()
        pending = Pending(engine.pending.blocks)
        return Published(reader, engine.provisional(), engine.state, pending, pending.size)

    # For the callers' threads.

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Around the model itself, and a pipeline's steps.

        Without the turnstile, a busy thread would take the lock back before a waiting one woke.
        """
        thread = threading.get_ident()
        with ExitStack() as held:
            with nullcontext() if self._user == thread else self._turnstile:
                held.enter_context(self._in_use)
                held.callback(setattr, self, "_user", self._user)
                self._user = thread
            yield

    @property
    def is_full(self) -> bool:
        return self._load >= 1

    @contextmanager
    def learning(self) -> Iterator[None]:
        with self._waiting_for(lambda: not self.is_full), self.in_use():
            yield

    @contextmanager
    def idle(self) -> Iterator[None]:
        """The queue is empty, and stays so. Predictions go on, unless they read the engine."""
        with (
            self._waiting_for(lambda: not self._is_busy),
            self.in_use() if self._is_retired else nullcontext(),
        ):
            yield

    def give_way(self) -> None:
        """Or threads that predict without rest keep Python's global lock from learning for seconds.

        It costs more than a prediction, so the thread that brings the rows skips it if none waits.
        """
        if self._is_busy or self._writer != threading.get_ident():
            time.sleep(0)

    def asked(self, ask: Callable[[Any], T]) -> T:
        """`ask` gets an estimator that stays as it is meanwhile."""
        if self._is_retired:
            with self.in_use():
                return ask(self.model)
        twin, published = object.__new__(type(self.model)), self.published
        vars(twin).update(vars(self.model), _reader=published.reader, _engine=published)
        return ask(twin)

    def retire(self) -> None:
        """Give the model an engine again once the queue is empty, and even if that raises."""
        with self._writing:
            try:
                with self.idle():
                    pass
            finally:
                with self.in_use(), self._changed:
                    if not (self._is_busy or self._is_retired):
                        self.model._engine = Engine(
                            self.options, self.learner, *self.engine.progress
                        )
                        self._is_retired, self._thread = True, None
                        self._changed.notify_all()

    @contextmanager
    def _waiting_for(self, is_ready: Callable[[], bool]) -> Iterator[None]:
        if threading.current_thread() is self._thread:
            raise RuntimeError(
                "a Background cannot learn, flush or save on its own thread, as in a log handler: "
                "hand that to another thread"
            )
        with self._writing:
            with self._changed:
                self._changed.wait_for(is_ready)
                failure, self._failure = self._failure, None
            if failure:
                raise failure
            yield

    # On its own thread.

    def _work(self) -> None:
        while rows := self._taken():
            try:
                self._last_row = rows.x[np.arange(1)]
                self.engine.add(rows)
                if not self._queue:
                    self.engine.provisional()
                if not self._queue or time.monotonic() > self._due:
                    self._publish()
            except BaseException as error:
                self._fail(error)

    def _taken(self) -> Rows | None:
        """The next rows, or None if the thread should end."""
        with self._changed:
            if not self._queue:
                self._is_busy, self._load = False, 0.0
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queue or not self._thread, LINGER)
            if not self._queue:
                self._thread = None
                return None
            self._load -= _load(rows := self._queue.popleft())
            self._changed.notify_all()
            return rows

    def _fail(self, error: BaseException) -> None:
        """As it would inline, the engine keeps all the rows, and tries again with the next."""
        with self._changed:
            while self._queue:
                self.engine.pending.add(self._queue.popleft())
            self._failure = error
            self._last_row = None
            self._publish()

    def _publish(self) -> None:
        """A new predictor first answers for a row, so that no caller waits while it warms."""
        engine, started = self.engine, time.monotonic()
        with self._changed:
            old = self.published
            if engine.predictor is old.predictor:
                self.published = old._replace(state=engine.state)
                return
            pending, taken = Pending([*engine.pending.blocks, *self._queue]), len(self._queue)
        new = Published(old.reader, engine.predictor, engine.state, pending, pending.size)
        if self._last_row is not None and (is_alone := old.predictor.was_alone) is not None:
            new.predict(self._last_row, old.reader.outputs, is_alone)
        with self._changed:
            for rows in [*self._queue][taken:]:
                pending.add(rows)
            self.published = new._replace(reader=self.published.reader, size=pending.size)
        self._due = started + (time.monotonic() - started) / PUBLISHING


def _load(rows: Rows) -> float:
    cells = rows.x.values.size if isinstance(rows.x, Sparse) else rows.x.size
    return max(len(rows) / ROOM, cells / ROOM_IN_CELLS)
