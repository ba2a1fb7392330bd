"""`ThompsonSampling`."""

import pickle

import numpy as np
import pytest
from helpers import ESTIMATORS, dicts, fingerprint, small, trained
from river import bandit, preprocessing

from streamvcl import ContinualClassifier, ContinualRegressor, RecentChunks, ThompsonSampling
from streamvcl._stream.chunks import Pending
from streamvcl._stream.neural_linear import NeuralLinear

either = pytest.mark.parametrize("estimator", ESTIMATORS)


def play(policy, rounds, arms="ab", best=lambda x: "ab"[x["u"] > 0], seed=0, paid=lambda r: r):
    """Whether each pull was the best."""
    rng, hits = np.random.default_rng(seed), []
    for _ in range(rounds):
        x = {"u": rng.normal(), "v": rng.normal(), "city": str(rng.choice(["Oslo", "Lima"]))}
        hits.append((arm := policy.pull(list(arms), context=x)) == best(x))
        policy.update(arm, x, paid(hits[-1]))
    return hits


@either
def test_it_learns_what_no_line_separates(estimator):
    policy = ThompsonSampling(estimator(seed=0))
    hits = play(policy, 1500, best=lambda x: "ab"[(x["u"] > 0) == (x["v"] > 0)])
    assert np.mean(hits[-400:]) > 0.93


@either
def test_each_reward_counts_before_the_network_has_it(estimator):
    policy = ThompsonSampling(small(estimator, chunk_size=10_000))
    play(policy, 30, "abcd", lambda x: "a")
    policy.model.flush()
    updates = policy.model.status.updates
    assert np.mean(play(policy, 400, "abcd", lambda x: "ac"[x["u"] > 0])[-100:]) > 0.85
    assert policy.model.status.updates == updates


def test_a_new_arm_is_tried_and_wins_where_it_is_best():
    policy = ThompsonSampling(ContinualClassifier(seed=0))
    play(policy, 500)
    hits = play(policy, 500, "abc", lambda x: "c" if x["city"] == "Oslo" else "ab"[x["u"] > 0], 1)
    assert np.mean(hits[-200:]) > 0.85
    assert policy.pull(["b"], context={}) == "b"


def test_it_explores_where_greed_would_settle():
    found = 0
    for seed in range(10):
        policy = ThompsonSampling(small(seed=seed, chunk_size=200, replay=1000))
        rng, rates = np.random.default_rng(seed), [0.4, 0.4, 0.4, 0.4, 0.7]
        for _ in range(300):
            policy.update(arm := policy.pull(range(5)), None, rng.random() < rates[arm])
        found += policy._counts[4] > 120
    assert found >= 9


def test_the_rewards_unit_and_offset_do_not_matter():
    for paid in (lambda r: 1e9 + 3 * r, lambda r: -1e-6 * (2 - r)):
        hits = play(ThompsonSampling(ContinualRegressor(seed=0)), 300, paid=paid)
        assert np.mean(hits[-150:]) > 0.85


@pytest.mark.learns
def test_the_network_stands_in_for_the_rows_that_are_not_kept():
    rng, model = np.random.default_rng(0), ContinualRegressor(replay=100, seed=0)
    X, arms = rng.normal(size=(4000, 4)), rng.integers(2, size=4000)
    model.learn_many(X, rng.normal(arms * X[:, 0]), task=arms)
    policy, new = ThompsonSampling(model), X[:300]
    pulled = [policy.pull([0, 1], context=x) for x in dicts(new)]
    greedy = model.predict_many(new, task=1) > model.predict_many(new, task=0)
    best = new[:, 0] > 0
    assert np.mean(pulled == best) > np.mean(greedy == best) - 0.05 > 0.7


def test_rows_that_are_followed_give_the_posterior_of_rows_that_are_kept():
    policy = ThompsonSampling(small(ContinualRegressor, replay=500))
    play(policy, 60)
    policy.model.flush()
    snapshot, outputs = policy.model._engine.state.snapshot, policy._outputs
    kept, asked = snapshot.held, np.array([0, 1, -1])
    fitted, followed = NeuralLinear(snapshot, *outputs), NeuralLinear(snapshot, *outputs)
    followed.weights[:], followed.moments[:] = 0, 0
    followed.covariances[:] = np.eye(len(followed.scale))
    expected = fitted.forecast(kept.x[:1], asked, Pending([]), *outputs)
    found = followed.forecast(kept.x[:1], asked, Pending([kept]), *outputs)
    assert found == pytest.approx(expected, abs=1e-4)


@either
def test_a_pickled_policy_goes_on_as_it_would_have(estimator):
    policy = ThompsonSampling(small(estimator, chunk_size=40))
    play(policy, 95)
    twin = pickle.loads(pickle.dumps(policy))
    assert play(twin, 100, seed=1) == play(policy, 100, seed=1)
    assert fingerprint(twin.model) == fingerprint(policy.model)
    assert play(policy.clone(), 50) == play(ThompsonSampling(small(estimator, chunk_size=40)), 50)
    assert b"_estimators" not in pickle.dumps(policy)


def test_river_replays_a_log_and_a_log_can_be_learned_first():
    rng = np.random.default_rng(0)
    contexts, arms = [{"u": u} for u in rng.normal(size=600)], rng.integers(2, size=600).tolist()
    rewards = [(x["u"] > 0) == arm for x, arm in zip(contexts, arms, strict=True)]
    log = zip([[0, 1]] * 600, contexts, arms, rewards, strict=True)
    total, used = bandit.evaluate_offline(ThompsonSampling(ContinualClassifier(seed=0)), log)
    assert total.get() / used > 0.85

    model = ContinualClassifier(seed=0)
    model.learn_many(contexts, rewards, task=arms)
    assert [ThompsonSampling(model).pull([0, 1], {"u": u}) for u in (-1, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("arm", "context", "reward"),
    [("a", {}, 0.5), ("a", {}, None), ("a", {}, "yes"), (None, {}, 1), ("a", {"u": [1]}, 1)],
)
def test_a_bad_update_changes_nothing(arm, context, reward):
    play(policy := ThompsonSampling(small()), 20)
    before = fingerprint(policy.model), repr(policy)
    with pytest.raises(ValueError, match=r"reward|arm|'u'"):
        policy.update(arm, context, reward)
    assert (fingerprint(policy.model), repr(policy)) == before


def test_a_model_that_does_not_suit_is_refused():
    for changes in ({"method": "analytic"}, {"replay": 0}, {"replay": RecentChunks()}):
        with pytest.raises(ValueError, match="reservoir"):
            ThompsonSampling(small(**changes))
    with pytest.raises(ValueError, match="task=arms"):
        ThompsonSampling(trained(20))
    with pytest.raises(TypeError, match="raw contexts"):
        ThompsonSampling(preprocessing.StandardScaler() | small())


def test_it_follows_a_relabelled_model():
    policy = ThompsonSampling(model := small())
    play(policy, 200, best=lambda x: "a")
    assert policy.pull("ab", context={"u": 0}) == "a"
    model.relabel({0: 1, 1: 0})
    assert policy.pull("ab", context={"u": 0}) == "b"
    policy.update("a", {"u": 0}, 5)
    model.relabel({5: 0})
    assert policy.pull("ab", context={"u": 0}) == "b"
    model.relabel({1: "click"})
    with pytest.raises(ValueError, match="must be numbers, but one is 'click'"):
        ThompsonSampling(model)


@pytest.mark.learns
@either
def test_the_column_by_which_arms_were_chosen_is_still_their_reason(estimator):
    rng, model = np.random.default_rng(0), estimator(seed=0)
    is_phone, ages = rng.random(2000) < 0.5, rng.normal(size=2000)
    arms = np.where(is_phone ^ (rng.random(2000) < 0.02), "video", "article")
    clicks = rng.random(2000) < np.where(is_phone == (arms == "video"), 0.7, 0.1)
    model.learn_many(np.c_[is_phone, ages], 1 * clicks, task=arms)
    assert model.importances[0] > 0.7
