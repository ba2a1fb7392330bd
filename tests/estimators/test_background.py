"""Learning on another thread. A test holds an update still where it matters, and times nothing."""

import copy
import pickle
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ESTIMATORS, answers, blobs, dicts, fingerprint, small, trained
from river import compose, evaluate, linear_model, metrics, preprocessing

import streamvcl
from streamvcl import Background, ContinualClassifier, ContinualRegressor
from streamvcl._estimators import worker
from streamvcl._stream import predictor
from streamvcl._variational import learner

X, Y = blobs(200)
ROWS = [*zip(dicts(X), Y.tolist(), strict=True)]
PATIENCE = 60  # seconds, after which a test has deadlocked


@contextmanager
def held(monkeypatch, owner, name):
    """Calls of this function wait until the block ends. The event says that one has begun."""
    begun, released, function = threading.Event(), threading.Event(), getattr(owner, name)

    def waiting(*arguments, **keywords):
        begun.set()
        assert released.wait(PATIENCE)
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, waiting)
    try:
        yield begun
    finally:
        released.set()


@contextmanager
def predicting(ask):
    done = threading.Event()

    def keep_asking():
        while not done.wait(0.002):
            ask()

    with ThreadPoolExecutor(3) as pool:
        threads = [pool.submit(keep_asking) for _ in range(3)]
        try:
            yield
        finally:
            done.set()
    for thread in threads:
        thread.result()


def with_dropout():
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.3)
    return torch.nn.Sequential(*layers, torch.nn.Linear(8, 3))


KINDS = {
    "default": lambda: ContinualClassifier(seed=0),
    "regressor": lambda: small(ContinualRegressor),
    "analytic": lambda: small(method="analytic"),
    "module": lambda: small(network=with_dropout(), samples=2, augment=lambda x: x + torch.rand(4)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_model_is_the_one_that_learned_inline(kind):
    inline, model, state = KINDS[kind](), KINDS[kind](), random.getstate()
    inline.learn_many(X, Y)
    with Background(model) as served, predicting(lambda: served.predict_uncertainty(ROWS[0][0])):
        served.learn_many(X[:50], Y[:50])
        for x, y in ROWS[50:]:
            served.learn_one(x, y)
        assert fingerprint(copy.deepcopy(served).model) == fingerprint(inline)
        assert np.array_equal(answers(served, X[:5]), answers(inline, X[:5]))
        served.flush()
        inline.flush()
        assert fingerprint(model) == fingerprint(inline)
        assert np.array_equal(answers(served, X[:5]), answers(inline, X[:5]))
    assert random.getstate() == state


def test_two_modules_learn_at_once():
    inline, *models = (KINDS["module"]() for _ in range(3))
    inline.learn_many(X, Y)
    with Background(models[0]) as first, Background(models[1]) as second:
        first.learn_many(X, Y)
        second.learn_many(X, Y)
    assert fingerprint(models[0]) == fingerprint(models[1]) == fingerprint(inline)


def test_calls_go_on_during_an_update_and_leaving_learns_the_queue(monkeypatch):
    model, waiting, x = trained(short_term=True), trained(short_term=True), ROWS[0][0]
    before, waiting._engine._next_stop = model.status, 1000  # so only the adapter reads its rows
    waiting.learn_many(X[:20], Y[:20])
    with Background(model) as served, held(monkeypatch, learner, "update") as begun:
        served.learn_many(X[:20], Y[:20])
        assert begun.wait(PATIENCE)
        odds = set()
        for _ in range(9):
            for each in (served, waiting):
                each.learn_one(x, "new")
            assert served.predict_proba_one(x) == waiting.predict_proba_one(x)
            odds.add(served.predict_proba_one(x)["new"])
        assert len(odds) > 1
        assert served.status.updates == before.updates
        assert served.status.rows_pending == before.rows_pending + 29
    assert model.status.updates > before.updates
    assert (model.status.rows_seen, model.status.rows_pending < 15) == (134, True)
    model.learn_many(X, Y)  # inline again
    assert model.status.rows_pending < 15


def test_learning_waits_for_no_prediction_and_does_not_change_it(monkeypatch):
    with Background(trained()) as served, ThreadPoolExecutor(1) as pool:
        with held(monkeypatch, predictor.CachedPredictor, "predict") as begun:
            answer = pool.submit(served.predict_proba_one, ROWS[0][0])
            assert begun.wait(PATIENCE)
            served.learn_one(ROWS[0][0], "new")
        assert answer.result() == trained().predict_proba_one(ROWS[0][0])
        assert "new" in served.predict_proba_one(ROWS[0][0])


def test_a_full_queue_holds_the_caller_back_and_drops_nothing(monkeypatch):
    monkeypatch.setattr(worker, "ROOM", 32)
    model, inline = trained(), trained()
    inline.learn_many(X, Y)
    with Background(model) as served, ThreadPoolExecutor(1) as pool:
        with held(monkeypatch, learner, "update") as begun:
            served.learn_many(X[:20], Y[:20])
            assert begun.wait(PATIENCE)
            for row in ROWS[20:52]:
                assert not served.is_full
                served.learn_one(*row)
            assert served.is_full
            rest = pool.submit(lambda: [served.learn_one(*row) for row in ROWS[52:]])
            with pytest.raises(TimeoutError):
                rest.result(0.2)
            assert served.status.rows_seen == 105 + 52
            assert served.predict_one(ROWS[0][0]) == Y[0]
        rest.result()
    assert fingerprint(model) == fingerprint(inline)


def test_a_prediction_gives_way_unless_its_thread_brings_the_rows_and_none_waits(monkeypatch):
    yields = []
    monkeypatch.setattr(worker.time, "sleep", yields.append)
    with Background(trained()) as served, ThreadPoolExecutor(1) as pool:
        served.predict_one(ROWS[0][0])
        assert not yields
        with held(monkeypatch, learner, "update"):
            served.learn_many(X[:20], Y[:20])
            served.predict_one(ROWS[0][0])
        pool.submit(served.learn_one, *ROWS[0]).result()
        served.flush()
        served.predict_one(ROWS[0][0])
    assert yields == [0, 0]


def test_many_threads_learn_growing_rows_while_others_predict():
    def teach(thread):
        for i, (x, y) in enumerate(ROWS[:80]):
            served.learn_one(x | {f"late {i // 9}": 1.0}, (thread, y, i // 30))

    def ask():
        assert sum(served.predict_proba_one(ROWS[0][0]).values()) == pytest.approx(1)
        assert len(served.predict_many(dicts(X[:3]))) == 3

    with Background(trained(chunk_size=40)) as served, predicting(ask):
        with ThreadPoolExecutor(3) as pool:
            [*pool.map(teach, range(3))]
        served.flush()
        assert (served.status.rows_seen, served.status.rows_pending) == (345, 0)


def test_a_bad_row_is_refused_in_the_caller():
    model = trained()
    with Background(model) as served, pytest.raises(ValueError, match="holds numbers"):
        served.learn_one({0: "many"}, 1)
    assert fingerprint(model) == fingerprint(trained())


@pytest.mark.parametrize("call", ["learn_one", "flush", "save", "__exit__"])
def test_a_failure_reaches_the_caller_once_and_loses_no_row(call, monkeypatch, tmp_path):
    served = Background(trained())
    with monkeypatch.context() as patch:
        patch.setattr(learner, "update", lambda *_, **__: 1 / 0)
        served.learn_many(*blobs(600))
        with served._worker._changed:
            assert served._worker._changed.wait_for(lambda: not served._worker._is_busy, PATIENCE)
    assert served.predict_one(ROWS[0][0]) == Y[0]
    with pytest.raises(ZeroDivisionError):
        getattr(served, call)(*{"learn_one": ROWS[0], "save": [tmp_path / "m"]}.get(call, []))
    served.flush()
    status = served.status
    assert (status.rows_seen, status.rows_pending, status.failed_updates) == (705, 0, 1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_pipeline_is_served_and_pickled(estimator, tmp_path):
    inline, model = (preprocessing.StandardScaler() | small(estimator) for _ in range(2))
    frame, x = pd.DataFrame(X), ROWS[0][0]
    with Background(model) as served, predicting(lambda: served.predict_one(x)):
        for each in (inline, served):
            each.learn_many(frame[:50], pd.Series(Y[:50]))
            for row in ROWS[50:]:
                each.learn_one(*row, w=2.0)
            streamvcl.flush(each)
        twin = pickle.loads(pickle.dumps(served))
        assert fingerprint(twin.model[-1]) == fingerprint(inline[-1])
        assert streamvcl.predict_many(served, frame).equals(inline.predict_many(frame))
        assert streamvcl.predict_uncertainty(served, x) == streamvcl.predict_uncertainty(inline, x)
        with pytest.raises(TypeError, match="pickle this"):
            served.save(tmp_path / "model")


def test_a_busy_thread_lets_a_waiting_one_into_the_pipeline():
    order, has_begun = [], threading.Event()

    def step(x):
        order.append(x[0])
        if len(order) == 1:
            has_begun.set()
            deadline = time.monotonic() + PATIENCE
            while not served._worker._turnstile.locked():  # until the other thread waits
                assert time.monotonic() < deadline
                time.sleep(0.001)
            served.predict_one({0: 3})  # a step may call back meanwhile
        return x

    served = Background(compose.FuncTransformer(step) | trained())
    with served, ThreadPoolExecutor(1) as pool:
        busy = pool.submit(lambda: [served.predict_one({0: 1}) for _ in range(2)])
        assert has_begun.wait(PATIENCE)
        served.predict_one({0: 2})
        busy.result()
    assert order == [1, 3, 2, 1]


def test_a_pickle_waits_for_the_backbones_pass(monkeypatch):
    """Or it would hold the hook that checks ids."""
    ids = np.arange(100).reshape(50, 2) % 5
    model = small(backbone=torch.nn.EmbeddingBag(5, 4))
    model.learn_many(ids, ids[:, 0] % 2)
    with Background(model) as served, ThreadPoolExecutor(2) as pool:
        with held(monkeypatch, torch.nn.EmbeddingBag, "forward") as begun:
            pool.submit(served.predict_many, ids[:3])
            assert begun.wait(PATIENCE)
            wait([pickled := pool.submit(pickle.dumps, served)], 0.5)
        assert b"_check_ids" not in pickled.result()


def test_a_save_has_every_row_and_is_no_flush(tmp_path):
    with Background(small()) as served:
        served.learn_many(*blobs(105))
        served.save(tmp_path / "model")
    assert fingerprint(ContinualClassifier.load(tmp_path / "model")) == fingerprint(trained())


def test_river_takes_it_for_what_it_wraps():
    with Background(small(solver=None)) as served:
        assert metrics.LogLoss().works_with(served)
        assert not metrics.MAE().works_with(served)
        assert evaluate.progressive_val_score(ROWS, served, metrics.LogLoss()).get() >= 0
        assert streamvcl.evaluate(served, [(X, Y)]).accuracy > 0.9
        assert served.clone().status.rows_seen == 0
        assert served.clone(include_attributes=True).status.rows_seen == 400
    with Background(preprocessing.StandardScaler() | small(ContinualRegressor)) as served:
        assert metrics.MAE().works_with(served)
        assert streamvcl.evaluate(served, [(X, Y)]).rows == [200]


def test_what_cannot_be_served_is_refused():
    with pytest.raises(TypeError, match="not LogisticRegression"):
        Background(linear_model.LogisticRegression())


def test_two_wrappers_of_one_model_share_its_queue():
    Background(model := small()).learn_many(*(each[:50] for each in blobs(105)))
    with Background(model) as served:
        served.learn_many(*(each[50:] for each in blobs(105)))
    assert fingerprint(model) == fingerprint(trained())


def test_a_flush_after_the_context_keeps_predictions_out(monkeypatch):
    with Background(trained()) as served:
        pass
    with ThreadPoolExecutor(2) as pool, held(monkeypatch, learner, "update") as begun:
        pool.submit(served.flush)
        assert begun.wait(PATIENCE)
        with pytest.raises(TimeoutError):
            pool.submit(served.predict_one, ROWS[0][0]).result(0.2)


def test_a_call_on_its_own_thread_raises_rather_than_wait_for_itself(tmp_path):
    served = Background(trained())
    served._worker.engine.learner = replace(
        served._worker.learner, augment=lambda *_: served.save(tmp_path / "model")
    )
    served.learn_many(X, Y)
    with pytest.raises(RuntimeError, match="on its own thread"):
        served.flush()
