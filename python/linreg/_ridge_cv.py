"""Ridge, with the penalty chosen by cross-validation."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import check_cv

from . import _core
from ._arrays import Floats, to_mask, to_weights
from ._base import LinearModel
from ._estimators import K_FOLD_R_SQUARED, LEAVE_ONE_OUT, Ridge, fit_own_penalties
from ._folds import Splits, as_folds, as_runs, list_splits
from ._libraries import to_host
from ._parameters import checker
from ._penalty_search import PenaltySearch, is_at_edge
from ._routing import routing_is_on
from ._sparse import is_sparse
from ._transactions import all_or_nothing

_NO_SPARSE_SVD = (
    "The 'svd' mode is not supported for sparse X by scikit-learn, which will make it an error. "
    "linreg chooses its own decomposition, so leave gcv_mode out"
)


class _Predicted(RegressorMixin, BaseEstimator):
    """For a scorer: a regressor whose X is its predictions."""

    def predict(self, predictions: Any) -> Any:
        return predictions


class RidgeCV(PenaltySearch, LinearModel):
    """Without `cv`, exact leave-one-out. With it, the mean R^2 over the splits, as in scikit-learn.

    Splits that test each row once take one pass over X in all. Other splits, or any with a `scoring`, take a fit for
    each split and penalty. `gcv_mode` has no effect. `scores_` has the score of each penalty; higher is better.
    `cv_results_` has each row's weighted squared error when it is left out, or with `scoring` its prediction.
    """

    _flattens_one_target = True
    _check_parameters = checker("fit_intercept", "gcv_mode", "store_cv_results", "alpha_per_target")

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        device: str = "auto",
        tolerance: float = 0.0,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.device = device
        self.tolerance = tolerance

    def _one_penalty(self) -> Ridge:
        return Ridge(fit_intercept=self.fit_intercept, device=self.device, statistics=False, tolerance=self.tolerance)

    @all_or_nothing
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, mask: Any = None, **params: Any
    ) -> "RidgeCV":
        """`groups` needs a `cv` that uses them, such as `GroupKFold`. `params` are for metadata routing."""
        self._check_parameters()
        for_splitter = self._for_splitter(sample_weight, groups, params)
        x, y = self._first_data(X, y, sample_weight, mask, for_splitter.get("groups"), "groups")
        weights, mask = to_weights(sample_weight, x.shape[0]), to_mask(mask, x.shape[0])
        alphas = self._begin(for_splitter)
        if x.shape[0] < 2:
            raise ValueError(f"RidgeCV needs two rows; it has {x.shape[0]} sample(s)")
        if self.cv is None:
            self._leave_one_out(x, y, weights, mask, alphas, params)
        else:
            splitter = check_cv(self.cv)
            runs = 0 if for_splitter else as_runs(splitter, x.shape[0])
            splits = functools.cache(lambda: list_splits(splitter, X, to_host(y), for_splitter))
            self._split(x, y, weights, mask, alphas, runs, splits, {**params, **for_splitter})
        self.at_edge_ = is_at_edge(self.alpha_, alphas)
        return self

    def _leave_one_out(self, x: Any, y: Any, weights: Any, mask: Any, alphas: Floats, metadata: dict[str, Any]) -> None:
        if self.gcv_mode == "svd" and is_sparse(x):
            warnings.warn(_NO_SPARSE_SVD, FutureWarning, stacklevel=4)
        # Under routing, a scorer may decline the weights.
        by_squares = self.scoring is None or (self.scoring == "neg_mean_squared_error" and not routing_is_on())
        if self.store_cv_results or not by_squares:
            truth = to_host(y).astype(np.float64)
            self._choose(alphas, self._score_left_out(x, y, weights, mask, alphas, metadata, truth))
            return self._fit_chosen(x, y, weights, mask)
        options = {"penalties": alphas, "validation": LEAVE_ONE_OUT, "per_target": bool(self.alpha_per_target)}
        result = _core.fit_ridge(self._problem(x, y, weights, mask), options)
        self._keep(result, y)
        scores = -result["scores"].reshape(len(alphas), -1)
        if weights is not None and self.scoring is None:  # scikit-learn then divides by the number of rows.
            scores *= to_host(weights)[... if mask is None else to_host(mask)].mean()
        self.scores_ = self._pooled(scores)
        self.alpha_ = result["chosen"] if self.scores_.ndim == 2 else float(result["chosen"][0])
        self.best_score_ = self.scores_.max(axis=0)

    def _apply(self, scorer: Callable[..., Any], predictions: Floats, truth: Any) -> Any:
        if self.alpha_per_target and truth.ndim == 2:
            return [scorer(_Predicted(), *columns) for columns in zip(predictions.T, truth.T)]
        return scorer(_Predicted(), predictions.reshape(truth.shape), truth)

    def _fit_chosen(self, x: Any, y: Any, weights: Any, mask: Any) -> None:
        if np.ndim(self.alpha_) == 0:
            return self._keep(_core.fit(self._problem(x, y, weights, mask, self.alpha_)), y)
        self._keep(fit_own_penalties(self._problem(x, y, weights, mask), self.alpha_), y)

    def _split(
        self,
        x: Any,
        y: Any,
        weights: Any,
        mask: Any,
        alphas: Floats,
        runs: int,
        splits: Callable[[], Splits],
        metadata: dict[str, Any],
    ) -> None:
        """`runs` is the number of folds if they are runs of rows, and else 0. `splits` lists them on demand."""
        folds = None if runs or self.scoring is not None else as_folds(splits(), x.shape[0])
        if self.scoring is not None or (not runs and folds is None):
            self._choose(alphas, self._score_by_fits(x, y, weights, mask, alphas, splits(), metadata))
            return self._fit_chosen(x, y, weights, mask)
        options = {"penalties": alphas, "validation": K_FOLD_R_SQUARED, "folds": runs, "fold_labels": folds}
        result = _core.fit_ridge(self._problem(x, y, weights, mask), options)
        self.scores_ = 1 - result["scores"].reshape(len(alphas), -1).mean(axis=1)
        self.alpha_ = float(result["chosen"][0])
        self.best_score_ = float(self.scores_[alphas == self.alpha_][0])
        self._keep(result, y)
