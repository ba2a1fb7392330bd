"""A stream's first values decide a column's type together."""

import itertools
import pickle
import warnings
from contextlib import nullcontext, suppress

import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, fingerprint, hasty, small
from hypothesis import given
from hypothesis import strategies as st

from streamvcl import ContinualClassifier, merge

pytestmark = pytest.mark.filterwarnings("ignore:feature 'x' is")
AMOUNTS = np.random.default_rng(0).lognormal(5, 1, 900).round(2)


def row_by_row(cells, y=None, **arguments):
    model = ContinualClassifier(seed=0, **arguments)
    for cell, label in zip(cells, itertools.cycle("ab") if y is None else y, strict=False):
        model.predict_one({"x": cell})
        model.learn_one({"x": cell}, label)
    return model


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["10234", "A17", "B22"], "category"),
        ([10234, 10235, "A17"], "category"),
        ([2, 3, "studio"], "category"),
        (["03/04/2025", "25/04/2025", "2025-01-01"], "time"),
        (["01/01/2025", "02/01/2025", "13/01/2025"], "time"),
        (["true", False, 1], "number"),
    ],
)
def test_the_order_of_the_first_values_does_not_matter(cells, kind):
    kinds = {row_by_row(order).schema.columns["x"] for order in itertools.permutations(cells)}
    assert kinds == {kind}


@pytest.mark.learns
@pytest.mark.parametrize("start", [0, 50])
def test_words_among_the_first_amounts_are_missing(start):
    cells = [*AMOUNTS[:start], "-", "unknown", *AMOUNTS[start + 2 : 600], "unknown"]
    with (
        pytest.warns(UserWarning, match="'unknown', which counts as missing")
        if start
        else nullcontext()
    ):
        model = row_by_row(cells, AMOUNTS > 150)
    assert model.schema.columns == {"x": "number"}
    assert accuracy(model, [{"x": each} for each in AMOUNTS[600:]], AMOUNTS[600:] > 150) > 0.95
    with pytest.raises(ValueError, match="'other', but that column holds numbers"):
        model.learn_one({"x": "other"}, True)


@pytest.mark.learns
def test_codes_are_learned_though_a_number_came_first():
    model = row_by_row(["10234", "10235", "A17", "B22"] * 40, "abab" * 40)
    assert model.predict_many([{"x": x} for x in (10234, "10235", "a17", "B22")]).tolist() == [
        *"abab"
    ]


@pytest.mark.learns
@pytest.mark.parametrize("levels", [["3.1", "3.10"], ["007", "7"], [10**18, 10**18 + 1], [True, 1]])
def test_declared_levels_that_spell_one_number_are_two(levels):
    model = row_by_row(levels * 40, categorical=["X"])
    assert model.schema.columns == {"x": "category"}
    assert model.predict_many([{"x": str(level)} for level in levels]).tolist() == ["a", "b"]


@pytest.mark.learns
def test_a_birth_date_is_placed_in_time():
    days = np.random.default_rng(0).integers(65 * 365, size=2000)
    frame = pd.DataFrame({"born": pd.Timestamp("1940-01-01") + pd.to_timedelta(days, "D")})
    y, model = frame["born"].to_numpy() < np.datetime64("1980"), ContinualClassifier(seed=0)
    model.learn_many(frame[:1500], y[:1500])
    assert accuracy(model, frame[1500:], y[1500:]) > 0.97


CELLS = [
    None,
    7,
    12,
    "845",
    1.5,
    "3,5",
    "1,421",
    "-",
    "A17",
    "B22",
    "true",
    "03/04/2025",
    "25/04/2025",
    "01/01/2025",
]
POOLS = st.lists(st.sampled_from([*CELLS, "amount", "amount", "text"]), min_size=1, max_size=5)


@given(pools=st.lists(POOLS, min_size=2, max_size=2), seed=st.integers(0, 999))
def test_any_delivery_gives_the_same_model_while_types_change(pools, seed):
    def drawn(pool):
        cell = pool[rng.integers(len(pool))]
        text = " ".join(rng.choice([*"abcdefgh"], 7))
        return {"amount": float(rng.integers(999)), "text": text}.get(cell, cell)

    rng, rows, late = np.random.default_rng(seed), [], 30 * (seed % 5)
    one_by_one, batched = (hasty("kron-td-vcl", chunk_size=50) for _ in "ab")
    with warnings.catch_warnings(action="ignore"):
        for i in range(150):
            x = {"x": drawn(pools[0])} | ({"z": drawn(pools[1])} if i >= late else {})
            with suppress(ValueError):
                one_by_one.learn_one(x, len(rows) % 3)
                rows.append(x)
        for part in np.split(np.arange(len(rows)), np.sort(rng.integers(len(rows), size=seed % 4))):
            some = [rows[i] for i in part]
            batched.learn_many(pd.DataFrame(some, dtype=object) if seed % 2 else some, part % 3)
            batched = pickle.loads(pickle.dumps(batched))
    assert fingerprint(batched) == fingerprint(one_by_one)


def test_shards_merge_whichever_type_their_column_began_as():
    first, second = ["A17", "B22", "10234"], ["10234", "A17", "B22"]
    models = [row_by_row(cells, method="analytic", network=(32,)) for cells in (first, second)]
    rows = [{"x": cell} for cell in first]
    assert merge(models).predict_proba(rows) == pytest.approx(
        merge(models[::-1]).predict_proba(rows)
    )


FRAME = pd.DataFrame({"a": AMOUNTS[:120], "city": ["Oslo", "Lima"] * 60, "b": [1, None] * 60})


@pytest.fixture(scope="module")
def model():
    (model := small()).learn_many(FRAME, FRAME["a"] > 150)
    return model


def test_a_name_in_another_case_is_the_same_column(model):
    renamed, twins = (
        FRAME.rename(columns={"a": "A ", "city": "City"}),
        [model.clone({}, True) for _ in "ab"],
    )
    assert np.array_equal(model.predict_proba(renamed), model.predict_proba(FRAME))
    for twin, frame in zip(twins, (FRAME, renamed), strict=True):
        twin.learn_many(frame, FRAME["a"] > 150)
    assert fingerprint(twins[0]) == fingerprint(twins[1])


def test_a_frame_that_lacks_a_column_or_its_levels_gives_a_warning(model):
    with pytest.warns(UserWarning, match="lacks 'a'"):
        model.predict_many(FRAME.drop(columns="a"))
    with pytest.warns(UserWarning, match="'city' has only levels"):
        model.predict_many(FRAME.assign(city="OSL"))
    with warnings.catch_warnings(action="error"):
        model.predict_many(FRAME.drop(columns="b").assign(city=["Oslo", "Pune"] * 60))


def test_so_does_a_declared_column_that_never_comes():
    with pytest.warns(UserWarning, match="'zip' is named in categorical"):
        small(categorical=["zip"]).learn_many(FRAME, FRAME["a"] > 150)
