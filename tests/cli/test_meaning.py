"""A value means the same in every file. In doubt the commands ask, and their advice works."""

import datetime as dt
import decimal
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import advice, learn, learned, predict, table
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamvcl import ContinualClassifier, ContinualRegressor
from streamvcl._cli.app import app

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

WORDS = st.sampled_from(["card", "lost", "Größe", "late,", '"sorry"', "refund\n", "请问", "7"])
TIMES = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1))
VALUES = {
    "number": st.floats(-1e30, 1e30),
    "whole number": st.integers(-(10**12), 10**12),
    "bool": st.booleans(),
    "duration": st.integers(0, 10**7).map(lambda seconds: dt.timedelta(seconds=seconds)),
    "category": st.sampled_from(["Oslo", "São Paulo, SP", "007", "7", "3.10", "3.1", "True"]),
    "coded number": st.sampled_from([7, 98101, 10**12]),
    "coded bool": st.booleans(),
    "time": TIMES,
    "zoned time": st.integers(0, 2 * 10**9).map(
        lambda s: pd.Timestamp(s, unit="s", tz="Asia/Tokyo")
    ),
    "date": TIMES.map(dt.datetime.date),
    "text": st.lists(WORDS, min_size=1, max_size=6).map(" ".join),
}
DECLARED = dict.fromkeys(["category", "coded number", "coded bool"], "categorical") | {
    "text": "text"
}


def files(rows):
    """The same rows in each format, as their libraries write them."""
    pd.DataFrame(rows).to_csv("in.csv", index=False)
    Path("in.jsonl").write_text("".join(json.dumps(x, default=iso) + "\n" for x in rows))
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    return ["in.csv", "in.jsonl", "in.parquet"]


def iso(value):
    return (pd.Timedelta(value) if isinstance(value, dt.timedelta) else value).isoformat()


@pytest.mark.parametrize("kind", VALUES)
@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_value_means_the_same_in_a_dict_a_frame_and_each_file(kind, data):
    cells = [
        *data.draw(st.lists(VALUES[kind], min_size=3, max_size=3, unique=kind[-4:] != "bool")),
        None,
    ] * 4
    X, y = [{"x": cell} for cell in cells], ["a", "b", "c", "d"] * 4
    declared = {DECLARED[kind]: ["x"]} if kind in DECLARED else {}
    model = ContinualClassifier(seed=0, **declared)
    for x, label in zip(X, y, strict=True):
        model.learn_one(x, label)
    expected = learned(model)
    model.flush()
    answers = model.predict_proba(X)
    for frame in (pd.DataFrame(X), pl.from_arrow(pa.Table.from_pylist(X)), pa.Table.from_pylist(X)):
        assert np.array_equal(model.predict_proba(frame), answers)
    names = files([x | {"y": label} for x, label in zip(X, y, strict=True)])
    for name, other in zip(names, [*names[1:], names[0]], strict=True):
        Path("m").unlink(missing_ok=True)
        result = learn(None, *[f"--{DECLARED[kind]}", "x"] if declared else [], name=name)
        assert result.exit_code == 0, result.output
        assert learned() == expected
        rows = table(predict(None, name=other))
        assert [float(row["probability_a"]) for row in rows] == answers[:, 0].tolist()


def as_csv(cells, y=None, separator=",", name="x"):
    y = ["ab"[i % 2] for i in range(len(cells))] if y is None else y
    return pd.DataFrame({name: cells, "y": y}).to_csv(index=False, sep=separator)


def of(cells, *flags, **options):
    """What a new model learns from them."""
    Path("m").unlink(missing_ok=True)
    result = learn(as_csv(cells, **options), *flags)
    assert result.exit_code == 0, result.output
    return learned()


AMOUNTS = [f"{amount:.2f}" for amount in np.random.default_rng(0).lognormal(7, 1, 300)]
DAYS = pd.date_range("2003-02-24", periods=40, freq="3D")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["-", "unknown", *AMOUNTS], "number"),
        ([*map(str, range(10_000, 10_300)), *(f"A{i}" for i in range(9))], "category"),
        (["55.55.0103", "40.32.2555", "26.47.1555"], "category"),
        (["3/4/25 called", "4/4/25 wrote", "no answer"], "category"),
        (["ok"] * 300 + [f"parcel {word} was lost on its way" for word in AMOUNTS], "text"),
        (["neither agree nor disagree", "strongly agree with it"] * 200, "category"),
        ([f"west park store {name}" for name in "abcdefghijklmnopqrst"] * 9, "category"),
        ([f"my parcel number {i} was lost again" for i in range(60)] * 9, "text"),
        ([*(f"{word} " * 20 for word in "abc"), *AMOUNTS], "number"),
        (["A", "B", "C", "1", "1", "1", "1"] * 20, "category"),
    ],
)
def test_a_column_is_typed_from_the_whole_file_in_any_order(cells, kind):
    assert [of(each)[0].columns["x"] for each in (cells, cells[::-1])] == [kind] * 2


def test_words_among_amounts_are_missing_and_named_and_python_reads_them_so():
    assert "'-', 'unknown'" in learn(as_csv(["-", "unknown", *AMOUNTS])).stderr
    model, before = ContinualClassifier.load("m"), learned()
    assert model.predict_proba_one({"x": "Unknown"}) == model.predict_proba_one({})
    assert before == of([None, None, *AMOUNTS])


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("%-m/%-d/%Y 0:00", "x"), ("%d.%m.%Y", "x"), ("%a, %d %b %y", "x"), ("%Y%m%d", "shipDate")],
)
def test_dates_that_leave_no_doubt_are_read(pattern, name):
    assert of(DAYS.strftime(pattern), name=name) == of(DAYS, name=name)


def test_a_spreadsheets_days_are_dates_only_in_a_column_of_dates():
    serials = (DAYS - pd.Timestamp("1899-12-30")).days
    assert of(serials)[0].columns == {"x": "number"}
    assert of(serials, name="due date") == of(DAYS, name="due date")
    of(DAYS)
    assert table(predict(as_csv(serials))) == table(predict(as_csv(DAYS)))


@pytest.mark.parametrize("spacer", "-.")
def test_each_reading_of_a_doubtful_date_is_offered_and_then_remembered(spacer):
    cells = [f"{a:02}{spacer}03{spacer}04" for a in range(1, 13)]
    result = learn(as_csv(cells))
    assert "01 March 2004" in result.stderr
    *orders, codes = advice(result)
    assert of(cells, *codes)[0].columns == {"x": "category"}
    assert len(orders) == 3
    for flags in orders:
        dates = [dt.datetime.strptime(cell, flags[1]) for cell in cells]
        assert of(dates) == of(cells, *flags)
        assert table(predict(as_csv(cells))) == table(predict(as_csv(dates)))


def test_a_pattern_reads_any_other_form():
    assert of(DAYS.strftime("day %j of %Y"), "--date-format", "day %j of %Y") == of(DAYS)


def test_a_target_may_have_thousands_marks():
    y = [1421, 845, 2003, 12]
    assert of(range(4), y=[f"{each:,}" for each in y]) == of(range(4), "--regression", y=y)


@pytest.mark.parametrize("separator", ",;")
def test_whole_amounts_with_points_are_in_doubt(separator):
    cells = ["1.421", "845", "2.003"]
    result = learn(as_csv(cells, separator=separator))
    assert "may be 1.421 (--decimal .) or 1421 (--decimal ,)" in result.stderr
    point, comma, _ = advice(result)
    assert of(cells, *point) == of([1.421, 845.0, 2.003]) == of([*cells[:2], "2.0030"])
    assert of([1421, 845, 2003]) == of(cells, *comma)
    assert table(predict("x\n1.421\n")) == table(predict("x\n1421\n"))
    assert learn(as_csv(["3.500", "12"])).exit_code == 0
    assert ContinualClassifier.load("m")._engine.pending.joined().x[-2:, 0].tolist() == [3500, 12]


def test_a_column_that_has_shown_no_mark_is_still_open_to_that_doubt():
    of([845, 12])
    assert ["--decimal", ","] in advice(predict("x\n1.421\n845\n"))
    of([8.5, 12])
    assert table(predict("x\n1.421\n845\n")) == table(predict("x\n1.4210\n845\n"))


def test_a_file_in_another_style_casts_doubt_on_all_its_columns():
    learn("x,z,y\n1.5,2.5,a\n3.5,1000.5,b\n")
    _, comma = advice(predict("x;z\n1,5;1.000\n"))
    assert table(predict(None, *comma)) == table(predict("x,z\n1.5,1000\n"))
    assert "'x' is read with a decimal comma" in predict("x;z\n1,5;7\n").stderr


@pytest.mark.parametrize(
    ("usual", "odd", "flags"),
    [
        ("1,007", "1,25", ["--decimal", "."]),
        ("03/04/2025", "03/13/2025", ["--date-format", "%d/%m/%Y"]),
    ],
)
def test_one_cell_does_not_overturn_a_flag_or_the_stored_style(usual, odd, flags):
    text = as_csv([usual] * 9 + [odd])
    assert f"row 10: column 'x' has {odd!r}" in learn(text, *flags).stderr
    of([usual, usual.replace("0", "1", 1)], *flags)
    assert f"row 10: column 'x' has {odd!r}" in predict(text).stderr


def test_nor_does_one_among_many_decide_a_new_column_or_another():
    assert "may be 1007" in learn(as_csv(["1,007"] * 99 + ["1,25"])).stderr
    assert "may be 1.137" in learn('x,z,y\n1.137,"1,4",a\n').stderr
    assert "comma" not in learn("x,z,y\n1.137,192.168.100.100,a\n").stdout


def test_a_day_that_equals_its_month_is_no_doubt():
    assert of(["05/05/2025 0:00", "05/05/2025 1:00"]) == of(["2025-05-05", "2025-05-05 01:00"])


def test_a_pattern_leaves_amounts_alone_and_must_fit_something():
    assert "no column fits" in learn(as_csv([202511, 199912]), "--date-format", "%Y%m%d").stderr


def test_a_percentage_needs_its_sign():
    of(["7%", "12%"])
    assert table(predict("x\n0.07\n")) == table(predict("x\n7 %\n"))
    assert "holds numbers in %" in predict("x\n7\n").stderr


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (["2025-03-01", "2025-03-02"], "09:30"),
        (["5 days", "1 day"], "5 days 00:00:00"),
        ([1, 2.5], "10²"),
    ],
)
def test_a_value_of_another_sort_is_refused(usual, odd):
    of(usual)
    assert f"has {odd!r}, but that column holds" in predict(as_csv([odd])).stderr


def test_a_column_of_clock_times_takes_them():
    of(["9:30", "9:30 pm"])
    assert table(predict("x\n21:30\n")) == table(predict("x\n9:30 PM\n"))


def test_a_json_number_is_not_read_with_a_decimal_comma():
    of(["2,5", "1.000,5"])
    assert "both JSON numbers" in predict('{"x": 1.125}\n{"x": "2,5"}\n', name="new.jsonl").stderr


def test_no_advice_would_blank_a_number_in_every_column():
    of(["7%", "12%"])
    assert advice(predict("x\n7\n")) == []


def test_a_missing_number_is_missing_however_it_is_written():
    assert of(["-999.00", "1,072.50"], "--missing", "-999") == of([None, 1072.5])


@pytest.mark.parametrize(
    ("first", "later", "flags", "kind"),
    [
        ("-", AMOUNTS, [], "number"),
        ("123", ["A1", "77"], [], "category"),
        (None, [1, 2], ["--categorical", "x"], "category"),
    ],
)
def test_a_column_of_one_value_is_left_open(first, later, flags, kind):
    learn(pd.DataFrame({"x": [first] * 2, "z": [1, 2], "y": "a"}).to_csv())
    assert learn(pd.DataFrame({"x": later, "z": 1, "y": "a"}).to_csv(), *flags).exit_code == 0
    assert learned()[0].columns["x"] == kind


def test_a_category_may_become_text_but_not_the_reverse():
    of(["card lost", "pin reset"])
    assert "text" in learn(as_csv(["card gone"]), "--text", "x").stdout
    assert "started without" in learn(as_csv(["pin gone"]), "--categorical", "x").stderr


def test_a_categorical_column_of_parquet_is_one_as_in_a_frame():
    pd.DataFrame({"x": pd.Categorical(["1", "2"]), "y": "a"}).to_parquet("in.parquet")
    assert "categories" in learn(None, name="in.parquet").stdout


def test_a_last_label_that_was_cut_short_is_refused():
    result = learn(as_csv(range(30), y=["no", "yes"] * 15)[:-2])
    assert "'ye', may be 'yes'" in result.stderr
    assert learn(None, *advice(result)[0]).exit_code == 0


@pytest.mark.parametrize("cell", ["2.0.1", "#DIV/0!", "about 5", "5%", "inf"])
def test_a_stray_cell_is_named_and_the_advice_works(cell):
    cells = [*AMOUNTS, cell]
    of(AMOUNTS)
    result = predict(as_csv(cells))
    assert (f"row 301: column 'x' has {cell!r}" in result.stderr, result.stdout) == (True, "")
    (missing,) = advice(result)
    assert table(predict(as_csv(cells), *missing)) == table(predict(as_csv([*AMOUNTS, None])))


def test_all_bad_columns_are_named_at_once_and_either_advice_works():
    text = pd.DataFrame({"x": [*AMOUNTS, "2.0.1"], "z": ["1.5 2", *AMOUNTS], "y": "a"}).to_csv()
    flags = advice(learn(text))
    assert len(flags) == 4
    for some, kind in ((flags[::2], "number"), (flags[1::2], "category")):
        assert learn(text, *some[0], *some[1]).exit_code == 0
        assert learned(Path("m").rename("old"))[0].columns == {"x": kind, "z": kind}


def test_a_target_of_na_may_be_a_class():
    text = as_csv(range(8), y=["NA", "EU"] * 4)
    label, missing = advice(learn(text))
    for flags, classes in ((label, ["NA", "EU"]), (missing, ["EU"])):
        Path("m").unlink(missing_ok=True)
        assert (learn(text, *flags).exit_code, learn(text, "--again").exit_code) == (0, 0)
        assert ContinualClassifier.load("m").classes_.tolist() == classes


def test_labels_that_differ_in_case_can_be_kept_apart():
    assert "--label CO" in learn(as_csv(range(4), y=["Co", "CO"] * 2)).stderr
    of(range(4), "--label", "CO", y=["Co", "CO"] * 2)
    assert ContinualClassifier.load("m").classes_.tolist() == ["Co", "CO"]


def test_counts_that_outgrow_a_classifier_are_refused():
    of(range(14), y=range(14))
    result = learn(as_csv(range(80), y=range(80)))
    assert "looks like a quantity" in result.stderr
    assert learn(None, *advice(result)[0]).exit_code == 0
    assert len(ContinualClassifier.load("m").classes_) == 80


def test_a_row_of_totals_is_refused():
    assert "is the sum" in learn(as_csv([*range(30), None], y=[*range(30), 435])).stderr


def test_a_tsv_need_not_quote():
    cells = ['"Good morning" she said', '"big', 'a 5" nail', "plain"]
    quoted = of(cells, separator="\t")
    Path("m").unlink()
    learn("x\ty\n" + "".join(f"{cell}\t{'ab'[i % 2]}\n" for i, cell in enumerate(cells)))
    assert learned() == quoted


def test_stray_quotes_are_refused_and_real_cells_of_several_lines_are_not():
    result = learn('x,y\n"big,a\n' + "small,b\n" * 300 + '5",a\nround,b\n')
    assert "lines 2 to 303: a stray quote" in result.stderr
    result = learn(as_csv(["Dear Ann,\nthanks, and bye\nBo", "1 Main St, Oslo\nNorway"]))
    assert (result.exit_code, result.stderr) == (0, "")


@pytest.mark.parametrize("name", ["in.csv.zst", "in.csv.gz", "in.jsonl.gz", "in.parquet"])
def test_a_file_that_was_cut_short_is_refused(name):
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(20_000), "y": "a"})
    text = frame.to_json(orient="records", lines=True) if "json" in name else frame.to_csv()
    with pa.output_stream(name) as stream:
        stream.write(frame.to_parquet() if "parquet" in name else text.encode())
    Path(name).write_bytes((content := Path(name).read_bytes())[: len(content) * 9 // 10])
    result = learn(None, name=name)
    assert (result.exit_code, "cannot be read" in result.stderr) == (1, True)
    assert not Path("m").exists()


def test_a_list_in_json_is_refused_and_the_advice_works():
    result = learn('{"x": 1, "tags": [1], "y": "a"}\n{"x": "2", "y": "b"}\n', name="in.jsonl")
    assert learn(None, *advice(result)[0], name="in.jsonl").exit_code == 0
    assert learned() == of([1, 2])


def test_a_console_that_lacks_a_letter_is_no_error(monkeypatch):
    Path("in.csv").write_text("łódź,y\n1,a\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "cp1252"))
    app(["learn", "in.csv", "--target", "y", "--model", "m"], standalone_mode=False)
    sys.stdout.flush()
    assert b"Saved m" in shown.getvalue()


def test_kept_columns_keep_their_types():
    of([1, 2])
    kept = {
        "day": [dt.date(2025, 3, 1)],
        "price": [decimal.Decimal("1.10")],
        "id": pa.array([2**64 - 1], pa.uint64()),
        "at": pa.array([0], pa.timestamp("ms", "Asia/Tokyo")),
    }
    pq.write_table(pa.table(kept | {"x": [1]}), "new.parquet")
    predict(None, "--keep", ",".join(kept), "--out", "out.parquet", name="new.parquet")
    assert pq.read_table("out.parquet").select([*kept]) == pa.table(kept)
    (row,) = table(predict(None, "--keep", "day,price,id", name="new.parquet"))
    assert [*row.values()][:3] == ["2025-03-01", "1.10", str(2**64 - 1)]


def test_a_model_of_arrays_reads_numbered_columns():
    (model := ContinualRegressor(seed=0)).learn_many(np.eye(2), [1.0, 5.0])
    model.flush()
    model.save("m")
    assert float(table(predict("1,0\n2,3\n"))[0]["prediction"]) == model.predict_one({0: 3, 1: 2})
