"""The same learners as scikit-learn estimators, for its pipelines, searches and scorers."""

import copy
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from streamvcl import ContinualClassifier, ContinualRegressor, PaperSolver, RecentChunks, Solver
from streamvcl.methods import Method

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):
    _MODEL: ClassVar[type]
    model_: Any

    def __init__(
        self,
        network: Sequence[int] | nn.Module | None = None,
        method: Method | str = "kron-td-vcl",
        *,
        backbone: nn.Module | None = None,
        augment: Callable[[torch.Tensor], torch.Tensor] | None = None,
        chunk_size: int | None = None,
        replay: int | RecentChunks | None = None,
        categorical: Sequence[Hashable] | None = None,
        text: Sequence[Hashable] | None = None,
        solver: Solver | PaperSolver | None = None,
        samples: int | None = None,
        detect_drift: bool = True,
        half_life: float | None = None,
        device: str | torch.device = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.network, self.method, self.backbone, self.augment = network, method, backbone, augment
        self.chunk_size, self.replay = chunk_size, replay
        self.solver, self.samples = solver, samples
        self.categorical, self.text, self.detect_drift = categorical, text, detect_drift
        self.half_life, self.device, self.random_state = half_life, device, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again, learn the rows in their order, and flush."""
        self._learn(self._new_model(), X, y, sample_weight).model_.flush()
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """The model's `importances`, in the order of the columns."""
        shares = self.model_.importances
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return np.array([shares.get(name, 0.0) for name in names])

    def _new_model(self, **more: Any) -> Any:
        arguments = {k: v for k, v in self.get_params(deep=False).items() if v is not None}
        if isinstance(seed := arguments.pop("random_state", None), np.random.RandomState):
            seed = seed.randint(2**31)
        return self._MODEL(**arguments, **more, seed=None if seed is None else int(seed))

    def _learn(self, model: Any, X: Any, y: Any, w: Any) -> Self:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        trial, is_first = copy.copy(self), not model.status.rows_seen  # a refusal changes nothing
        trial.model_ = model
        X, y = trial._checked(X, is_first), trial._targets(y)
        w = 1.0 if w is None else np.asarray(w)
        if is_first and not np.any(w):
            raise ValueError("the sample weights must not all be zero")
        model.learn_many(X, y, w)
        self.__dict__ = trial.__dict__
        return self

    def _targets(self, y: Any) -> np.ndarray:
        return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)

    def _checked(self, X: Any, is_first: bool = False) -> Any:
        """A frame is left raw, so that its columns keep their names and types."""
        if nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, reset=is_first, skip_check_array=True)
            if hasattr(self, "feature_names_in_"):
                return X
            if nw.dependencies.is_pandas_dataframe(X):  # whose columns now go by position
                return X.set_axis(range(X.shape[1]), axis=1)
        rules = {"ensure_all_finite": "allow-nan", "accept_sparse": "csr", "allow_nd": True}
        X = validate_data(self, X, reset=is_first, dtype=None, **rules)
        if hasattr(self, "feature_names_in_"):  # scikit-learn has warned that they are missing
            return [dict(zip(self.feature_names_in_, row, strict=True)) for row in X]
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """A `ContinualClassifier`, with its arguments. `random_state` is its seed.

    Attributes
    ----------
    model_
        The River estimator, which has `explain` and `predict_uncertainty`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> from streamvcl.sklearn import Classifier

    >>> X, y = load_iris(return_X_y=True)
    >>> print(cross_val_score(Classifier(random_state=0), X, y).mean() > 0.9)
    True

    """

    _MODEL = ContinualClassifier

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, with no flush. `classes` is optional, and others may still arrive."""
        model = getattr(self, "model_", None) or self._new_model(classes=classes)
        return self._learn(model, X, y, sample_weight)

    @property
    def classes_(self) -> np.ndarray:
        """The labels so far, sorted."""
        return unique_labels(self.model_.classes_.tolist())

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(self._checked(X))[:, np.argsort(self.model_.classes_)]

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _targets(self, y: Any) -> np.ndarray:
        check_classification_targets(y := super()._targets(y))
        if known := self.model_.classes_.tolist():
            unique_labels(known, y)  # which refuses strings beside numbers
        return y


class Regressor(RegressorMixin, _Estimator):
    """A `ContinualRegressor`, with its arguments. `random_state` is its seed.

    Attributes
    ----------
    model_
        The River estimator, which has `explain` and `predict_interval`.

    """

    _MODEL = ContinualRegressor

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, with no flush."""
        return self._learn(getattr(self, "model_", None) or self._new_model(), X, y, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(self.model_.predict_many(self._checked(X)))
