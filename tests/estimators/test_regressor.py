"""Numbers as targets: what is learned of them, and what is refused."""

import pickle
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from helpers import (
    METHODS,
    answers,
    dicts,
    fingerprint,
    is_slow,
    rmse,
    small,
    snapshot,
    waves,
    zeroed,
)
from torch import nn

from streamvcl import ContinualRegressor, PaperSolver, Solver
from streamvcl._variational import update

X, Y = waves(600)
TEST, TRUTH = waves(200, seed=1, noise=0)


def quick(**changes):
    """With less effort than by default."""
    solver = Solver(epochs=16, min_steps=30, batch_size=128)
    if is_slow(changes.get("method", "kron-td-vcl")):
        solver = PaperSolver(max_epochs=40, learning_rate=0.01)
    arguments = {"network": (32,), "solver": solver, "chunk_size": 100}
    return ContinualRegressor(**arguments | {"seed": 0, "device": "cpu"} | changes)


def learned(rows=X, y=Y, **changes):
    model = quick(**changes)
    model.learn_many(rows, y)
    return model


@pytest.mark.learns
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(method):
    """A constant's error is 0.92. Over 8 seeds, UCL has 0.42 ± 0.05, and TD-UCL 0.48 ± 0.09."""
    seeds, most = (3, 0.6 if method == "td-ucl" else 0.46) if is_slow(method) else (1, 0.44)
    assert np.mean([rmse(learned(method=method, seed=s), TEST, TRUTH) for s in range(seeds)]) < most


@pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-20), (0, 1e30), (1.7e9, 1)])
def test_the_targets_units_do_not_matter(method, offset, scale):
    plain, moved = (learned(y=y, method=method, short_term=True) for y in (Y, offset + scale * Y))
    # An update magnifies rounding errors, up to a fraction of its own.
    assert np.abs((answers(moved, TEST) - offset) / scale - answers(plain, TEST)).mean() < 0.05


@pytest.mark.learns
@pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])
def test_an_offset_that_leaves_one_sign_costs_no_accuracy(method):
    """It changes the link, and so the network."""
    plain, moved = (learned(y=y, method=method) for y in (Y, 1e30 * (Y - 3)))
    assert rmse(moved, TEST, 1e30 * (TRUTH - 3)) < 1.2e30 * rmse(plain, TEST, TRUTH) < 0.4e30


@pytest.mark.learns
@pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])
@pytest.mark.parametrize(("place", "outlier"), [(0, 1e30), (300, -1e9), (300, 20)])
def test_one_outlier_spoils_neither_forecasts_nor_intervals(method, place, outlier):
    y = Y.copy()
    y[place] = outlier
    clean, model = learned(method=method), learned(y=y, method=method)
    assert rmse(model, TEST, TRUTH) < min(1.3 * rmse(clean, TEST, TRUTH), 0.3)
    widths = [np.mean(np.diff(each.predict_interval(TEST), axis=0)) for each in (clean, model)]
    assert widths[1] < 1.3 * widths[0]


def test_a_far_target_pulls_no_harder_than_one_at_the_bound():
    likelihood = snapshot(learned()).likelihood
    rows = SimpleNamespace(output=np.zeros(4, int), numbers=np.array([0.3, 5, 20, 1e30]))
    pulls = -likelihood.gradient(torch.zeros(4, 1), torch.from_numpy(likelihood.targets(rows)))
    assert 0 < pulls[0] < pulls[1] == pulls[2] == pulls[3]


@pytest.mark.parametrize("short_term", [False, True])
def test_rare_large_targets_count_towards_the_mean(short_term):
    rows, _ = waves(4000)
    claims = 1000.0 * (np.random.default_rng(1).random(4000) < 0.015)
    model = learned(rows, claims, chunk_size=None, short_term=short_term)
    assert np.mean([*map(model.predict_one, dicts(TEST))]) == pytest.approx(15, rel=0.6)


@pytest.mark.learns
def test_a_rare_level_with_a_large_target_is_not_taken_for_outliers():
    is_big = np.random.default_rng(1).random(3000) < 0.01
    rows = pd.DataFrame({"kind": np.where(is_big, "big", "small")})
    model = learned(rows, 5000 * is_big + waves(3000)[1], chunk_size=None)
    assert model.predict_many([{"kind": "big"}, {"kind": "small"}]) == pytest.approx(
        [5000, 0], abs=250
    )


@pytest.mark.learns
def test_large_targets_in_short_runs_are_not_taken_for_outliers():
    is_big = np.arange(3000) % 300 >= 298
    rows = pd.DataFrame({"kind": np.where(is_big, "big", "small")})
    model = learned(rows, 40 * is_big + waves(3000)[1], chunk_size=None)
    assert model.predict_one({"kind": "big"}) == pytest.approx(40, rel=0.2)


@pytest.mark.learns
def test_absurd_targets_stay_outliers_when_they_recur():
    assert rmse(learned(y=np.where(np.arange(600) % 70, Y, 1e12)), TEST, TRUTH) < 0.3


@pytest.mark.learns
def test_the_noise_is_learned():
    heads = [snapshot(learned(*waves(1500, noise=sd))).likelihood.heads[0] for sd in (0.2, 1)]
    assert [head.dispersion.noise for head in heads] == pytest.approx([0.2, 1], rel=0.4)


@pytest.mark.learns
@pytest.mark.parametrize("method", ["kron-td-vcl", "td-vcl"])
@pytest.mark.usefixtures("as_given")  # a new input would add its prior's uncertainty
def test_a_growing_scale_changes_no_forecast_and_no_uncertainty(method, monkeypatch):
    def deviation(held):
        sampled = held.ensemble(held.encoder.read(TEST)[0])
        return sampled.std(0).mean() * held.likelihood.heads[0].link.scale

    model = learned(method=method, network=(), detect_drift=False, replay=0)
    model.flush()
    before, forecasts = snapshot(model), model.predict_many(TEST)
    monkeypatch.setattr(
        "streamvcl._variational.learner.update", lambda o, *_, **__: o.anchor.window[0]
    )
    model.learn_many(X[:40], Y[:40] + 12)
    model.flush()
    assert (
        snapshot(model).likelihood.heads[0].link.scale > 4 * before.likelihood.heads[0].link.scale
    )
    assert model.predict_many(TEST) == pytest.approx(forecasts, abs=1e-4)
    assert deviation(snapshot(model)) == pytest.approx(deviation(before), rel=0.5)
    assert rmse(model, TEST, TRUTH) < 0.5


@pytest.mark.exhaustive
@pytest.mark.learns
def test_the_first_of_five_regions_is_kept():
    def first_errors(**changes):
        model, errors = ContinualRegressor(seed=0, device="cpu", **changes), []
        for region in range(5):
            rows, y = waves(600, seed=region)
            model.learn_many(np.add(rows, [0, 0, 4 * region]), (-1) ** region * y + 10 * region)
            errors.append(rmse(model, *waves(200, seed=9)))
        return errors

    kept, plain = first_errors(), first_errors(method="online-mle", solver=Solver(epochs=8))
    assert kept[-1] < min(2 * kept[0], plain[-1] / 3)


@pytest.mark.learns
def test_the_level_of_pending_rows_seldom_reaches_a_remote_region():
    model = quick(chunk_size=None)
    for region, (level, count) in enumerate([(0, 800), (10, 800), (13, 40)]):
        rows, y = waves(count, seed=region)
        model.learn_many(np.add(rows, [0, 0, 4 * min(region, 1)]), y + level)
    assert np.mean(np.abs(model.predict_many(TEST) - TRUTH) < 0.4) > 0.8


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_changed_concept_is_pooled_and_returns():
    """One seed in 15 learns the change slowly, since a false alarm had started its background
    model before it. Three in four have the first concept back after 150 rows."""
    changed = returned = 0
    for seed in range(5):
        model, errors = quick(chunk_size=None, detect_drift=True, seed=seed), []
        for part, (sign, count) in enumerate([(1, 1200), (-1, 1200), (1, 150)]):
            rows, y = waves(count, part + 2)
            model.learn_many(rows, 50 * (sign < 0) + sign * y)
            errors.append(rmse(model, TEST, 50 * (sign < 0) + sign * TRUTH))
        assert errors[0] < 0.25
        assert len(model._engine.state.drift.pool) == 1
        changed, returned = changed + (errors[1] < 0.25), returned + (errors[2] < 0.25)
    assert changed >= 4
    assert returned >= 2


@pytest.mark.learns
@pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])
def test_each_task_has_its_own_head_and_units(method):
    model = quick(method=method)
    model.learn_many(np.repeat(X, 2, 0), np.c_[Y, 1e6 - 1e3 * Y].ravel(), task=["a", "b"] * 600)
    assert rmse(model, TEST, TRUTH, task="a") < 0.3
    assert rmse(model, TEST, 1e6 - 1e3 * TRUTH, task="b") < 300
    lower, upper = model.predict_interval(TEST[:3], task=["a", "never seen", "b"])
    assert np.isfinite(upper - lower).tolist() == [True, False, True]


class Squeezed(nn.Sequential):
    def forward(self, x):
        return super().forward(x).squeeze()


@pytest.mark.learns
@pytest.mark.parametrize("kind", [nn.Sequential, Squeezed])
def test_a_module_learns_raw_targets(kind):
    torch.manual_seed(0)
    model = learned(y=500 + 20 * Y, network=kind(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 1)))
    assert rmse(model, TEST, 500 + 20 * TRUTH) < 20 * 0.35
    assert model.predict_one(dicts(TEST)[0]) == pytest.approx(model.predict_many(TEST)[0])


def test_a_module_with_too_few_outputs_for_the_tasks_is_refused():
    model = quick(network=zeroed(nn.Linear(3, 1)))
    with pytest.raises(ValueError, match="limit is 1"):
        model.learn_many(X[:2], Y[:2], task=["a", "b"])


@pytest.mark.learns
@pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])
def test_a_backbone_reads_images(method):
    def images(rows):
        return torch.tensor(rows, dtype=torch.float32)[:, :, None, None].expand(-1, 3, 4, 4)

    model = learned(images(X), method=method, backbone=nn.AdaptiveAvgPool2d(1))
    assert rmse(model, images(TEST), TRUTH) < 0.3


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        *[(each, "missing") for each in (None, np.nan, pd.NA, "", "NA")],
        *[(each, "finite number") for each in (np.inf, -np.inf, 1e300, 10**400, "inf", "a", "3,5")],
        ([1.0, 2.0], "one hashable value"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_target_is_refused_and_nothing_is_lost(target, cause):
    model = small(ContinualRegressor)
    model.learn_many(X[:25], Y[:25])
    before = fingerprint(model)
    with pytest.raises((TypeError, ValueError), match=cause):
        model.learn_one({"new": 1.0}, target)
    with pytest.raises((TypeError, ValueError), match=cause):
        model.learn_many(pd.DataFrame({"new": range(30)}), [*Y[:29], target])
    assert fingerprint(model) == before


def test_every_form_of_a_number_is_learned_alike():
    counts, prints = np.arange(40) % 7, []
    forms = [counts, counts.astype("f"), torch.tensor(counts), counts[:, None], pl.Series(counts)]
    forms += [pd.Series(counts, dtype="Int64"), [f" {c}" for c in counts]]
    for y in [*forms, [Decimal(int(c)) for c in counts]]:
        model = small(ContinualRegressor)
        model.learn_many(X[:40], y)
        prints.append(fingerprint(model))
    assert all(each == prints[0] for each in prints)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_backend_that_came_in_goes_out(frame):
    rows, model = frame({"a": X[:30, 0]}), small(ContinualRegressor)
    model.learn_many(rows, Y[:30])
    for column in (model.predict_many(rows), *model.predict_interval(rows)):
        assert type(column) is type(rows["a"])
    assert all(len(each) == 0 for each in answers(model, rows[:0]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["kron-td-vcl", "online-mle", "vcl-coreset", "analytic"])
@pytest.mark.parametrize(
    ("rows", "y"),
    [
        (X * 0, Y),
        (X, Y * 0),
        (X, Y * 0 + 7),
        (X, Y * (np.arange(600) > 400)),
        (X, np.exp(Y + np.arange(600) / 8)),
        (X, np.exp(Y - np.arange(600) / 8)),
        (X * 1e30, np.sign(Y) * 3e38),
    ],
    ids=["no-signal", "zeros", "constant", "wakes", "explodes", "vanishes", "largest"],
)
@pytest.mark.parametrize("delay", [0, 3])
def test_degenerate_streams_stay_finite(method, rows, y, delay):
    model = small(ContinualRegressor, method=method, chunk_size=60, short_term=True, delay=delay)
    for part in np.split(np.arange(600), 6):
        model.learn_many(rows[part], y[part])
        assert np.isfinite(answers(model, rows[part])).all()
        assert np.isfinite(model.predict_interval(dicts(rows[part])[0])).all()
    if not np.ptp(y):
        assert answers(model, rows) == pytest.approx(y[0], abs=1e-9)


def test_it_answers_before_its_first_chunk_ends_and_that_changes_nothing():
    model = ContinualRegressor(chunk_size=10_000, seed=0)
    assert (model.predict_one({}), model.predict_interval({})) == (0, (-np.inf, np.inf))
    assert model.predict_one({}, with_dist=True).sigma > 1e100
    assert np.ravel(model.predict_uncertainty({})).tolist() == [np.inf, 0, np.inf]
    model.learn_many(X[:20], 1000 + Y[:20])
    before = pickle.dumps(model)
    assert rmse(model, TEST, 1000 + TRUTH) < 1.5
    assert pickle.dumps(model) == before
    assert np.array_equal(answers(pickle.loads(before), TEST), answers(model, TEST))


@pytest.mark.parametrize("y", [[0], [10, 500], [10, 500, -300]])
def test_the_first_rows_give_wide_intervals(y):
    model = ContinualRegressor(seed=0)
    model.learn_many(X[: len(y)], y)
    assert np.diff(model.predict_interval({0: 0.5})) > max(np.std(y), 1)


def test_the_state_does_not_grow():
    model, sizes = small(ContinualRegressor, chunk_size=100), []
    for seed in range(2):
        model.learn_many(*waves(6000, seed))
        model.flush()
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.05 * sizes[0]


def test_an_update_that_needs_very_short_steps_drops_no_row(monkeypatch):
    """As after a few codes of 9999, which leave a posterior with precisions of 1e10."""
    descend = update.Fit.descend
    monkeypatch.setattr(
        update.Fit, "descend", lambda fit, rate: descend(fit, rate) + 1e3 * (rate > 1e-5)
    )
    assert learned(X[:200], Y[:200]).status.failed_updates == 0
