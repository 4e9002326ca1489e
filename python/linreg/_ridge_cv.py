"""Ridge, with the penalty chosen by cross-validation."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GridSearchCV, KFold, check_cv

from . import _core
from ._arrays import Floats, to_host
from ._base import LinearModel
from ._estimators import Ridge

_MOST_FOLDS = 100


def _as_runs(splitter: Any, n: int) -> int:
    """The number of folds, if they are runs of rows; else 0. Listing such splits takes longer than the search."""
    plain = type(splitter) is KFold and not splitter.shuffle and splitter.n_splits <= min(_MOST_FOLDS, n // 2)
    return int(splitter.n_splits) if plain else 0


def _as_folds(splits: list[Any], n: int) -> NDArray[np.int64] | None:
    """Each row's fold, if every row is tested once, against all the other folds."""
    folds = np.full(n, -1, np.int64)
    for fold, (train, test) in enumerate(splits):
        train, test = np.asarray(train), np.asarray(test)
        if train.dtype.kind == "b" or len(test) < 2 or len(train) + len(test) != n or np.any(folds[test] >= 0):
            return None
        seen = np.zeros(n, bool)
        seen[train] = seen[test] = True
        if not seen.all():
            return None
        folds[test] = fold
    return folds if folds.min() >= 0 and len(splits) <= _MOST_FOLDS else None


class RidgeCV(LinearModel):
    """Without `cv`, exact leave-one-out. With it, the mean R^2 over the splits, as in scikit-learn.

    Splits that test each row once take one or two passes over X in all. Other splits, and any `scoring`, take a fit for
    each split and penalty. `gcv_mode` has no effect. `scores_` has the score of each penalty; higher is better.
    """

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
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "RidgeCV":
        """`groups` goes to the splitter."""
        x, y = self._data(X, y)
        alphas = np.array(self.alphas, np.float64).ravel()
        if self.store_cv_results:
            raise ValueError("linreg does not support store_cv_results=True; `scores_` has each penalty's score")
        if alphas.size == 0 or x.shape[0] < 2:
            raise ValueError(f"RidgeCV needs a penalty and two rows; it has {alphas.size} and {x.shape[0]} sample(s)")
        if self.cv is None:
            self._leave_one_out(x, y, sample_weight, alphas)
        else:
            self._split(x, y, sample_weight, alphas, groups)
        self.at_edge_ = bool(np.ptp(alphas) > 0 and np.isin(self.alpha_, [alphas.min(), alphas.max()]).any())
        return self

    def _leave_one_out(self, x: Any, y: Any, weights: Any, alphas: Floats) -> None:
        if self.scoring not in (None, "neg_mean_squared_error"):
            raise ValueError("leave-one-out scores by the squared error; give `cv` for another scoring")
        result = _core.fit_ridge(self._problem(x, y, weights), alphas, 0, None, bool(self.alpha_per_target))
        self._keep(result, y)
        # scikit-learn divides the weighted sum by the number of rows.
        scores = -result["scores"].reshape(len(alphas), -1) * (1 if weights is None else to_host(weights).mean())
        each = self.alpha_per_target and scores.shape[1] > 1
        self.scores_ = scores if each else scores.mean(axis=1)
        self.alpha_ = result["chosen"] if each else float(result["chosen"][0])
        self.best_score_ = self.scores_.max(axis=0)

    def _split(self, x: Any, y: Any, weights: Any, alphas: Floats, groups: Any) -> None:
        if self.alpha_per_target:
            raise ValueError("cv!=None and alpha_per_target=True are incompatible")
        n, splitter = x.shape[0], check_cv(self.cv)

        @functools.cache
        def splits() -> list[Any]:
            return list(splitter.split(np.empty((n, 0)), to_host(y), groups))

        result = None
        if self.scoring is None:
            runs = _as_runs(splitter, n) if groups is None else 0  # KFold must get to warn that it ignores groups.
            folds = None if runs else _as_folds(splits(), n)
            if runs or folds is not None:
                result = _core.fit_ridge(self._problem(x, y, weights), alphas, runs, folds, False)
        if result is not None and np.all(result["fold_variances"] > 0):
            variances = result["fold_variances"].reshape(-1, 1, len(result["intercepts"]))
            self.scores_ = 1 - np.mean(
                result["fold_scores"].reshape(len(variances), len(alphas), -1) / variances, (0, 2)
            )
        else:
            ridge = Ridge(fit_intercept=self.fit_intercept, device=self.device, statistics=False)
            search = GridSearchCV(
                ridge, {"alpha": alphas}, cv=splits(), scoring=self.scoring, refit=False, error_score="raise"
            )
            search.fit(x, y, **({} if weights is None else {"sample_weight": weights}))
            self.scores_ = search.cv_results_["mean_test_score"]
        best = int(np.argmax(self.scores_))
        self.alpha_, self.best_score_ = float(alphas[best]), float(self.scores_[best])
        if result is None or result["chosen"][0] != self.alpha_:
            passes = 0 if result is None else result["passes"]
            result = _core.fit(self._problem(x, y, weights, self.alpha_))
            result["passes"] += passes
        self._keep(result, y)
