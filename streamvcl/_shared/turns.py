"""What threads need in order to share a model."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Turns:
    """A reentrant lock that serves threads in order. With Python's, a busy one starves others."""

    def __init__(self) -> None:
        self._moved = threading.Condition(threading.Lock())
        self._line: list[int] = []  # a thread for each entry; the first has the turn
        self._is_lent = False

    def __enter__(self) -> None:
        try:
            self._join(1)
        except BaseException:
            self._leave(1)
            raise

    def __exit__(self, *raised: object) -> None:
        self._leave(1)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Give up the turn for a while, and then wait for a new one."""
        self._leave(entries := self._line.count(threading.get_ident()))
        try:
            yield
        finally:
            self._join(entries)

    def make_way(self) -> None:
        """Let those who wait go first. They cannot do so in turn, so what they change is nested."""
        if not self._is_lent and len({*self._line}) > 1:
            self._is_lent = True
            try:
                with self.aside():
                    pass
            finally:
                self._is_lent = False

    def _join(self, entries: int) -> None:
        me = threading.get_ident()
        with self._moved:
            self._line += [me] * entries
            while entries and self._line[0] != me:
                self._moved.wait()

    def _leave(self, entries: int) -> None:
        me = threading.get_ident()
        with self._moved:
            own = [place for place, thread in enumerate(self._line) if thread == me]
            for place in own[::-1][:entries]:
                del self._line[place]
            self._moved.notify_all()


class cached(Generic[T]):
    """Before Python 3.12, `cached_property` holds a lock, which could deadlock with a turn."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type) -> T:
        value: T = vars(instance).setdefault(self.compute.__name__, self.compute(instance))
        return value
