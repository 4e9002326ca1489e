"""Ridge, with the penalty chosen by cross-validation."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object, process_routing

from . import _core
from ._arrays import Floats, to_mask, to_weights
from ._base import LinearEstimator, LinearModel
from ._estimators import K_FOLD_R_SQUARED, LEAVE_ONE_OUT, Ridge
from ._folds import USE_GROUP_SPLITTER, Splits, as_folds, as_runs, kept_rows_of, list_splits
from ._libraries import to_host
from ._transactions import all_or_nothing


def _routing_is_on() -> bool:
    return bool(get_config()["enable_metadata_routing"])


class PenaltySearch(LinearEstimator):
    """The splits, scorers and metadata of a search for `alpha`."""

    cv: Any
    scoring: Any
    tolerance = 0.0  # For estimators that were pickled before it existed.

    # Under scikit-learn's metadata routing it is the splitter that asks for the groups.
    __metadata_request__fit = {"groups": False}

    def get_metadata_routing(self) -> Any:
        """As in scikit-learn: the estimator takes `sample_weight`, and the splitter and scorer what they request."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if self.cv is not None and self.scoring is not None:
            router.add(scorer=self._scorer(), method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router

    def _scorer(self) -> Any:
        """Without `scoring`, the estimator's own score, with the weights of the fit."""
        return check_scoring(self._ridge(), self.scoring)

    def _one_penalty(self) -> Any:
        """The estimator whose `alpha` is searched for."""
        raise NotImplementedError

    def _ridge(self) -> Any:
        ridge = self._one_penalty()
        if _routing_is_on():
            ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        return ridge

    def _route(self, weights: Any, groups: Any, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The metadata for the splitter, and that for a grid search besides the weights."""
        for_splitter = {} if groups is None else {"groups": groups}
        if not _routing_is_on():
            if params:
                raise TypeError(
                    f"{type(self).__name__}.fit takes {sorted(params)} only with enable_metadata_routing=True"
                )
            return for_splitter, {}
        given = {**params, **for_splitter}
        for_scorer = get_routing_for_object(self._scorer()).consumes("score", given)
        if weights is not None and get_routing_for_object(self.cv).consumes("split", ["sample_weight"]):
            params = {**params, "sample_weight": weights}
        routed = process_routing(self, "fit", **params)  # The splitter gets the groups whether it asks or not.
        return {**for_splitter, **routed["splitter"]["split"]}, {name: given[name] for name in for_scorer}

    def _score_by_fits(
        self, x: Any, y: Any, weights: Any, mask: Any, alphas: Floats, splits: Splits, for_scorer: dict[str, Any]
    ) -> Any:
        """The mean score of each penalty, from a fit for each split."""
        cv = splits if mask is None else kept_rows_of(splits, to_host(mask))
        search = GridSearchCV(
            self._ridge(), {"alpha": alphas}, cv=cv, scoring=self.scoring, refit=False, error_score="raise"
        )
        search.fit(x, y, **for_scorer, **({} if weights is None else {"sample_weight": weights}))
        return search.cv_results_["mean_test_score"]


def is_at_edge(chosen: Any, alphas: Floats) -> bool:
    return bool(np.ptp(alphas) > 0 and np.isin(chosen, [alphas.min(), alphas.max()]).any())


class RidgeCV(PenaltySearch, LinearModel):
    """Without `cv`, exact leave-one-out. With it, the mean R^2 over the splits, as in scikit-learn.

    Splits that test each row once take one pass over X in all. Other splits, and any `scoring`, take a fit for
    each split and penalty. `gcv_mode` has no effect. `scores_` has the score of each penalty; higher is better.
    """

    _flattens_one_target = True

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
        for_splitter, for_scorer = self._route(sample_weight, groups, params)
        x, y = self._first_data(X, y, sample_weight, mask, for_splitter.get("groups"), "groups")
        weights, mask = to_weights(sample_weight, x.shape[0]), to_mask(mask, x.shape[0])
        alphas = np.array(self.alphas, np.float64).ravel()
        if self.store_cv_results:
            raise ValueError("linreg does not support store_cv_results=True; `scores_` has each penalty's score")
        if alphas.size == 0 or x.shape[0] < 2:
            raise ValueError(f"RidgeCV needs a penalty and two rows; it has {alphas.size} and {x.shape[0]} sample(s)")
        if self.cv is not None:
            splitter = check_cv(self.cv)
            runs = 0 if for_splitter else as_runs(splitter, x.shape[0])
            splits = functools.cache(lambda: list_splits(splitter, X, to_host(y), for_splitter))
            self._split(x, y, weights, mask, alphas, runs, splits, for_scorer)
        elif for_splitter:
            raise ValueError(f"leave-one-out would test each row against others of its group. {USE_GROUP_SPLITTER}")
        else:
            self._leave_one_out(x, y, weights, mask, alphas)
        self.at_edge_ = is_at_edge(self.alpha_, alphas)
        return self

    def _leave_one_out(self, x: Any, y: Any, weights: Any, mask: Any, alphas: Floats) -> None:
        if self.scoring not in (None, "neg_mean_squared_error"):
            raise ValueError("leave-one-out scores by the squared error; give `cv` for another scoring")
        options = {"penalties": alphas, "validation": LEAVE_ONE_OUT, "per_target": bool(self.alpha_per_target)}
        result = _core.fit_ridge(self._problem(x, y, weights, mask), options)
        self._keep(result, y)
        # scikit-learn divides the weighted sum by the number of rows.
        mean_weight = 1 if weights is None else to_host(weights)[... if mask is None else to_host(mask)].mean()
        scores = -result["scores"].reshape(len(alphas), -1) * mean_weight
        each = self.alpha_per_target and scores.shape[1] > 1
        self.scores_ = scores if each else scores.mean(axis=1)
        self.alpha_ = result["chosen"] if each else float(result["chosen"][0])
        self.best_score_ = self.scores_.max(axis=0)

    def _split(
        self,
        x: Any,
        y: Any,
        weights: Any,
        mask: Any,
        alphas: Floats,
        runs: int,
        splits: Callable[[], Splits],
        for_scorer: dict[str, Any],
    ) -> None:
        """`runs` is the number of folds if they are runs of rows, and else 0. `splits` lists them on demand."""
        if self.alpha_per_target:
            raise ValueError("cv!=None and alpha_per_target=True are incompatible")
        folds = None if runs or self.scoring is not None else as_folds(splits(), x.shape[0])
        if self.scoring is None and (runs or folds is not None):
            options = {"penalties": alphas, "validation": K_FOLD_R_SQUARED, "folds": runs, "fold_labels": folds}
            result = _core.fit_ridge(self._problem(x, y, weights, mask), options)
            self.scores_ = 1 - result["scores"].reshape(len(alphas), -1).mean(axis=1)
            self.alpha_ = float(result["chosen"][0])
        else:
            self.scores_ = self._score_by_fits(x, y, weights, mask, alphas, splits(), for_scorer)
            self.alpha_ = float(alphas[np.argmax(self.scores_)])
            result = _core.fit(self._problem(x, y, weights, mask, self.alpha_))
        self.best_score_ = float(self.scores_[alphas == self.alpha_][0])
        self._keep(result, y)
