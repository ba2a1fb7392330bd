"""`streamvcl inspect` and `streamvcl score`."""

import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from commands import learn
from helpers import blobs, flushed, invoke, small
from sklearn import metrics

from streamvcl import ContinualClassifier, ContinualRegressor
from streamvcl._cli.reports import shift
from streamvcl._cli.reports.shift import Sample
from streamvcl._stream.state import History

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
FRUIT, TOOLS = (
    ["apple", "pear", "plum", "fig", "lime", "kiwi", "date", "melon"],
    ["saw", "axe", "file", "drill", "vice", "awl"],
)


def orders(rows, seed=0, words=FRUIT, start="2025-01-01"):
    """The rare class has the large amounts, so the kept rows are not like the stream."""
    rng = np.random.default_rng(seed)
    amount = rng.lognormal(3, 1, rows).round(2)
    return pd.DataFrame(
        {
            "amount": amount,
            "city": rng.choice(["Oslo", "Lima", "Graz"], rows),
            "customer": [f"c{each}" for each in rng.integers(10**6, size=rows)],
            "when": pd.Timestamp(start) + pd.to_timedelta(rng.integers(100, size=rows), "D"),
            "note": [" ".join(rng.choice(words, 6)) for _ in range(rows)],
            "y": np.where(np.log(amount) + rng.normal(0, 0.3, rows) > 4, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def trained():
    model, rows = small(chunk_size=200, replay=600, text=["note"]), orders(1500)
    model.learn_many(rows.drop(columns="y"), rows["y"])
    return model


def score(rows, *flags, **form):
    rows.to_csv("new.csv", index=False, **form)
    return invoke("score", "new.csv", "--model", "m", *flags)


def sections(result):
    """Each one's lines by their first cells."""
    assert result.exit_code == 0, result.output
    found = {}
    for title, *lines in map(str.splitlines, result.stdout.split("\n\n")):
        rows = (re.split(r" {2,}", line.strip()) for line in lines)
        found[title] = {first: rest for first, *rest in rows}
    return found


def verdicts(result):
    return {
        name: row[2]
        for name, row in sections(result)["Columns"].items()
        if row[:1] and name != "Column"
    }


def test_a_classifier_is_scored_as_it_predicts_and_left_as_it_is(trained):
    trained.save("m")
    before, rows = Path("m").read_bytes(), orders(400, 1)
    p, y = flushed(trained).predict_proba_many(rows)["yes"][:390], rows["y"][:390] == "yes"
    rows["y"] = [*rows["y"][:390].str.upper(), *[None] * 10]
    found = sections(score(rows, "--target", "Y"))
    usual = np.mean(orders(1500)["y"] == "yes")
    expected = {
        "Accuracy": [np.mean((p > 0.5) == y), 1 - y.mean()],
        "Log loss": [metrics.log_loss(y, p), metrics.log_loss(y, [usual] * 390)],
        "AUC": [metrics.roc_auc_score(y, p), 0.5],
    }
    for name, values in expected.items():
        assert [*map(float, found["Scores"][name])] == pytest.approx(values, abs=6e-4)
    recall = metrics.recall_score(y, p > 0.5)
    assert found["Classes"]["yes"][::2] == [str(y.sum()), f"{recall:.3f}"]
    low = p < p.min() // 0.1 * 0.1 + 0.1
    assert found["Calibration"][f"{p[low].mean():.2f}"] == [f"{y[low].mean():.2f}", str(low.sum())]
    assert "Rows: 400. With a target: 390." in found["Summary"]
    assert Path("m").read_bytes() == before


def test_a_regressor_is_scored_with_its_coverage_in_any_notation():
    old, new = (orders(rows, seed)[["amount", "city"]] for rows, seed in ((200, 0), (600, 1)))
    old["y"], new["y"] = old["amount"] / 3, new["amount"] / 3 + 0.5
    learn(old.to_csv(index=False))
    model, found = flushed(ContinualRegressor.load("m")), sections(score(new))
    errors = model.predict_many(new) - new["y"], old["y"].mean() - new["y"]
    rmse = np.square(errors).mean(1) ** 0.5
    assert [*map(float, found["Scores"]["RMSE"])] == pytest.approx(rmse, rel=1e-3)
    inside = new["y"].between(*model.predict_interval(new, 0.8))
    assert found["Coverage"]["80%"][0] == f"{inside.mean():.1%}"
    assert sections(score(new.rename(columns=str.upper), sep=";", decimal=",")) == found
    assert "sum of the others" in score(pd.concat([new, new[["y"]].sum().to_frame().T])).stderr
    assert "flatters" in score(old).stdout
    assert "flatters" not in score(new).stdout


def test_a_file_like_the_stream_has_not_shifted_and_needs_no_target(trained):
    trained.save("m")
    for rows in orders(1500), orders(1000, 1), orders(15, 2):
        result = score(rows.drop(columns="y"))
        assert "Scores" not in sections(result)
        assert {*verdicts(result).values()} <= (
            {"alike"} if len(rows) > 15 else {"alike", "unclear"}
        )


@pytest.mark.parametrize(
    ("column", "change", "rise"),
    [
        ("amount", lambda values: values * 1e4, "above"),
        ("amount", lambda values: -values, "below"),
        ("amount", lambda values: np.nan, "missing"),
        ("city", lambda values: "Rome", "'Rome'"),
        ("city", lambda values: values + values.index.astype(str), "new levels"),
        ("when", lambda values: pd.Timestamp("1970-01-01"), "before"),
        ("note", lambda values: orders(len(values), 5, FRUIT[:3])["note"], "other wording"),
        ("note", lambda values: orders(len(values), 5, TOOLS)["note"], "other wording"),
    ],
)
def test_the_changed_column_alone_has_shifted_by_the_share_changed(trained, column, change, rise):
    trained.save("m")
    rows = orders(1000, 1)
    rows.loc[:399, column] = change(rows[column][:400])
    result = score(rows)
    assert [name for name, each in verdicts(result).items() if each != "alike"] == [column]
    distance, _, _, risen, *_ = sections(result)["Columns"][column]
    assert (float(distance), risen[: len(rise)]) == (pytest.approx(0.4, abs=0.09), rise)


def test_later_dates_are_expected_and_a_lost_column_is_not(trained):
    trained.save("m")
    found = verdicts(score(orders(300, 1, start="2026-01-01").drop(columns=["city", "note"])))
    assert [found[name] for name in ("when", "city", "note")] == ["later dates", *["shifted"] * 2]


@pytest.mark.parametrize(
    ("kept", "file", "rise"),
    [(1e9, [2e9, np.nan], "missing"), (1e9, [2e9, 0], "before"), (30_000, [80_000] * 2, "after")],
)
def test_later_dates_hide_no_broken_ones_and_a_time_of_day_is_never_later(kept, file, rise):
    samples = np.arange(500.0) + kept, np.repeat(file, [300, 200])
    found = shift.of_times(*(Sample(each, np.ones(500)) for each in samples))
    assert (found.verdict, found.names[found.risen].split()[0]) == ("shifted", rise)


def test_a_long_sorted_file_is_sampled_all_over(trained, monkeypatch):
    monkeypatch.setattr("streamvcl._cli.reports.score.SAMPLE", 500)
    monkeypatch.setattr("streamvcl._cli.reading.CELLS_AT_ONCE", 1000)
    trained.save("m")
    orders(1500, 1).sort_values("amount").to_parquet("new.parquet")
    assert verdicts(invoke("score", "new.parquet", "--model", "m"))["amount"] == "alike"


def test_only_more_new_levels_than_usual_count():
    kept = Sample(np.r_[0:500, np.repeat(np.r_[500:750], 2)] * 1.0, np.ones(1000))
    for new in (500, 510, 900):
        file = Sample(np.r_[2000 : 2000 + new, : 1000 - new] * 1.0, np.ones(1000))
        assert shift.of_levels(kept, file, []).distance == pytest.approx(new / 1000 - 0.5)


def test_chance_seldom_passes_its_level():
    rng, passed = np.random.default_rng(0), []
    for size in [10, 100] * 100:
        kept, file = (Sample(rng.normal(size=n), np.ones(n)) for n in (300, size))
        found = shift.of_numbers(kept, file)
        passed.append(found.distance / found.by_chance)
    assert np.sum(np.greater(passed, 1)) <= 2
    assert np.mean(passed) > 0.4


@pytest.mark.parametrize("changes", [{"method": "analytic"}, {"replay": 0}])
def test_a_model_with_no_kept_rows_says_what_it_cannot_show(changes):
    model, rows = small(**changes), orders(60)[["amount", "y"]]
    model.learn_many(rows[["amount"]], rows["y"])
    model.save("m")
    result = score(rows, "--target", "y", "--report", "r.html")
    assert ("Accuracy" in sections(result)["Scores"], "keeps no rows" in result.stdout) == (
        True,
        True,
    )
    assert (score(rows).exit_code, "keeps no rows" in score(rows).stderr) == (1, True)
    result = invoke("inspect", "m", "--report", "r.html")
    assert ("no" in sections(result)["Classes"], "no importances" in result.stdout) == (True, True)


@pytest.mark.parametrize("estimator", [ContinualClassifier, ContinualRegressor])
@pytest.mark.parametrize(("rows", "task"), [(0, None), (1, None), (40, "a")])
def test_a_young_model_or_one_with_tasks_can_be_inspected(estimator, rows, task):
    model = small(estimator)
    model.learn_many(*blobs(rows), task=task)
    model.save("m")
    assert f"Rows seen: {rows}," in invoke("inspect", "m", "--report", "r.html").stdout


@pytest.mark.parametrize("name", ["classifier", "regressor", "sparse", "pool", "command"])
def test_a_model_of_the_last_release_can_be_inspected(name):
    path = Path(__file__).parents[1] / "fixtures" / "format-2" / f"{name}.safetensors"
    assert "Column" in sections(invoke("inspect", path))["Columns"]


def test_inspect_shows_what_was_learned():
    rows = orders(200)[["amount", "city", "customer", "y"]]
    learn(rows[:150].to_csv(index=False), "--ignore", "customer", name="monday.csv")
    learn(rows[150:].to_csv(index=False), name="tuesday.csv")
    before, found = Path("m").read_bytes(), sections(invoke("inspect", "m"))
    model = ContinualClassifier.load("m")
    assert found["Columns"]["city"] == ["categories", f"{flushed(model).importances['city']:.1%}"]
    assert "Ignored: customer." in found["Columns"]
    assert found["Classes"]["yes"] == [f"{np.mean(rows['y'] == 'yes'):.1%}"]
    files = [(name, row[0]) for name, row in found["Files learned"].items() if ".csv" in name]
    assert files == [("tuesday.csv", "50"), ("monday.csv", "150")]
    text, _, newest, *_ = found["Recent scores"]
    assert text.endswith(f"{model.status.recent_score:.3f}.")
    assert newest.endswith(f" to {200 - model.status.rows_pending}")
    assert Path("m").read_bytes() == before


@pytest.mark.learns
def test_inspect_shows_where_the_concept_changed():
    model, (X, y) = ContinualClassifier(seed=0), blobs(3600)
    y[1200:2400] = (y[1200:2400] + 1) % 3
    model.learn_many(X, y)
    model.save("m")
    lines = sections(invoke("inspect", "m", "--report", "r.html"))["Changes of concept"]
    found = [(int(row.replace(",", "")) // 600, *what) for row, what in [*lines.items()][2:]]
    assert found == [(4, "an earlier posterior, from the pool"), (2, "a new posterior")]
    history = model._engine.state.history
    counts, means = np.array(history.tests).T
    misses = dict(zip(history.rows - counts.sum() + counts.cumsum(), means, strict=True))
    assert misses[history.changes[-1][0]] > 0.5  # of the model that answered those rows
    assert "change of concept" in Page("r.html").drawn


def test_the_history_is_bounded_and_its_score_is_that_of_the_last_rows():
    history = History()
    for i in range(300):
        history = history.tested(400, i).changed(i, False)
    assert (len(history.tests), len(history.changes), history.concept_changes) == (100, 100, 300)
    assert history.recent_miss == 298


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.drawn = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            assert [name for name, _ in attributes] == ["alt", "src"]
            picture = base64.b64decode(attributes[1][1].removeprefix("data:image/svg+xml;base64,"))
            self.drawn += ElementTree.fromstring(picture).itertext()

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", ["<script>", '"><i x="', r"$\bad{$ 東京", "a\x1b[2J\x01b"])
def test_names_and_labels_stay_text(name):
    rows = pd.DataFrame({name: [name, "b"] * 10, "y": ["c", name] * 10})
    learn(rows.to_csv(index=False))
    printed = invoke("inspect", "m", "--report", "a.html"), score(rows, "--report", "b.html")
    shown = name.replace("\x1b", r"\x1b").replace("\x01", r"\x01")
    for result, page in zip(printed, map(Page, ["a.html", "b.html"]), strict=True):
        assert (result.stderr, shown in sections(result)["Columns"]) == ("", True)
        assert (page.texts.count(shown), shown in page.drawn) == (2, True)
        assert page.tags.isdisjoint({"script", "i", "link", "a"})


def test_a_report_overwrites_no_input(trained):
    trained.save("m.html")
    before = Path("m.html").read_bytes()
    for report, named in ("m.html", "overwrite"), ("orders.csv", ".html"), ("no/r.html", "folder"):
        result = invoke("inspect", "m.html", "--report", report)
        assert (result.exit_code, named in result.stderr) == (1, True)
    assert Path("m.html").read_bytes() == before
