"""What RidgeCV and RidgeClassifierCV share: the scores of penalties by any scorer, and the metadata for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MethodMapping, get_routing_for_object, process_routing

from . import _core
from ._arrays import Floats
from ._folds import USE_GROUP_SPLITTER, Splits, kept_rows_of
from ._left_out import LeftOutRows
from ._libraries import to_host
from ._parameters import to_penalties
from ._routing import CrossValidated, routing_is_on


def is_at_edge(chosen: Any, alphas: Floats) -> bool:
    return bool(np.ptp(alphas) > 0 and np.isin(chosen, [alphas.min(), alphas.max()]).any())


class PenaltySearch(CrossValidated):
    alphas: Any
    scoring: Any
    store_cv_results: bool
    tolerance = 0.0  # For estimators that were pickled before it existed.

    def get_metadata_routing(self) -> Any:
        """As in scikit-learn: the estimator takes `sample_weight`, and the splitter and scorer what they request."""
        router = super().get_metadata_routing()
        if self.scoring is not None:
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
        if routing_is_on():
            ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        return ridge

    def _begin(self, for_splitter: dict[str, Any]) -> Floats:
        """Refuses what does not go together, and gives the penalties."""
        if self.cv is None and for_splitter:
            raise ValueError(f"leave-one-out would test each row against others of its group. {USE_GROUP_SPLITTER}")
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name, False):
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        self.__dict__.pop("cv_results_", None)
        return to_penalties(self.alphas, may_be_zero=self.cv is not None)

    def _choose(self, alphas: Floats, scores: Floats) -> None:
        """Takes the first of the best. `scores` may have a column for each target, which then gets its own penalty."""
        best = np.argmax(np.where(np.isnan(scores), -np.inf, scores), axis=0)
        self.scores_ = scores
        self.alpha_: Any = alphas[best] if scores.ndim == 2 else float(alphas[best])
        self.best_score_: Any = scores[best, np.arange(len(best))] if scores.ndim == 2 else float(scores[best])

    def _score_by_fits(
        self, x: Any, y: Any, weights: Any, mask: Any, alphas: Floats, splits: Splits, metadata: dict[str, Any]
    ) -> Any:
        """The mean score of each penalty, from a fit for each split."""
        cv = splits if mask is None else kept_rows_of(splits, to_host(mask))
        search = GridSearchCV(
            self._ridge(), {"alpha": alphas}, cv=cv, scoring=self.scoring, refit=False, error_score="raise"
        )
        wanted = get_routing_for_object(self._scorer()).consumes("score", metadata) if routing_is_on() else ()
        given = {name: metadata[name] for name in wanted}
        search.fit(x, y, **given, **({} if weights is None else {"sample_weight": weights}))
        return search.cv_results_["mean_test_score"]

    def _bound_scorer(self, weights: Any, keep: Any, metadata: dict[str, Any]) -> Callable[..., Any]:
        """The scorer, with its metadata for the rows that a mask keeps."""
        given = metadata if weights is None else {**metadata, "sample_weight": weights}
        if routing_is_on():
            given = process_routing(self, "fit", **given)["scorer"]["score"]
        if keep is not None:
            of_rows = [name for name, value in given.items() if np.shape(value)[:1] == keep.shape]
            given = {**given, **{name: _safe_indexing(given[name], keep) for name in of_rows}}
        scorer = self._scorer()

        def score(*arguments: Any) -> Any:
            with config_context(skip_parameter_validation=True):  # As in scikit-learn's own fit: the check is slow.
                return scorer(*arguments, **given)

        return score

    def _score_left_out(
        self, x: Any, y: Any, weights: Any, mask: Any, alphas: Floats, metadata: dict[str, Any], truth: Any
    ) -> Floats:
        """The score of each penalty, from each row's prediction when it is left out. A scorer compares with `truth`."""
        n, k = y.shape[0], y.shape[1] if y.ndim == 2 else 1
        # One pass refuses bad values, and names their rows as the caller numbers them.
        _core.gradient(self._problem(x, y, weights, mask), np.zeros(k * x.shape[1]), np.zeros(k))
        device, targets = self._device(x), to_host(y).astype(np.float64).reshape(n, k)
        weights, keep = None if weights is None else to_host(weights).ravel(), None if mask is None else to_host(mask)
        scorer = None if self.scoring is None else self._bound_scorer(weights, keep, metadata)
        if keep is not None:
            x, targets, truth = x[keep], targets[keep], truth[keep]
            weights = None if weights is None else weights[keep]

        scores, results = [], np.full((len(alphas) if self.store_cv_results else 0, n, k), np.nan)
        for at, errors in enumerate(LeftOutRows(x, targets, weights, self.fit_intercept, device).errors(alphas)):
            values = targets - errors if scorer else errors**2 * (1 if weights is None else weights[:, None])
            if self.store_cv_results:
                results[at, slice(None) if keep is None else keep] = values
            scores.append(self._apply(scorer, values, truth) if scorer else -values.mean(axis=0))
        if self.store_cv_results:
            self.cv_results_ = np.moveaxis(results, 0, -1).reshape(*y.shape, len(alphas))
        return self._pooled(np.array(scores, np.float64))

    def _apply(self, scorer: Callable[..., Any], predictions: Floats, truth: Any) -> Any:
        """The score of n x k predictions, or that of each target."""
        raise NotImplementedError

    def _pooled(self, scores: Floats) -> Floats:
        """Averages the targets' scores, unless each is to get its own penalty."""
        scores = scores.reshape(len(scores), -1)
        return scores if getattr(self, "alpha_per_target", False) and scores.shape[1] > 1 else scores.mean(axis=1)
