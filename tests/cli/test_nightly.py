"""`streamvcl learn` is safe to rerun and to leave alone."""

import gzip
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import advice, learn, learned, predict

from streamvcl import ContinualClassifier
from streamvcl._cli import learn as command
from streamvcl._estimators import either

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def night(number, rows=600, is_regression=False):
    rng = np.random.default_rng(number)
    a, b, noise = rng.normal(size=(3, rows))
    when = pd.Timestamp("2025-03-01") + pd.to_timedelta(number + np.sort(rng.random(rows)), "D")
    y = 10 + a + b + noise
    y = y if is_regression else np.where(y > 10.5, "yes", "no")
    return pd.DataFrame({"when": when, "a": a, "b": b, "y": y})


def seen(path="m"):
    return either.load(path).status.rows_seen


def test_a_file_is_learned_once_under_any_name():
    learn(text := night(0, 50).to_csv())
    before = Path("m").read_bytes()
    Path("copy.csv.gz").write_bytes(gzip.compress(text.encode()))
    result = learn(None, name="copy.csv.gz")
    assert (result.exit_code, "--again" in result.stdout) == (0, True)
    assert Path("m").read_bytes() == before
    assert (learn(None, "--again").exit_code, seen()) == (0, 100)


def test_of_a_file_that_has_grown_the_new_rows_are_learned():
    learn(night(0, 50).to_csv())
    whole = learned(Path("m").rename("whole"))
    learn(night(0, 50)[:20].to_csv())
    assert "first 20 rows" in learn(night(0, 50).to_csv()).stdout
    assert learned() == whole


@pytest.mark.parametrize("when", ["locked", "_examine"])
def test_a_file_that_is_replaced_meanwhile_is_not_taken_for_learned(when, monkeypatch):
    def replacing(*arguments):
        night(1, 50)[columns].to_csv("in.csv")
        return step(*arguments)

    step = getattr(command, when)
    columns = ["when", "b", "a", "y"] if when == "locked" else ["when", "a", "b", "y"]
    with monkeypatch.context() as patch:
        patch.setattr(command, when, replacing)
        assert "was changed" in learn(night(0, 50).to_csv()).stderr
    assert not Path("m").exists()
    assert (learn(None).exit_code, seen()) == (0, 50)


def test_nor_is_one_with_new_keys_learned_without_them(monkeypatch):
    def replacing(path):
        Path("in.jsonl").write_text('{"a": 1, "b": 2, "y": "no"}\n')
        return locked(path)

    locked = command.locked
    monkeypatch.setattr(command, "locked", replacing)
    assert "was changed" in learn('{"a": 1, "y": "no"}\n', name="in.jsonl").stderr
    assert not Path("m").exists()


def test_answers_to_a_file_that_is_replaced_meanwhile_are_not_written(monkeypatch):
    def replacing(model):
        night(1, 50)[["when", "b", "a", "y"]].to_csv("new.csv")

    learn(night(0, 50).to_csv())
    monkeypatch.setattr(ContinualClassifier, "flush", replacing)
    assert "was changed" in predict(night(1, 50).to_csv(), "--out", "out.csv").stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_goes_on_after_an_interrupt_and_keeps_the_model_from_before(number, monkeypatch):
    def interrupted(model, X, y):
        signal.raise_signal(number)
        learn_many(model, X, y)

    learn(night(0, 50).to_csv())
    first, learn_many = Path("m").read_bytes(), ContinualClassifier.learn_many
    learn(night(1, 200).to_csv())
    whole = learned()
    Path("m.previous").replace("m")
    with monkeypatch.context() as patch:
        patch.setattr(ContinualClassifier, "learn_many", interrupted)
        result = learn(None)
    assert (result.exit_code, "after row 50 of 200" in result.stdout, seen()) == (130, True, 100)
    assert learn(None, *["--again"] * (number == signal.SIGTERM)).exit_code == 0
    assert (learned(), Path("m.previous").read_bytes()) == (whole, first)
    assert Path("m.previous").stat().st_mode == Path("m").stat().st_mode


BROKEN = {
    "collapsed": (False, lambda y: "no", "100% of its labels are 'no'"),
    "spelled anew": (False, lambda y: y.map({"yes": "ja", "no": "nein"}), "are new, but"),
    "one spelled anew": (False, lambda y: y.replace("yes", "Y"), "stand for 'yes'"),
    "swapped": (False, lambda y: y.map({"yes": "no", "no": "yes"}), "swapped"),
    "constant": (True, lambda y: 0, "100% of its targets are 0"),
    "in cents": (True, lambda y: 100 * y, "in size"),
    "shuffled": (True, lambda y: y.to_numpy()[::-1], "shuffled"),
}


@pytest.mark.parametrize(
    "fault",
    [f if f == "spelled anew" else pytest.param(f, marks=pytest.mark.learns) for f in BROKEN],
)
def test_a_broken_file_is_refused_unless_it_is_forced(fault):
    is_regression, spoil, reason = BROKEN[fault]
    for number in range(2):
        assert learn(night(number, is_regression=is_regression).to_csv()).exit_code == 0
    before, frame = Path("m").read_bytes(), night(2, is_regression=is_regression)
    result = learn(frame.assign(y=spoil(frame["y"])).to_csv())
    assert reason in result.stderr, result.output
    assert Path("m").read_bytes() == before
    assert (learn(None, *advice(result)[0]).exit_code, seen(), seen("m.previous")) == (
        0,
        1800,
        1200,
    )


@pytest.mark.parametrize("is_regression", [False, True])
def test_sorted_files_are_not_broken(is_regression):
    learn(night(0, is_regression=is_regression).to_csv())
    rows = night(1, 900, is_regression).sort_values("y")
    for start in (700, 0, 300):
        result = learn(rows[start : start + 200].to_csv())
        assert result.exit_code == 0, result.output


@pytest.mark.learns
def test_a_sorted_file_does_not_excuse_the_next():
    learn(night(0).to_csv())
    learn(night(1, 200).sort_values("y").to_csv())
    frame = night(2)
    assert "swapped" in learn(frame.assign(y=BROKEN["swapped"][1](frame["y"])).to_csv()).stderr


def test_a_counter_does_not_hide_that_labels_are_spelled_anew():
    learn(night(0).assign(number=range(600)).to_csv())
    frame = night(1).assign(number=range(600, 1200)).replace({"yes": "ja", "no": "nein"})
    assert "stand for" in learn(frame.to_csv()).stderr


@pytest.mark.parametrize("names", [["up", "down"], ["other", "other"]])
def test_nor_are_new_classes(names):
    learn(night(0).to_csv())
    frame = night(1)
    frame = frame.assign(a=frame["a"] + 7, b=frame["b"] - 7, y=np.where(frame["y"] == "no", *names))
    assert "stand for" in learn(frame.assign(y=night(1)["y"] == "no").to_csv()).stderr
    assert (learn(frame.to_csv()).exit_code, seen()) == (0, 1200)


def test_nor_are_those_that_the_old_rule_happens_to_tell_apart():
    def with_place(frame, place):
        return frame.assign(place=place + np.random.default_rng(0).normal(size=len(frame)))

    learn(with_place(night(0), 0).to_csv())
    frame = with_place(night(1), 8).replace({"yes": "up", "no": "down"})
    assert learn(frame.to_csv()).exit_code == 0


@pytest.mark.parametrize("is_regression", [False, True])
def test_a_copy_of_the_target_is_pointed_out(is_regression):
    frame = night(0, 60, is_regression)
    leak = 2 * frame["y"] if is_regression else frame["y"] == "yes"
    warning = learn(frame.assign(leak=leak).to_csv()).stderr
    assert (warning.count("gives the target away"), "--ignore leak" in warning) == (1, True)


@pytest.mark.learns
def test_so_is_a_score_below_the_naive_one():
    assert "worse than that naive guess" not in learn(night(0).to_csv()).stdout
    frame = night(1, 500).assign(y=["no"] * 490 + ["yes"] * 10)
    assert "worse than that naive guess" in learn(frame.to_csv(), "--force").stdout
    assert (
        "worse"
        not in learn(night(2).assign(b=lambda f: 3 * f["b"]).query("a * b > 0").to_csv()).stdout
    )
