"""Raw tables: numbers of any scale, categories, dates and gaps, with nothing in front."""

import datetime as dt
import enum
import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from helpers import accuracy, blobs, dicts, fingerprint, small, snapshot
from river import stream
from sklearn.datasets import load_digits

from streamvcl import ContinualClassifier

DIGITS, LABELS = load_digits(return_X_y=True)
START = dt.datetime(2024, 1, 1)


def fitted(X, y, **arguments):
    model = ContinualClassifier(**{"seed": 0} | arguments)
    model.learn_many(X, y)
    return model


def held_out(X, y, **arguments):
    """The accuracy on the last quarter."""
    cut = len(y) * 3 // 4
    return accuracy(fitted(X[:cut], y[:cut], **arguments), X[cut:], y[cut:])


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 0.001,
        lambda X: X * 1e6,
        lambda X: X + 1e12,
        lambda X: X * np.logspace(-4, 6, 64),
    ],
    ids=["tiny", "huge", "offset", "mixed"],
)
def test_digits_are_learned_in_any_units(change):
    assert held_out(change(DIGITS), LABELS) > max(held_out(DIGITS / 16, LABELS) - 0.03, 0.85)


@pytest.mark.learns
@pytest.mark.parametrize("change", [lambda x: x * 1e-9, lambda x: x + 1e12, lambda x: 30**x])
def test_a_column_is_learned_in_any_units(change):
    X = np.random.default_rng(0).normal(size=(1600, 3))
    y = np.abs(X[:, 0] + 0.5) < 0.7
    X[:, 0] = change(X[:, 0])
    assert held_out(X, y) > 0.93


def test_pixels_get_one_input_each():
    model = fitted(DIGITS / 16, LABELS)
    assert np.array_equal(snapshot(model).encoder.read(DIGITS.astype("f"))[0], DIGITS)


@pytest.mark.learns
@pytest.mark.parametrize(("shift", "factor"), [(4, 1), (1e5, 1), (50, 1e-3)])
def test_a_context_is_kept_in_its_own_scale(shift, factor):
    first, second, test = np.random.default_rng(0).normal(size=(3, 6000, 4))
    model = fitted(first[:2000], first[:2000, 0] > 0)
    before = snapshot(model).encoder.read(test)[0]
    model.learn_many(shift + factor * second, second[:, 1] > 0)
    assert np.array_equal(snapshot(model).encoder.read(test)[0][:, : before.shape[1]], before)
    assert accuracy(model, test, test[:, 0] > 0) > 0.93
    assert accuracy(model, shift + factor * test, test[:, 1] > 0) > 0.9


@pytest.mark.learns
def test_a_constant_column_counts_once_it_varies():
    X = np.random.default_rng(0).normal(size=(2400, 2))
    X[:600, 0] = 0
    assert held_out(X * 1e-4 + 5, X[:, 0] > 0) > 0.93


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize(
    "first",
    [dicts(DIGITS[:6] * 1e4), dicts(DIGITS[:6] * 1e-4), dicts(DIGITS[:6] * 0), [{3: 1.0}] * 6],
    ids=["huge", "tiny", "blank", "narrow"],
)
def test_untypical_first_rows_have_no_lasting_effect(first):
    clean, model = fitted(DIGITS[:1400], LABELS[:1400]), fitted(first, LABELS[:6])
    model.learn_many(dicts(DIGITS[:1400]), LABELS[:1400])
    ours, theirs = (snapshot(each).layout[0] for each in (model, clean))
    assert ours.rows == theirs.rows
    assert ours.fan_in == pytest.approx(theirs.fan_in, rel=0.5)
    rows, y = dicts(DIGITS[1400:]), LABELS[1400:]
    assert accuracy(model, rows, y) > max(accuracy(clean, rows, y) - 0.03, 0.85)


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize(("others", "least"), [(1, 0.99), (80, 0.9)])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_missing_is_information(others, least, share):
    """Among 80 columns of noise, 8 seeds give 0.95 ± 0.025 at worst."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1600, 1 + others)), rng.random(1600) < share
    X[y, 0] = np.nan
    assert np.mean([held_out(X, y, seed=seed) for seed in range(3)]) > least


@pytest.mark.learns
@pytest.mark.parametrize("value", [0.0, "red"])
def test_missing_differs_from_the_only_value(value):
    y = np.random.default_rng(0).random(400) < 0.4
    assert held_out([{"a": None if label else value} for label in y], y) == 1


@pytest.mark.learns
def test_levels_may_come_at_any_time():
    levels = np.random.default_rng(0).integers(30, size=2000) + 30 * (np.arange(2000) > 1000)
    model = fitted([{"shop": f"shop {level}"} for level in levels], levels % 2)
    assert accuracy(model, [{"shop": f"shop {i}"} for i in range(60)], np.arange(60) % 2) == 1
    assert model.predict_proba_one({"shop": "unheard of"})[0] == pytest.approx(0.5, abs=0.4)


@pytest.mark.learns
def test_codes_are_levels_if_they_are_declared():
    rng = np.random.default_rng(0)
    codes, kinds = rng.integers(100, size=2000), rng.integers(2, size=100)
    frame, y = pd.DataFrame({"zip": 98_000 + codes}), kinds[codes]
    assert held_out(frame, y, categorical=["zip"]) > 0.97
    assert held_out(frame.astype("category"), y) > 0.97
    assert fitted(frame, y).schema.columns == {"zip": "number"}
    assert fitted(frame, y, categorical=["zip"]).schema.columns == {"zip": "category"}
    assert fitted(frame, y, categorical=["zip"]).clone().categorical == ["zip"]


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_thousand_indicators_are_learned_as_sparse_inputs():
    shops = np.random.default_rng(0).integers(25, size=(4000, 40))
    frame, y = pd.DataFrame(shops).astype("category"), shops[:, 0] % 2
    model = fitted(frame[1000:], y[1000:])
    assert snapshot(model).layout[0].is_sparse
    assert accuracy(model, frame[:1000], y[:1000]) > 0.95


@pytest.mark.learns
def test_an_id_takes_few_inputs_and_bounded_room():
    X, y = blobs(40_000)
    frame, sizes = pd.DataFrame(X).assign(id=[f"row {i}" for i in range(len(y))]), []
    model = ContinualClassifier((8,), seed=0)
    for part in (slice(20_000), slice(20_000, None)):
        model.learn_many(frame[part], y[part])
        model.flush()
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.05 * sizes[0]
    assert np.sum(snapshot(model).encoder.inputs.slots == 4) == 3  # its rarity, and two bits
    assert accuracy(model, frame[:500], y[:500]) > 0.97


@pytest.mark.learns
@pytest.mark.parametrize(
    "rule",
    [lambda t: not 6 <= t.hour < 22, lambda t: t.weekday() == 2, lambda t: t.month in (12, 1, 2)],
    ids=["night", "wednesday", "winter"],
)
def test_times_become_their_cycles(rule):
    minutes = np.sort(np.random.default_rng(0).integers(4 * 366 * 1440, size=2400))
    times = [START + dt.timedelta(minutes=int(m)) for m in minutes]
    assert held_out(pd.DataFrame({"when": times}), np.array([*map(rule, times)])) > 0.93


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


def test_every_form_of_a_mixed_table_is_learned_alike(tmp_path):
    rng, count = np.random.default_rng(0), 160  # a dtype settles a type sooner
    frame = pd.DataFrame(
        {
            "amount": rng.lognormal(10, 3, count).round(2),
            "colour": rng.choice(["red", "green", "blue", None], count),
            "count": rng.integers(5, size=count),
            "when": START + pd.to_timedelta(rng.integers(10**7, size=count), "s"),
        }
    )
    frame.loc[::7, ["amount", "when"]] = None
    frame.to_csv(tmp_path / "rows.csv", index=False)
    rows, text = frame.to_dict("records"), [x for x, _ in stream.iter_csv(tmp_path / "rows.csv")]
    blanks = iter(rng.choice(["NA", " n/a", "?", "NULL", "NaN"], 4 * count).tolist())
    forms = [
        rows,
        text,
        [{k: f" {v.upper()} " if v else next(blanks) for k, v in x.items()} for x in text],
        [x | {"colour": Colour.__members__.get(str(x["colour"]).upper())} for x in rows],
        pd.DataFrame(text),
        frame.astype({"colour": "category", "count": "Int64"}),
        frame.assign(when=frame["when"].dt.tz_localize("Asia/Tokyo")),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        pa.Table.from_pandas(frame.astype({"colour": "category"})),
        pl.from_pandas(frame),
        pl.from_pandas(frame).cast({"colour": pl.Enum(["red", "green", "blue"])}),
    ]
    y = frame["count"] > 1
    expected = fitted(frame, y)
    for form in forms:
        model = fitted(form, y)
        assert fingerprint(model) == fingerprint(expected)
        assert np.array_equal(model.predict_proba(form), expected.predict_proba(frame))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (dt.date(2025, 3, 1), "2025-03-01"),
        (np.datetime64("2025-03-01T09:30"), "2025-03-01T09:30:00+02:00"),
        (dt.time(9, 30), "9:30"),
        ("\N{MINUS SIGN}5", -5),
        (dt.timedelta(minutes=2), 120),
        (uuid.UUID(int=2**100 - 1), str(uuid.UUID(int=2**100 - 1))),
        (np.str_("-1.5e3"), -1500),
    ],
)
def test_values_that_are_read_alike(one, other):
    assert fingerprint(fitted([{"a": one}], [0])) == fingerprint(fitted([{"a": other}], [0]))


def test_a_column_of_levels_takes_numbers_too():
    model = fitted([{"rooms": level} for level in ("studio", "loft", "2", 3, "3,5")], [0] * 5)
    assert model.predict_one({"rooms": 4}) == 0


@pytest.mark.learns
@pytest.mark.parametrize(
    "levels",
    [["966e1277", "Inf"], [str(10**18), str(10**18 + 1)], ["10.0.0.1", "192.168.100.200"]],
)
def test_levels_that_look_like_numbers_stay_apart(levels):
    y = np.arange(200) % 2
    assert held_out([{"id": levels[label]} for label in y], y, categorical=["id"]) == 1


@pytest.mark.learns
def test_intervals_are_levels():
    x = np.random.default_rng(0).random(300)
    assert held_out(pd.DataFrame({"band": pd.cut(x, [0, 0.5, 1])}), x > 0.5) == 1


@pytest.mark.learns
@pytest.mark.parametrize("change", [lambda z: 5 + 0.05 * z, lambda z: 0.001 * z])
def test_an_odd_column_among_many_gets_its_own_scale(change):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 80))
    y = X[:, 0] > 0
    X[:, 0] = change(X[:, 0])
    X[:1500][rng.random(1500) < 0.3, 0] = np.nan
    assert held_out(X, y) > 0.85


@pytest.mark.learns
def test_a_shared_scale_that_was_too_coarse_gets_a_finer_one():
    assert held_out(DIGITS * np.where(np.arange(len(DIGITS)) < 100, 1000, 1)[:, None], LABELS) > 0.8


@pytest.mark.learns
@pytest.mark.parametrize("learns_zeros", [False, True])
def test_one_hot_rows_may_be_learned_with_or_without_zeros_and_asked_the_other_way(learns_zeros):
    levels = np.random.default_rng(0).integers(10, size=600)
    forms = [[{level: 1} for level in levels.tolist()], dicts(np.eye(10)[levels])]
    model = fitted(forms[learns_zeros], levels % 2)
    model.flush()
    assert accuracy(model, forms[learns_zeros], levels % 2) == 1
    assert model.predict_proba(forms[0]) == pytest.approx(model.predict_proba(forms[1]), abs=1e-5)


@pytest.mark.parametrize("factor", [1e4, 1e-4])
def test_a_module_warns_of_unscaled_features(factor):
    with pytest.warns(UserWarning, match="scaling"):
        fitted(blobs(30)[0] * factor, blobs(30)[1], network=torch.nn.Linear(4, 3))


def test_a_date_in_no_standard_order_gives_a_warning():
    with pytest.warns(UserWarning, match="'03/04/2025'.*Parse"):
        fitted([{"sold": "03/04/2025"}], [0])


def test_a_module_reads_numeric_strings_and_no_words():
    module, (X, y) = torch.nn.Linear(4, 3), blobs(30)
    text = [{name: repr(value) for name, value in x.items()} for x in dicts(X)]
    model = fitted(text, y, network=module)
    assert fingerprint(model) == fingerprint(fitted(dicts(X), y, network=module))
    with pytest.raises(ValueError, match=r"'red'.*module"):
        model.learn_one({0: "red"}, 0)
    with pytest.raises(ValueError, match="categorical needs"):
        small(network=module, categorical=[0])


def test_labels_may_be_a_table_of_one_column():
    X, y = blobs(30)
    for labels in (y[:, None], y[:, None].tolist(), pd.DataFrame(y), torch.tensor(y)[:, None]):
        assert fingerprint(fitted(X, labels)) == fingerprint(fitted(X, y))


@pytest.mark.parametrize("kind", [int, float, str])
def test_a_whole_number_target_gives_one_warning(kind, recwarn):
    X, y = blobs(150)[0], [kind(7 * i) for i in range(150)]
    small(chunk_size=999, classes=y).learn_many(X, y)
    model = small(chunk_size=999)
    model.learn_many(X[:100], y[:100])
    assert not recwarn
    for x, label in zip(dicts(X), y, strict=True):
        model.learn_one(x, label)
    assert ["regressor" in str(warning.message) for warning in recwarn] == [True]


def test_a_rare_class_keeps_its_probability():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8000, 3)), rng.random(8000) < 0.04
    assert fitted(X, y).predict_proba(X[:500])[:, 1].mean() == pytest.approx(0.04, rel=0.35)


def test_a_record_batch_is_read_as_its_table():
    table = pa.table({"size": [1.5, 2.0] * 10, "city": ["Oslo", "Lima"] * 10})
    whole, batch = small(), small()
    whole.learn_many(table, [0, 1] * 10)
    batch.learn_many(table.to_batches()[0], [0, 1] * 10)
    assert fingerprint(batch) == fingerprint(whole)
    assert batch.predict_many(table.to_batches()[0]).equals(whole.predict_many(table))
