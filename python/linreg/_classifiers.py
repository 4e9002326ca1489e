"""Linear probes: a ridge fit to a target of +1 or -1 for each class."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.model_selection import check_cv
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_array, column_or_1d, compute_sample_weight
from sklearn.utils.validation import check_consistent_length

from ._arrays import Floats, to_mask, to_weights
from ._base import LinearEstimator, LinearModel
from ._closed_form import OF_SOME_FITS
from ._estimators import Ridge
from ._folds import list_splits
from ._libraries import to_host
from ._order import require_row_order
from ._parameters import checker
from ._penalty_search import PenaltySearch, is_at_edge
from ._ridge_cv import RidgeCV
from ._sparse import is_sparse
from ._transactions import all_or_nothing


def _labels_on_host(y: Any) -> Any:
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError("y has masked values: give `.data`, and leave their rows out with `mask=`")
    return y.toarray() if is_sparse(y) else to_host(y)


def _kept(mask: Any, rows: int) -> Any:
    """An index for the rows that a mask keeps."""
    return slice(None) if mask is None else to_host(to_mask(mask, rows))


class LinearClassifier(ClassifierMixin, LinearEstimator):
    class_weight: Any
    classes_: Any

    def _with_own_parameters(self, regressor: Any) -> Any:
        shared = regressor.get_params(deep=False).keys() & self.get_params(deep=False).keys()
        return regressor.set_params(**{name: getattr(self, name) for name in shared - {"scoring", "store_cv_results"}})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode(self, X: Any, y: Any, weights: Any, mask: Any) -> tuple[Any, Any, Any]:
        """Finds the classes. Gives the labels, their targets, and the weights times those of the classes."""
        self._require_supervised(y)
        require_row_order(("X", "y", "sample_weight", "mask"), X, y, weights, mask)
        labels = np.atleast_1d(_labels_on_host(y))
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = column_or_1d(labels, warn=True)
        keep = _kept(mask, len(labels))
        kept = check_array(labels[keep], ensure_2d=False, dtype=None, input_name="y")
        self._label_binarizer = LabelBinarizer(neg_label=-1).fit(kept)
        self.classes_ = self._label_binarizer.classes_
        signs = self._label_binarizer.transform(kept)
        targets = np.zeros((len(labels), signs.shape[1]), np.float32)  # It holds them exactly.
        targets[keep] = signs
        if self.class_weight:
            factors = np.zeros(len(labels))
            factors[keep] = compute_sample_weight(self.class_weight, kept)
            given = np.ones(len(labels)) if weights is None else to_host(to_weights(weights, len(labels)))
            if given.shape != factors.shape:
                raise ValueError(f"there are {len(labels)} labels, but sample_weight has the shape {given.shape}")
            weights = given * factors
        return labels, targets, weights

    def _adopt(self, regressor: LinearModel) -> None:
        """Takes over what a regressor has fitted."""
        for name in ("feature_names_in_", *OF_SOME_FITS):
            self.__dict__.pop(name, None)
        self.__dict__.update({name: value for name, value in vars(regressor).items() if name.endswith("_")})
        self._feature_columns, self._target_was_single = regressor._feature_columns, True
        if not self.fit_intercept:
            self.intercept_ = 0.0  # As in scikit-learn, for any number of classes.

    def decision_function(self, X: Any) -> Any:
        """A score for each class, or for the second of two. It lies on X's device, and is float32 if X is."""
        self._check_fitted()
        return self._predict(self._features(X, reset=False))

    def predict(self, X: Any) -> Any:
        """The class of each row, or its indicators after a multilabel fit, as a NumPy array."""
        scores = to_host(self.decision_function(X))
        return _decide(self._label_binarizer, scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None) -> float:
        """The share of rows that are classed rightly. With a `mask`, it copies the rows where that is True."""
        self._check_fitted()
        require_row_order(("X", "y", "sample_weight", "mask"), X, y, sample_weight, mask)
        x, labels = self._features(X, reset=False), _labels_on_host(y)
        weights = None if sample_weight is None else to_host(to_weights(sample_weight, x.shape[0]))
        if mask is not None:
            keep = _kept(mask, x.shape[0])
            check_consistent_length(keep, labels, weights)
            x, labels, weights = x[keep], labels[keep], None if weights is None else weights[keep]
        predictions = _decide(self._label_binarizer, to_host(self._predict(x)))
        return float(accuracy_score(labels, predictions, sample_weight=weights))


def _decide(binarizer: LabelBinarizer, scores: Any) -> Any:
    if binarizer.y_type_.startswith("multilabel"):
        return (scores > 0).astype(int)
    if scores.ndim == 2 and scores.shape[1] > 1:
        return binarizer.classes_[scores.argmax(axis=1)]
    return binarizer.classes_[np.where(scores.ravel() > 0, -1, 0)]


class RidgeClassifier(LinearClassifier):
    """`Ridge` on a target of +1 or -1 for each class, with scikit-learn's parameters.

    y has a label of any type for each row, or for several labels a row, a column of indicators for each class.
    """

    _check_parameters = checker(
        "alpha", "fit_intercept", "copy_X", "max_iter", "tol", "class_weight", "solver", "positive"
    )

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        device: str = "auto",
        rank_tolerance: float = 0.0,
        tolerance: float = 0.0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.device = device
        self.rank_tolerance = rank_tolerance
        self.tolerance = tolerance

    def _regressor(self) -> Any:
        return self._with_own_parameters(Ridge(statistics=False))

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None) -> "RidgeClassifier":
        self._check_parameters()
        _, targets, weights = self._encode(X, y, sample_weight, mask)
        self._adopt(self._regressor().fit(X, targets, weights, mask=mask))
        return self


class _Decided(ClassifierMixin, BaseEstimator):
    """For a scorer: a classifier whose X is its decision function."""

    def __init__(self, binarizer: LabelBinarizer) -> None:
        self.binarizer = binarizer
        self.classes_ = binarizer.classes_

    def decision_function(self, scores: Any) -> Any:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, scores: Any) -> Any:
        return _decide(self.binarizer, scores)


class RidgeClassifierCV(PenaltySearch, LinearClassifier):
    """`RidgeClassifier`, with the best of `alphas`.

    Without `cv`, that is by exact leave-one-out, and by default by its squared error. With `cv`, it takes a fit for
    each split and penalty, and the default score is the accuracy. `scores_` and `cv_results_` are as in `RidgeCV`.
    """

    _check_parameters = checker("fit_intercept", "class_weight", "store_cv_results")

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        class_weight: Any = None,
        store_cv_results: bool = False,
        device: str = "auto",
        tolerance: float = 0.0,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.store_cv_results = store_cv_results
        self.device = device
        self.tolerance = tolerance

    def _regressor(self) -> Any:
        return self._with_own_parameters(RidgeCV())

    def _one_penalty(self) -> Any:
        return self._with_own_parameters(RidgeClassifier()).set_params(class_weight=None)

    @all_or_nothing
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, mask: Any = None, **params: Any
    ) -> "RidgeClassifierCV":
        """`groups` needs a `cv` that uses them, such as `GroupKFold`. `params` are for metadata routing."""
        self._check_parameters()
        for_splitter = self._for_splitter(sample_weight, groups, params)
        require_row_order(("X", "groups"), X, for_splitter.get("groups"))
        labels, targets, weights = self._encode(X, y, sample_weight, mask)
        alphas = self._begin(for_splitter)
        if self.cv is None and self.scoring is None and not self.store_cv_results:
            self._adopt(self._regressor().fit(X, targets, weights, mask=mask))
            return self

        x = self._features(X, reset=True)
        weights, mask = to_weights(weights, len(labels)), to_mask(mask, len(labels))
        if self.cv is None:
            scores = self._score_left_out(x, targets, weights, mask, alphas, params, labels)
        else:
            splits = list_splits(check_cv(self.cv, labels, classifier=True), X, labels, for_splitter)
            scores = self._score_by_fits(x, labels, weights, mask, alphas, splits, {**params, **for_splitter})
        self._choose(alphas, scores)
        ridge = self._with_own_parameters(Ridge(self.alpha_, statistics=False))
        self._adopt(ridge.fit(X, targets, weights, mask=mask))
        self.at_edge_ = is_at_edge(self.alpha_, alphas)
        return self

    def _apply(self, scorer: Callable[..., Any], predictions: Floats, truth: Any) -> Any:
        return scorer(_Decided(self._label_binarizer), predictions, truth)
