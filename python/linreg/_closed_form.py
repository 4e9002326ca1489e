"""What the estimators with an exact solution share: the fit, its statistics, and absorbed categories."""

from functools import partial
from typing import Any

from . import _core
from ._absorb import Category, Effects, codes_of, to_categories, to_effects
from ._arrays import to_mask, to_options, to_parameters, to_weights
from ._base import LinearModel
from ._constraints import NO_ERRORS_UNDER_CONSTRAINTS, Columns, Constrainable
from ._covariance import to_summary_options
from ._libraries import export, is_single, to_host, write_beside
from ._order import require_row_order, require_value_order
from ._summary import Deferred, Summary

# The attributes that a fit with constraints lacks, and so must not keep from an earlier fit.
OF_SOME_FITS = ("rank_", "condition_", "dependencies_", "estimated_error_")


class ClosedForm(Constrainable, LinearModel):
    rank_tolerance: float
    tolerance = 0.0  # For estimators that were pickled before it existed.
    statistics: bool | str
    # LinearRegression alone has these as parameters, and not in the pickles of earlier versions.
    lags: int | None = None
    durbin_watson = False
    _statistics: dict[str, Any] | Deferred | str | None  # Text says why there can be none.
    _has_intercept: bool  # Of the fit that was made; `set_params` may have changed `fit_intercept` since.
    effects_: dict[Any, Effects]  # Only after a fit that absorbed categories.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_has_intercept" not in state and state.get("_statistics"):
            # Version 0.1 did not note it. The basis starts with the intercept's entry, which is 0 if there is none.
            self._has_intercept = bool(state["_statistics"]["uncertainty"]["basis"][0])

    def _alpha(self) -> float:
        return 0.0

    def _wants_statistics(self, x: Any, y: Any) -> bool:
        if self.statistics not in (True, False, "auto"):
            raise ValueError(f"statistics must be True, False or 'auto', not {self.statistics!r}")
        n, d = x.shape
        cheap = not self.tolerance and d < n and d <= 640 and d * (y.shape[-1] if y.ndim == 2 else 1) <= 4096
        return cheap if self.statistics == "auto" else bool(self.statistics)

    def _keep(
        self, result: dict[str, Any], y: Any, statistics: Deferred | None = None, absorbed: list[Category] | None = None
    ) -> None:
        LinearModel._keep(self, result, y)
        if absorbed:
            self.effects_ = to_effects(absorbed, result["effects"], self.coef_.shape[:-1])
        self.condition_ = result["condition"]
        self.dependencies_ = result["dependencies"]
        self.n_iter_ = result["passes"] or 1
        self._statistics = statistics
        self._has_intercept = bool(self.fit_intercept)

    def _keep_without_statistics(self, result: dict[str, Any], y: Any, reason: str) -> None:
        for name in OF_SOME_FITS:
            self.__dict__.pop(name, None)
        LinearModel._keep(self, result, y)
        self.n_iter_ = max(result["steps"], 1)
        self._statistics, self._has_intercept = reason, bool(self.fit_intercept)

    def _fit_constrained(self, x: Any, y: Any, weights: Any, mask: Any, stream: Any = None) -> None:
        """Fits these rows, or those of a stream that has them already."""
        wants_errors = getattr(self, "covariance", "classical") != "classical" or self.lags is not None
        if self.statistics is True or wants_errors or self.durbin_watson:
            raise ValueError(NO_ERRORS_UNDER_CONSTRAINTS)
        alphas = getattr(self, "alpha", 0.0)
        require_value_order("alpha", alphas, "y", self._target_columns)
        ridge, given = self._constraints(Columns(x.shape[1], y, self._feature_columns), to_parameters(alphas, "alpha"))
        if stream is None:
            result = _core.fit_constrained(self._problem(x, y, weights, mask, ridge), given)
        else:
            options = to_options(ridge, self.fit_intercept, self._device(x), self.rank_tolerance)
            result = _core.fit_constrained(stream, options, given)
        self._keep_without_statistics(result, y, NO_ERRORS_UNDER_CONSTRAINTS)

    def _fit(
        self,
        x: Any,
        y: Any,
        weights: Any,
        mask: Any,
        covariance: str = "classical",
        clusters: Any = None,
        absorbed: list[Category] | None = None,
    ) -> None:
        wanted = to_summary_options(covariance, clusters, self.lags, self.durbin_watson)
        problem = self._problem(x, y, weights, mask, self._alpha(), codes_of(absorbed))
        if not wanted and not self._wants_statistics(x, y):
            return self._keep(_core.fit(problem), y, None, absorbed)
        summary = _core.summarize(problem, wanted)
        return self._keep(summary.result(), y, Deferred(summary), absorbed)

    def predict(self, X: Any, *, absorb: Any = None) -> Any:
        """X @ coef_.T + intercept_, on X's device: in float32 if X and the fitted y both are, and else in float64.

        After a fit that absorbed categories, `absorb` labels these rows likewise, and their levels' effects are added.
        """
        self._check_fitted()
        x = self._features(X, reset=False)
        return self._predict(x, None if absorb is None else to_categories(absorb, X, x.shape[0]))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None, absorb: Any = None) -> float:
        """R^2, averaged over the targets. With a `mask`, it copies the rows where that is True, and scores those."""
        if absorb is None:
            return super().score(X, y, sample_weight, mask=mask)
        self._check_fitted()
        x, keep = self._features(X, reset=False), None
        absorbed = to_categories(absorb, X, x.shape[0])
        if mask is not None:
            keep = to_host(to_mask(mask, x.shape[0]))
            x, absorbed = x[keep], [category._replace(codes=category.codes[keep]) for category in absorbed]
        return self._score(self._predict(x, absorbed), keep, X, y, sample_weight, mask)

    def _kept_statistics(self) -> dict[str, Any] | Deferred:
        self._check_fitted()
        statistics = self._statistics
        if isinstance(statistics, str):
            raise ValueError(statistics)
        if statistics is None:
            raise ValueError("this fit kept no statistics: fit again with statistics=True and one alpha")
        return statistics

    def _known(self) -> _core.Summary | dict[str, Any]:
        statistics = self._kept_statistics()
        return statistics.worked_out() if isinstance(statistics, Deferred) else statistics

    def summary(self) -> Summary:
        """Standard errors, tests and measures of fit. Print it for a regression table."""
        statistics, given = self._kept_statistics(), getattr(self, "feature_names_in_", None)
        names = [f"x{j}" for j in range(self.n_features_in_)] if given is None else list(map(str, given))
        return Summary(statistics, names, self.coef_.shape, self._has_intercept, getattr(self, "effects_", ()))

    def predict_interval(
        self, X: Any, kind: str = "prediction", confidence: float = 0.95, sample_weight: Any = None
    ) -> tuple[Any, Any]:
        """The lower and upper bounds for one new value ("prediction") or for the mean ("confidence").

        A new value is as precise as its `sample_weight` says. The default is the mean weight in training.
        """
        members = self._known()
        if kind not in ("prediction", "confidence"):
            raise ValueError(f"kind must be 'prediction' or 'confidence', not {kind!r}")
        require_row_order(("X", "sample_weight"), X, sample_weight)
        x = self._features(X, reset=False)
        weights = export(to_weights(sample_weight, x.shape[0]))

        def write(out: Any) -> None:
            _core.intervals(export(x), members, kind == "prediction", confidence, out, self._device(x), weights)

        shape = (x.shape[0], 2 * len(members["intercepts"]))
        out = write_beside(x, shape, write, may_be_single=self._target_was_single)
        return (out[:, 0], out[:, 1]) if self.coef_.ndim == 1 else (out[:, 0::2], out[:, 1::2])

    def diagnose(self, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None) -> tuple[Any, Any]:
        """The residuals and the leverages of these rows: NaN and 0 where `mask` is False."""
        members = self._known()
        x, y = self._features(X, reset=False), self._targets(X, y, sample_weight, mask)
        single = self._target_was_single and is_single(y)
        write = partial(_core.diagnose, self._problem(x, y, sample_weight, mask), members)
        out = write_beside(x, (x.shape[0], len(members["intercepts"]) + 1), write, may_be_single=single)
        return out[:, 0] if self.coef_.ndim == 1 else out[:, :-1], out[:, -1]
