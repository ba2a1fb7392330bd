"""`streamvcl learn` and `streamvcl predict`."""

import json
import pickle
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from commands import learn, learned, predict, table
from helpers import invoke
from sklearn import metrics

from streamvcl import ContinualClassifier, ContinualRegressor
from streamvcl._cli import targets, writing
from streamvcl._cli.evidence import Evidence
from streamvcl._cli.hints import Hints
from streamvcl._cli.learn import Request, learn_file
from streamvcl._cli.reading import File

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

ROWS = [
    {
        "city": ["Zürich", "Oslo, N", "Lyon"][i % 3],
        "amount": None if i == 7 else 1.25 * i,
        "zip": 1000 + i % 4,
        "when": f"2025-03-{i + 1:02} 09:30:00",
        "y": "yes" if i % 3 else "no",
    }
    for i in range(12)
]
FRAME = pd.DataFrame(ROWS)
CSV = FRAME.to_csv(index=False)


@pytest.fixture(scope="module")
def clean():
    model = ContinualClassifier(seed=0)
    model.learn_many(FRAME.drop(columns="y"), FRAME["y"])
    return model


def figures(result):
    """Those of the model, and the naive guess's."""
    assert result.exit_code == 0, result.output
    ours, naive = result.stdout.split("learning them:\n")[1].splitlines()[:2]
    pairs = (each.strip().rpartition(" ") for each in ours.split(","))
    return {name: float(value) for name, _, value in pairs} | {"naive": float(naive.split()[2])}


def parquet():
    when = pd.to_datetime(FRAME["when"]).dt.tz_localize("Asia/Tokyo")
    FRAME.assign(when=when).set_axis(np.arange(12)[::-1] ** 2).to_parquet("in.parquet")
    return learn(None, name="in.parquet")


FORMS = {
    "csv": lambda: learn(CSV),
    "tsv": lambda: learn(FRAME.to_csv(index=False, sep="\t"), name="in.tsv"),
    "json": lambda: learn(FRAME.to_json(orient="records", lines=True), name="in.jsonl"),
    "parquet": parquet,
    "index, mark and CRLF": lambda: learn("\ufeff" + FRAME.to_csv(lineterminator="\r\n")),
    "n/a": lambda: learn(FRAME.to_csv(index=False, na_rep="n/a"), name="in [1].csv"),
    "comma": lambda: learn(FRAME.to_csv(index=False, sep=";", decimal=",")),
    "cp1252": lambda: learn(
        FRAME.assign(a="€").to_csv(), "--encoding", "cp1252", "--ignore", "a", encoding="cp1252"
    ),
    "utf-16": lambda: learn(CSV, "--encoding", "utf-16", encoding="utf-16"),
    "two line ends": lambda: learn(CSV.replace("\n", "\r\n", 5)),
    "empty rows": lambda: learn(CSV.replace("\n", "\n  \n,,,,\n\n", 2) + ",,,,\n"),
    "joined files": lambda: learn(FRAME[:5].to_csv() + FRAME[5:].to_csv()),
    "month names": lambda: learn(re.sub(r"2025-03-(\d+) 09:30:00", r"\1 March 2025 9:30 AM", CSV)),
    "currency": lambda: learn(
        FRAME.assign(amount="$" + FRAME["amount"].dropna().astype(str)).to_csv()
    ),
    "labels' case": lambda: learn(CSV[:-4] + "YES\n"),
    "unskipped title": lambda: learn("Orders, by day\n\ny\n" + CSV),
    "latin-1": lambda: learn(CSV, "--encoding", "latin-1", encoding="latin-1"),
    "decomposed accents": lambda: learn(CSV.replace("ü", "u\N{COMBINING DIAERESIS}")),
    "title": lambda: learn("Orders\n" + CSV, "--skip", 1),
    "ignored": lambda: learn(FRAME.assign(a=1, b=2).to_csv(index=False), "--ignore", "a,b"),
    "unlabelled": lambda: learn(CSV + "Oslo,1,2,,\nOslo,1,2,,n/a\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_model_that_python_makes(form, clean):
    result = FORMS[form]()
    assert result.exit_code == 0, result.output
    assert learned() == learned(clean)


def test_two_files_give_the_model_of_their_concatenation():
    frame = FRAME.assign(y=FRAME["y"] == "yes")
    learn(frame.to_csv(index=False), "--categorical", "zip", "--seed", 3)
    whole = learned(Path("m").rename("whole"))
    learn(frame[:7].to_csv(index=False), "--categorical", "zip", "--seed", 3)
    frame[7:].rename(columns=str.upper).iloc[:, ::-1].to_parquet("rest.parquet", index=False)
    assert "Continuing" in learn(None, name="rest.parquet").stdout
    assert learned() == whole


def test_it_says_how_it_read_each_column():
    lines = learn(CSV + "Oslo,1,2,,\n", "--categorical", "zip", "--plot", "score.png").stdout
    for line in (
        "classification of 'y', since it has labels",
        "'amount' numbers",
        "'zip' categories",
        "'when' dates or times",
        "'y' the target: 'no', 'yes'",
        "left out, with a target of '': 1.",
        "Scored on 10 rows, by predicting blocks of up to 4 before learning them",
        "against accuracy 0.500 for the commonest label",  # 1 of 2, 1 of 4 and 3 of 4
    ):
        assert line in " ".join(lines.split())
    assert Path("score.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("cells", "has_numbers"),
    [
        (["a", "b", "1"], False),
        (["0", "1", "1.0"], False),
        ([True, False], False),
        ([f"0{i}" for i in range(100)], False),
        (["1.5", "2"], True),
        (["1,5", "2,5"], True),
        (["0"] * 5000 + [*map(str, range(21)), "unknown"], True),
    ],
)
def test_the_target_decides_the_task(cells, has_numbers):
    evidence = Evidence("y", Hints())
    evidence.add(pa.array(cells))
    assert targets.has_numbers(evidence)[0] == has_numbers


def test_a_flag_overrules_that_and_a_regressor_gives_intervals():
    result = learn("x,y\n" + "".join(f"{x},{9000 + 2 * x}\n" for x in range(6)), "--regression")
    assert "against RMSE 3.162 for the last value" in result.stdout  # off by 2 and 4, twice
    assert figures(result)["RMSE"] < 10
    (row,), model = table(predict("x\n3\n")), ContinualRegressor.load("m")
    model.flush()
    assert float(row["prediction"]) == model.predict_one({"x": 3})
    assert (float(row["lower"]), float(row["upper"])) == model.predict_interval({"x": 3})
    assert "is for regression" in learn(None, "--classification").stderr


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (CSV + "Oslo,many,1,,no\n", [], "row 13: column 'amount' has 'many'"),
        (CSV + 'Oslo,"1,5",1,,no\n', [], "with a decimal point"),
        (CSV, ["--decimal", ";"], "--decimal must be"),
        (CSV, ["--date-format", "dmy"], "--date-format must be"),
        (CSV, ["--encoding", "nonsense"], "unknown encoding"),
        (CSV + "Oslo,1,1,01/02/2025,no\n", [], "--date-format %d/%m/%Y"),
        (CSV + '"Oslo,1,1,,no\n', [], "line 14: a quote opens"),
        (CSV + "Oslo,1\n" + CSV, [], "line 14"),
        (CSV + "Oslo,1,1,,no,extra\n", [], "line 14"),
        (CSV.split("\n", 1)[1], [], "needs a header"),
        (CSV.replace("zip", "city"), [], "two columns named 'city'"),
        (CSV, ["--ignore", "town"], "--ignore names 'town'"),
        (CSV, ["--target", "zip"], "as a feature"),
        (CSV, ["--categorical", "zip"], "started without"),
        (CSV, ["--plot", "absent/a.png"], "folder does not exist"),
        (CSV, ["--plot", "a.png", "--model", "a.png"], "overwrite the model"),
        (CSV, ["--model", "in.csv"], "not a streamvcl checkpoint"),
        ("a,y\n1,no\n", [], "the model knows 'amount'"),
        ("city,y\nOslo,\n", [], "no row has a target"),
        ("city,y\n", [], "no rows"),
        ("", [], "no rows"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_model(text, flags, cause, clean):
    clean.save("m")
    before, result = Path("m").read_bytes(), learn(text, *flags)
    assert (result.exit_code, cause in result.stderr) == (1, True), result.output
    assert Path("m").read_bytes() == before


IN_PYTHON = {
    "untouched": None,
    "loaded": lambda model: model,
    "pickled": lambda model: pickle.loads(pickle.dumps(model)),
    "cloned": lambda model: model.clone(include_attributes=True),
    "changed": lambda model: model.clone({"device": "cpu"}, include_attributes=True),
}


@pytest.mark.parametrize("way", IN_PYTHON)
def test_a_model_remembers_its_target_and_what_was_ignored(way, clean):
    frame = FRAME.assign(leak=FRAME["y"])
    assert learn(frame[:1].to_csv(index=False), "--ignore", "leak").exit_code == 0
    if copied := IN_PYTHON[way]:
        copied(ContinualClassifier.load("m")).save("m")
    learn(frame[1:].to_csv(index=False))
    assert learned() == learned(clean)
    assert "predicts 'y', not 'leak'" in learn(None, "--target", "leak").stderr


def test_a_decimal_comma_does_not_make_numbers_of_two_labels():
    assert "model: classification" in learn("x;y\n1;0,0\n2;1,0\n").stdout


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("x,y\n1,yes\n2,Yes\n", "'Yes' is taken for 'yes'"),
        ("x,y\n1,a\n2,A\n", "'a' and 'A' are two classes"),
    ],
)
def test_a_likely_slip_is_pointed_out(text, warning):
    assert warning in learn(text).stderr


def test_another_encoding_is_named():
    assert "--encoding" in learn(CSV, encoding="latin-1").stderr


def on_waiting(monkeypatch, call):
    acquire = filelock.FileLock.acquire

    def spying(lock, timeout):
        if timeout and lock.lock_file.endswith(".lock"):
            call()
        return acquire(lock, timeout=timeout)

    monkeypatch.setattr(filelock.FileLock, "acquire", spying)


@pytest.mark.parametrize("name", ["m", "link"])
def test_a_second_learn_waits_until_the_first_has_saved(name, monkeypatch, capsys):
    def run(name):
        try:
            return learn_file(
                File(Path("in.csv"), ["y"]), Request("y", again=True), Path(name), None
            )
        finally:
            is_stuck_or_done.set()

    def saving(model, path):
        if not second:
            second.append(pool.submit(run, name))
            assert is_stuck_or_done.wait(60)
        save(model, path)

    Path("in.csv").write_text(CSV, "utf-8")
    Path("link").symlink_to("m")
    second, is_stuck_or_done, save = [], threading.Event(), ContinualClassifier.save
    on_waiting(monkeypatch, is_stuck_or_done.set)
    monkeypatch.setattr(ContinualClassifier, "save", saving)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # which only the main thread may call
    with ThreadPoolExecutor(1) as pool:
        assert run("m")
    assert second[0].result()
    assert ContinualClassifier.load("m").status.rows_seen == 24
    assert capsys.readouterr().out.count("Waiting for another") == 1


def test_an_interrupt_while_waiting_leaves_the_model(clean, monkeypatch, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # `pytest &` ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    clean.save("m")
    before = Path("m").read_bytes()
    with filelock.FileLock(".m.lock").acquire(), monkeypatch.context() as patch:
        on_waiting(patch, lambda: signal.raise_signal(signal.SIGINT))
        result = learn(CSV)
    assert (result.exit_code, "Waiting" in result.stdout) == (130, True)
    assert Path("m").read_bytes() == before


def test_each_row_gets_the_answer_of_the_model_with_its_pending_rows(clean):
    clean.save("m")
    before, model = Path("m").read_bytes(), ContinualClassifier.load("m")
    assert model.status.rows_pending
    model.flush()
    rows, X = table(predict(CSV.replace("\n", "\n,,,,\n", 1), "--keep", "zip")), [{}, *ROWS]
    assert [row["zip"] for row in rows] == ["", *FRAME["zip"].astype(str)]
    assert [row["prediction"] for row in rows] == model.predict_many(X).tolist()
    assert [float(row["probability_yes"]) for row in rows] == model.predict_proba(X)[:, 1].tolist()
    assert [float(row["uncertainty"]) for row in rows] == [*model.predict_uncertainty(X).total]
    assert Path("m").read_bytes() == before


def noisy_rule(rows, seed=0):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"a": a, "b": b, "y": a + b + noise})


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_the_printed_scores_are_those_of_predict(classes):
    frame = noisy_rule(400).rolling(20).mean().dropna()  # each row is much like the last
    if classes:
        frame["y"] = pd.qcut(frame["y"], classes, labels=False)
    past, block = frame[:250], frame[250:]
    learn(past.to_csv(index=False))
    answers = pd.DataFrame(table(predict(block.to_csv(index=False)))).astype(float)
    y, last = block["y"].to_numpy(), past["y"].iloc[-1]
    if classes:
        p = answers[[f"probability_{label}" for label in range(classes)]].to_numpy()
        expected = {
            "accuracy": np.mean(answers["prediction"] == y),
            "log loss": metrics.log_loss(y, p),
            "naive": max(np.mean(y == guess) for guess in (past["y"].mode()[0], last)),
        } | ({"AUC": metrics.roc_auc_score(y, p[:, 1])} if classes == 2 else {})
    else:
        expected = {
            "RMSE": metrics.root_mean_squared_error(y, answers["prediction"]),
            "naive": min(np.mean((y - guess) ** 2) for guess in (past["y"].mean(), last)) ** 0.5,
        }
    assert figures(learn(block.to_csv(index=False))) == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_labels_in_order_do_not_flatter_features_that_say_nothing(share):
    frame = noisy_rule(600).assign(y=np.arange(600) < 600 * share)
    printed = figures(learn(frame.to_csv(index=False)))
    assert printed["accuracy"] < max(share, 1 - share) + 0.1
    assert printed["log loss"] > 0.5
    assert printed.get("AUC", 0.5) < 0.6


def test_nor_do_numbers_in_order():
    printed = figures(learn(noisy_rule(600).sort_values("y").to_csv(index=False)))
    assert min(printed.values()) > 0.9  # the noise is 1


def test_a_lacking_column_is_reported_and_a_bad_row_writes_nothing(clean):
    clean.save("m")
    assert "lacks 'amount', 'when'" in predict("city,zip\nOslo,1\n").stderr
    assert "the model knows" in predict("town\nOslo\n").stderr
    assert "row 13" in predict(CSV + "Oslo,many,1,,no\n", "--out", "answers.csv").stderr
    assert "would overwrite" in predict(CSV, "--out", "new.csv").stderr
    assert {path.name for path in Path().iterdir()} == {"m", "new.csv"}


def test_labels_come_back_as_typed_and_formulas_stay_text():
    labels = ["007", "TRUE", "-1", "=1+1", "@sum", "None"]
    text = "x,y\n" + "".join(f"w{i},{label}\n" for i, label in enumerate(labels)) * 8
    learn(text)
    rows = table(predict(text, "--keep", "y"))
    expected = ["007", "TRUE", "-1", "'=1+1", "'@sum", "None"]
    assert [row["y"] for row in rows[:6]] == [row["prediction"] for row in rows[:6]] == expected
    for name in ("a.jsonl", "a.parquet"):
        predict(text, "--out", name)
    lines = [*map(json.loads, Path("a.jsonl").read_text().splitlines())]
    assert [line["prediction"] for line in lines[:6]] == labels
    assert pd.read_parquet("a.parquet").to_dict("records") == lines


@pytest.mark.learns
def test_the_readmes_commands_run():
    readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8").splitlines()
    starts = "streamvcl example", "streamvcl learn", "streamvcl predict"
    commands = [line.split("#")[0].split()[1:] for line in readme if line.startswith(starts)]
    assert [invoke(*command).exit_code for command in commands] == [0, 0, 0, 0]
    assert len(pd.read_csv("answers.csv")) == len(pd.read_csv("new-orders.csv"))
    (model := ContinualClassifier.load("orders.model")).flush()
    orders = pd.read_csv("orders.csv")
    assert (model.predict_many(orders) == orders["returned"]).mean() > 0.85


def test_the_example_overwrites_no_ones_orders():
    Path("orders.csv").write_text("mine")
    assert "another file" in invoke("example").stderr
    assert Path("orders.csv").read_text() == "mine"


def test_answers_outlast_another_writer_that_ends_first():
    def tables():
        yield pa.table({"prediction": [1]})
        writing.write([pa.table({"prediction": [0]})], out)
        yield pa.table({"prediction": [2]})

    writing.write(tables(), out := Path("answers.csv"))
    assert out.read_text().split() == ["prediction", "1", "2"]
