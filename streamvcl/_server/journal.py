"""What must outlive the process, in SQLite: answered ids, unsaved labels and recent scores."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

MOST_BYTES, MOST_SECONDS = 2**30, 30 * 86_400  # beyond which the oldest ids are dropped
AT_ONCE = 256  # ids
RECENT = 1000  # scores
PRIVATE = 0o600  # it holds users' rows

TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 16777216;
    CREATE TABLE IF NOT EXISTS model (kind TEXT, target TEXT, staged INTEGER);
    CREATE TABLE IF NOT EXISTS ids (
        number INTEGER PRIMARY KEY, id TEXT UNIQUE, time REAL, features BLOB, answer BLOB
    );
    CREATE TABLE IF NOT EXISTS labels (number INTEGER PRIMARY KEY, rows INTEGER, batch BLOB);
    CREATE TABLE IF NOT EXISTS scores (number INTEGER PRIMARY KEY, hit REAL, loss REAL);
"""


class Answered(NamedTuple):
    features: bytes | None  # None once it has had a label
    answer: bytes | None


class Journal:
    """A commit survives a killed process, and after `sync` a power cut too."""

    def __init__(self, path: Path, kind: str, target: str | None) -> None:
        """It notes what the model predicts, so that no other gets its labels."""
        self.path = path
        path.touch(PRIVATE)
        self._db = db = sqlite3.connect(path, timeout=1, isolation_level=None)
        db.executescript(TABLES)
        db.execute(
            "INSERT INTO model SELECT ?, ?, 0 WHERE NOT EXISTS (SELECT * FROM model)",
            [kind, target],
        )
        its_kind, its_target = db.execute("SELECT kind, target FROM model").fetchone()
        if its_kind != kind or len({its_target, target} - {None}) > 1:
            db.close()
            raise ValueError(
                f"{path} belongs to a model of another target (the {its_kind} "
                f"{its_target or 'with no name'}). Put that model back, or delete the journal"
            )
        self._log = os.open(f"{path}-wal", os.O_RDWR)
        self._count_unsaved()

    def close(self) -> None:
        os.close(self._log)
        self._db.close()

    def sync(self) -> None:
        """For another thread. If SQLite waited for the disk itself, predictions would wait too."""
        os.fsync(self._log)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    # Ids.

    def remember(self, answers: list[tuple[str, bytes, bytes]]) -> None:
        """Each id with its features and its answer. One that has had a label stays so."""
        with self._transaction() if len(answers) > 1 else nullcontext():
            self._db.executemany(
                "INSERT INTO ids VALUES (NULL, ?1, ?4, ?2, ?3) "
                "ON CONFLICT (id) DO UPDATE SET features = ?2, answer = ?3 WHERE features NOTNULL",
                [(*each, time.time()) for each in answers],
            )

    def answered(self, key: str) -> Answered | None:
        found = self._db.execute("SELECT features, answer FROM ids WHERE id = ?", [key]).fetchone()
        return found and Answered(*found)

    def expire(self) -> bool:
        """Drop a few of the oldest ids, if they are past a bound. It tells whether it did."""
        (size,) = self._db.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()
        dropped = self._db.execute(
            "DELETE FROM ids WHERE number IN (SELECT number FROM ids ORDER BY number LIMIT ?) "
            "AND (? OR time < ?)",
            [AT_ONCE, size > MOST_BYTES, time.time() - MOST_SECONDS],
        )
        return dropped.rowcount > 0

    # Labels.

    def add(
        self, batch: bytes, rows: int, keys: Iterable[str], scores: Iterable[tuple[float, float]]
    ) -> None:
        with self._transaction() as db:
            db.execute("INSERT INTO labels VALUES (NULL, ?, ?)", [rows, batch])
            labelled = [(key, time.time()) for key in keys]
            db.executemany("REPLACE INTO ids VALUES (NULL, ?, ?, NULL, NULL)", labelled)
            db.executemany("INSERT INTO scores VALUES (NULL, ?, ?)", scores)
        self.unsaved_rows += rows
        self.unsaved_bytes += len(batch)

    def unsaved(self) -> Iterator[bytes]:
        return (batch for (batch,) in self._db.execute("SELECT batch FROM labels ORDER BY number"))

    def stage(self) -> None:
        """Note that all the labels so far are in a staged checkpoint."""
        self._db.execute("UPDATE model SET staged = (SELECT ifnull(max(number), 0) FROM labels)")

    def settle(self, is_saved: bool) -> None:
        """Drop the staged labels if their checkpoint has become the model, and else keep them."""
        with self._transaction() as db:
            if is_saved:
                db.execute("DELETE FROM labels WHERE number <= (SELECT staged FROM model)")
            db.execute("UPDATE model SET staged = 0")
            db.execute("DELETE FROM scores WHERE number <= ?", [self.scores()[0] - RECENT])
        self._count_unsaved()

    def _count_unsaved(self) -> None:
        sums = self._db.execute("SELECT total(rows), total(length(batch)) FROM labels").fetchone()
        self.unsaved_rows, self.unsaved_bytes = map(int, sums)

    def scores(self) -> tuple[int, float | None, float | None]:
        """How many there have been, and the means of the recent ones."""
        found: tuple[int, float | None, float | None] = self._db.execute(
            "SELECT ifnull(max(number), 0), avg(hit), avg(loss) "
            "FROM (SELECT * FROM scores ORDER BY number DESC LIMIT ?)",
            [RECENT],
        ).fetchone()
        return found
