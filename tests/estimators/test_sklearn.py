"""`streamvcl.sklearn`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import fingerprint
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamvcl import ContinualClassifier
from streamvcl.sklearn import Classifier, Regressor

STOCHASTIC = "a heavy row and its copies fall into different chunks and batches"
NOT_APPLICABLE = {
    f"check_sample_weight_equivalence_on_{kind}_data": STOCHASTIC for kind in ("dense", "sparse")
}


def orders(rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=rows), "city": rng.choice(["Oslo", "Lima"], rows)})
    X["at"], X.loc[::7, "size"] = pd.Timestamp("2024-01-01"), None
    return X, pd.Series(np.where(X.city == "Oslo", "yes", "no"))


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [Classifier(), Regressor()], expected_failed_checks=lambda _: NOT_APPLICABLE
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.learns
def test_a_search_runs_on_a_raw_frame():
    X, y = orders()
    search = GridSearchCV(
        Classifier(random_state=0), {"network": [(), (8,)]}, scoring="roc_auc", cv=2
    )
    assert search.fit(X, y).best_score_ > 0.99
    assert search.best_estimator_.feature_importances_.argmax() == 1
    assert search.predict(pl.from_pandas(X)).tolist() == y.tolist()
    assert Regressor(random_state=0).fit(X, 1.0 * (y == "yes")).score(X, y == "yes") > 0.9


def test_it_is_the_river_estimator_with_sorted_classes():
    (X, y), ours, river = orders(), Classifier(random_state=0), ContinualClassifier(seed=0)
    y[1] = "yes"
    river.learn_many(X, y, np.arange(300) % 3)
    for part in (slice(100), slice(100, None)):
        ours.partial_fit(X[part], y[part], sample_weight=(np.arange(300) % 3)[part])
    assert fingerprint(ours.model_) == fingerprint(river)
    assert (ours.classes_.tolist(), river.classes_.tolist()) == (["no", "yes"], ["yes", "no"])
    assert np.array_equal(ours.predict_proba(X), river.predict_proba(X)[:, ::-1])
    status = ours.fit(X[:50], y[:50]).model_.status
    assert (status.rows_seen, status.rows_pending) == (50, 0)


def test_a_frame_without_names_keeps_its_types():
    X, y = orders(100)
    X = X.assign(city=(X.city == "Oslo").astype(int).astype("category")).set_axis(range(3), axis=1)
    model = Classifier(random_state=0).fit(X, y)
    assert model.model_.schema.columns == {0: "number", 1: "category", 2: "time"}


def test_a_refused_call_changes_nothing():
    X, y = orders()
    model = Classifier(random_state=0).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="string and number"):
        model.partial_fit(X[:2], [1, 2])
    with pytest.raises(ValueError, match="5"):
        model.fit(X[["size", "city"]], y[:5])
    assert np.array_equal(model.predict_proba(X), before)
    assert model.partial_fit(X[:1], y[:1], sample_weight=[0]) is model
