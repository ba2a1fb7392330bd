"""No acknowledged label is lost, and none is learned twice."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from json import dumps
from pathlib import Path

import pytest
from commands import learn
from helpers import fingerprint, invoke
from serving import HEADERS, LABELS, ROWS, Server, labels, saved

from streamvcl import Background, ContinualClassifier, ContinualRegressor
from streamvcl._server import checkpoints, journal, service
from streamvcl._server.journal import Journal

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
CSV = "city,amount,y\nOslo,1,no\nLima,2,yes\n"


class Killed(BaseException):
    pass


def on_disk():
    return ContinualClassifier.load("m").status.rows_seen


def maintained(server, until):
    async def run():
        task = asyncio.create_task(server.service.maintain(stopping := asyncio.Event()))
        async with asyncio.timeout(30):
            while not until():
                await asyncio.sleep(0.01)
        stopping.set()
        await task

    asyncio.run(run())


def test_a_restart_has_the_labels_and_the_waiting_ids():
    model, server = saved(), Server()
    server("/learn", labels(0, 25))
    assert server.save()
    server("/learn", labels(25, 30))
    server("/predict", {"features": ROWS[30], "id": 30})
    server = server.restarted().restarted()
    assert server("/learn", labels(0, 30)).body == {"learned": 0, "ignored": 30}
    assert server("/learn", {"id": 30, "target": LABELS[30]}).status == 200
    model.learn_many(ROWS[:31], LABELS[:31])
    assert (on_disk(), fingerprint(server.model)) == (145, fingerprint(model))


STEPS = [(Background, "save"), (Journal, "stage"), (Path, "replace"), (Journal, "settle")]


@pytest.mark.parametrize("is_continued", [False, True], ids=["restart", "learn, then restart"])
@pytest.mark.parametrize("step", range(6))
def test_a_kill_after_any_step_of_a_save_leaves_each_label_once(step, is_continued, monkeypatch):
    """The steps are: settle, the two of the staged file's write, stage, rename and settle."""
    saved()
    server, done = Server(), []
    server("/learn", labels(0, 7))

    def dying(call):
        def called(*arguments, **keywords):
            if len(done) <= step:
                call(*arguments, **keywords)
                done.append(call)
            if len(done) > step:
                raise Killed

        return called

    with monkeypatch.context() as patch:
        for owner, name in STEPS:
            patch.setattr(owner, name, dying(getattr(owner, name)))
        with pytest.raises(Killed):
            server.save()
    assert on_disk() == (127 if step >= 4 else 120)
    if is_continued:
        assert learn(CSV).exit_code == 0
    server = server.restarted()
    assert server.save()
    assert server.rows_seen == on_disk() == 127 + 2 * is_continued


def test_a_label_is_synced_before_it_is_acknowledged(monkeypatch):
    saved()
    server, unsaved = Server(), []
    monkeypatch.setattr(os, "fsync", lambda _: unsaved.append(server.service.journal.unsaved_rows))
    server("/learn", labels(0, 2))
    assert unsaved == [2]


def test_a_label_that_comes_during_a_save_waits_for_it(monkeypatch):
    saved()
    server, stage = Server(), checkpoints.Checkpoints._write
    server("/learn", labels(0, 3))
    monkeypatch.setattr(checkpoints.Checkpoints, "_write", lambda *a: (stage(*a), time.sleep(0.2)))

    async def both():
        saving = asyncio.create_task(server.service.save())
        await asyncio.sleep(0.1)
        await server.request("/learn", labels(3, 5))
        await saving

    asyncio.run(both())
    assert (on_disk(), server.restarted().rows_seen) == (123, 125)


def test_a_full_disk_refuses_labels_and_they_are_learned_once_when_sent_again():
    model, server = saved(), Server()
    server("/learn", labels(0, 3))
    database = server.service.journal._db
    database.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the present count
    assert server("/learn", labels(3, 120)).status == 503
    assert server("/predict", {"features": ROWS[0]}).status == 200
    database.execute("PRAGMA max_page_count = 1000000")
    assert server("/learn", labels(3, 120)).status == 503
    maintained(server, lambda: on_disk() > 120)
    assert server("/learn", labels(3, 120)).body["learned"] == 117
    model.learn_many(ROWS, LABELS)
    assert fingerprint(server.model) == fingerprint(model)


def test_a_failed_sync_does_not_ask_for_the_labels_again(monkeypatch):
    saved()
    server = Server()
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    assert (server("/learn", labels(0, 1)).status, server.rows_seen) == (507, 121)


@pytest.mark.parametrize("name", ["discount", "discounts"])
def test_a_column_that_was_learned_after_a_kill_costs_no_label(name):
    saved()
    server = Server()
    server(
        "/learn", [*labels(0, 3), {"features": {"city": "Oslo", "discount": "MAY"}, "target": "no"}]
    )
    assert learn(f"city,{name},y\nOslo,1.5,no\nLima,2.5,yes\n").exit_code == 0
    assert server.restarted().rows_seen == 126


def test_a_model_that_another_program_put_there_is_not_overwritten(caplog, monkeypatch):
    saved(seed=1)
    shutil.copy("m", "new")
    saved()
    server = Server()
    server("/learn", labels(0, 3))
    shutil.copy("new", "m")
    assert not server.save()
    assert (Path("m").read_bytes(), "replaced" in caplog.text) == (Path("new").read_bytes(), True)
    assert server("/status").body["failed_saves"] == 1
    with monkeypatch.context() as patch:
        patch.setattr(service, "MOST_UNSAVED", 10)
        assert server("/learn", labels(3, 4)).status == 503
    server = server.restarted()
    assert (server.rows_seen, server.model.seed) == (123, 1)


def test_another_models_journal_is_refused():
    saved()
    server = Server(target=None)
    server("/learn", labels(0, 3))
    server.restarted(target="y").service.journal.close()
    saved(ContinualRegressor, range(120))
    with pytest.raises(ValueError, match="the class with no name"):
        Server()
    Path("m.journal").unlink()
    server = Server()
    assert server.rows_seen == 120
    with pytest.raises(ValueError, match="the number y"):
        server.restarted(target="z")


@pytest.mark.parametrize("setting", ["SAVE_EVERY", "MOST_UNSAVED"])
def test_it_saves_at_intervals_or_when_much_is_unsaved(setting, monkeypatch):
    saved()
    Path("m").chmod(0o640)
    server = Server()
    server("/learn", labels(0, 3))
    monkeypatch.setattr(service, "SAVE_EVERY", 1000)
    monkeypatch.setattr(service, setting, 0.05)
    maintained(server, lambda: on_disk() == 123)
    assert server("/status").body["labels_unsaved"] == 0
    modes = [Path(name).stat().st_mode & 0o777 for name in ("m", "m.journal", "m.journal-wal")]
    assert modes == [0o640, 0o600, 0o600] or os.name == "nt"


def test_the_oldest_ids_go_past_the_bounds_and_labels_never(monkeypatch):
    store = Journal(Path("j"), "class", None)
    store.add(b"batch", 1, [], [])
    store.remember([(str(i), b"x" * 1000, b"") for i in range(2000)])
    assert not store.expire()
    monkeypatch.setattr(journal, "MOST_BYTES", 2**20)
    while store.expire():
        pass
    left = [i for i in range(2000) if store.answered(str(i))]
    assert left == [*range(left[0], 2000)]
    assert 300 < len(left) < 1000

    later = time.time() + journal.MOST_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    store.remember([("new", b"x", b"")])
    while store.expire():
        pass
    assert (store.answered("1999"), store.answered("new").features) == (None, b"x")
    assert [*store.unsaved()] == [b"batch"]


def test_the_server_drops_old_ids(monkeypatch):
    saved()
    server = Server()
    server("/predict", {"features": ROWS[0], "id": 0})
    monkeypatch.setattr(journal, "MOST_SECONDS", -1)
    maintained(server, lambda: not server.service.journal.answered("0"))
    assert server("/learn", {"id": 0, "target": "no"}).status == 404


def test_only_recent_scores_count_and_are_kept():
    store = Journal(Path("j"), "class", None)
    store.add(b"", 1, [], [(0, 0)] * 500 + [(1, 2)] * journal.RECENT)
    store.settle(is_saved=False)
    assert store.scores() == (500 + journal.RECENT, 1, 2)
    assert store._db.execute("SELECT count(*) FROM scores").fetchone() == (journal.RECENT,)


@contextmanager
def running():
    start = [sys.executable, "-c", "from streamvcl._cli.app import app; app()"]
    command = [*start, "serve", "m", "--port", "0"]
    environment = os.environ | {"STREAMVCL_TOKEN": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Serving"))
            connection = HTTPConnection(re.search(r"127\.0\.0\.1:\d+", line)[0], timeout=60)

            def send(body):
                connection.request("POST", "/learn", dumps(body), HEADERS)
                return connection.getresponse().read()

            yield process, send
        finally:
            with suppress(ProcessLookupError):
                process.kill()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_the_command_survives_a_kill_holds_the_lock_and_saves_when_it_is_stopped():
    saved()
    with running() as (_, send):
        send(labels(0, 4))
        for result in learn(CSV), invoke("serve", "m", "--port", "0"):
            assert (result.exit_code, "is being served" in result.stderr) == (1, True)
    assert on_disk() == 120
    assert learn(CSV).exit_code == 0
    with running() as (process, send):
        row = ROWS[0] | {"y": "no"}
        assert (
            send([*labels(3, 5), {"features": row, "target": "no"}]) == b'{"learned":2,"ignored":1}'
        )
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert (on_disk(), [*ContinualClassifier.load("m").schema.columns]) == (128, ["amount", "city"])


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda: Path("m").unlink(), "m is not a file"),
        (lambda: Path("m").write_text("city,y"), "not a streamvcl checkpoint"),
        (lambda: Path("m.journal").write_text("x" * 1000), "m.journal cannot be used"),
    ],
    ids=range(3),
)
def test_the_command_names_a_file_that_it_cannot_use(spoil, named):
    saved()
    spoil()
    result = invoke("serve", "m", "--port", "0")
    assert (result.exit_code, named in result.stderr) == (1, True)
