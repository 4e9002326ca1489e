"""Least squares and ridge, in closed form."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from . import _core
from ._absorb import Category, Effects, codes_of, to_categories, to_effects
from ._arrays import to_mask, to_options, to_parameters, to_weights
from ._backlog import Backlog, is_ordinary, peaks_of
from ._base import LinearModel
from ._columns import column_names
from ._constraints import NO_ERRORS_UNDER_CONSTRAINTS, Columns, Constrainable
from ._covariance import to_summary_options, ways_of
from ._libraries import export, is_single, to_host, write_beside
from ._order import require_row_order, require_value_order
from ._sparse import is_sparse
from ._summary import Summary
from ._transactions import all_or_nothing, one_at_a_time

Model = TypeVar("Model", bound="ClosedForm")

# Values of the C++ enumeration Validation.
LEAVE_ONE_OUT, K_FOLD_R_SQUARED, NO_VALIDATION = 2, 3, 4
# Past this, a fit of a sparse X iterates, and so has no decomposition for targets to share.
_MOST_FACTORED_COLUMNS = 4096
# The attributes that a fit with constraints lacks, and so must not keep from an earlier fit.
OF_SOME_FITS = ("rank_", "condition_", "dependencies_", "estimated_error_")
# The attributes that come from solving a stream.
_SOLVED = frozenset(
    "coef_ intercept_ rank_ condition_ dependencies_ estimated_error_ n_iter_ n_passes_ device_".split()
    + ["_statistics", "_has_intercept"]
)


def _require_no_categories(absorb: Any) -> None:
    if absorb is not None:
        raise ValueError("absorbed categories take no bounds, equalities or general ridge: use dummies")


class Deferred:
    """Statistics that become a dictionary when they are first wanted, or pickled."""

    def __init__(self, make: Callable[[], dict[str, Any]]) -> None:
        self._held: Callable[[], dict[str, Any]] | dict[str, Any] = make

    def members(self) -> dict[str, Any]:
        held = self._held
        if callable(held):
            held = self._held = held()
        return held

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.members(),)


class SolvedOnDemand:
    """Stands for a fitted attribute that an estimator lacks. While chunks wait in a backlog, it makes their fit.

    A `__getattr__` would do the same, but slows the use of every attribute.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        held, name = estimator.__dict__, self._name
        if name in held:  # Another thread has just stored it.
            return held[name]
        if "_backlog" in held:
            return held["_backlog"].fitted()[name]
        raise AttributeError(f"{type(estimator).__name__!r} object has no attribute {name!r}")


class ClosedForm(Constrainable, LinearModel):
    rank_tolerance: float
    tolerance = 0.0  # For estimators that were pickled before it existed.
    statistics: bool | str
    # LinearRegression alone has these as parameters, and not in the pickles of earlier versions.
    lags: int | None = None
    durbin_watson = False
    _statistics: dict[str, Any] | Deferred | str | None  # Text says why there can be none.
    _has_intercept: bool  # Of the fit that was made; `set_params` may have changed `fit_intercept` since.
    _stream: _core.Accumulator
    effects_: dict[Any, Effects]  # Only after a fit that absorbed categories.

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        backlog = state.pop("_backlog", None)
        return state if backlog is None else {**backlog.fitted(), "_stream": backlog.stream(), **state}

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
        return self._keep(summary.result(), y, Deferred(summary.members), absorbed)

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

    def _further_data(self, X: Any, y: Any, weights: Any, mask: Any) -> tuple[Any, Any]:
        """X and y for a chunk that follows others."""
        self._require_supervised(y)
        x, targets = self._features(X, reset=False), self._targets(X, y, weights, mask)
        # The first chunk that has column names sets their order.
        self._feature_columns = self._feature_columns or column_names(X)
        self._target_columns = self._target_columns or column_names(y)
        self._target_was_single = self._target_was_single and is_single(targets)
        return x, targets

    @one_at_a_time
    @all_or_nothing
    def partial_fit(self: Model, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None) -> Model:
        """Adds rows to those of earlier calls, and fits them all. A chunk that is refused changes nothing.

        Short chunks of wide data are checked and copied, and fitted together when the fit is first used.
        Several threads may call it at once; their chunks are added in turn.
        """
        backlog = self.__dict__.pop("_backlog", None)
        if "_stream" in self.__dict__:
            backlog = Backlog(self._stream, self.n_features_in_, np.size(self.intercept_))
        if backlog is not None:
            x, y = self._further_data(X, y, sample_weight, mask)
        elif self.__sklearn_is_fitted__():
            self._features(X, reset=False)  # scikit-learn's rule: only `fit` may change the columns.
            x, y = self._first_data(X, y, sample_weight, mask)
            warnings.warn("partial_fit starts afresh: it does not have the rows that were given to fit", stacklevel=4)
        else:
            x, y = self._first_data(X, y, sample_weight, mask)
        if getattr(self, "covariance", "classical") != "classical":
            raise ValueError("partial_fit gives classical standard errors only")
        if self.lags is not None or self.durbin_watson:
            raise ValueError("partial_fit keeps no rows, so it takes neither lags nor durbin_watson")
        is_first = backlog is None
        backlog = backlog or Backlog(None, x.shape[1], y.shape[1] if y.ndim == 2 else 1)
        if self._puts_off(x, y, sample_weight, mask, backlog, is_first):
            return self
        self._stream = stream = backlog.stream().added(self._problem(x, y, sample_weight, mask))
        if self._is_constrained():
            self._fit_constrained(x, y, sample_weight, mask, stream)
        else:
            self._solve(stream, y, self._stream_options(x))
        return self

    def _stream_options(self, x: Any) -> dict[str, Any]:
        return to_options(self._alpha(), self.fit_intercept, self._device(x), self.rank_tolerance)

    def _solve(self, stream: _core.Accumulator | Backlog, y: Any, options: dict[str, Any]) -> dict[str, Any]:
        self._keep(stream.solve(options), y, Deferred(partial(stream.summarize, options)))
        return {name: self.__dict__[name] for name in _SOLVED}

    def _puts_off(self, x: Any, y: Any, weights: Any, mask: Any, backlog: Backlog, is_first: bool) -> bool:
        """Leaves the chunk and the fit for later, if that saves time and nothing speaks of an error."""
        if self._is_constrained() or (grown := backlog.followed_by(x, y, weights, mask)) is None:
            return False
        backlog, rows = grown
        peaks, earlier = peaks_of(rows), self.__dict__.get("_peaks")
        self._peaks = peaks if earlier is None else np.maximum(peaks, earlier)
        if is_first:
            earlier = np.minimum(peaks_of(rows[::2]), peaks_of(rows[1::2]))
        if earlier is None or not is_ordinary(rows, peaks, earlier):
            return False
        options, one = self._stream_options(x), np.ones((1, 1))
        _core.Accumulator(1, 1).added(self._problem(one, one, None, None)).solve(options)  # It checks the options.
        for name in (*_SOLVED, "_stream"):
            self.__dict__.pop(name, None)
        frozen = object.__new__(type(self))  # `set_params` must not change a fit that was asked for.
        frozen.__dict__ = self.__dict__.copy()
        backlog.finish = partial(frozen._solve, y=np.empty((0,) * y.ndim), options=options)
        backlog.device, self._backlog = options["device"], backlog
        return True

    def _known(self) -> dict[str, Any]:
        self._check_fitted()
        statistics = self._statistics
        if isinstance(statistics, str):
            raise ValueError(statistics)
        if statistics is None:
            raise ValueError("this fit kept no statistics: fit again with statistics=True and one alpha")
        return statistics.members() if isinstance(statistics, Deferred) else statistics

    def summary(self) -> Summary:
        """Standard errors, tests and measures of fit. Print it for a regression table."""
        members = self._known()
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return Summary(
            members, [str(name) for name in names], self.coef_.shape, self._has_intercept, getattr(self, "effects_", ())
        )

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


for _name in _SOLVED:
    setattr(ClosedForm, _name, SolvedOnDemand(_name))


class LinearRegression(ClosedForm):
    """Least squares. Where many fits are equally good, it gives the one of least norm.

    `n_jobs` bounds the CPU threads. `copy_X` and `tol` have no effect: X is never changed, and the accuracy is fixed.
    `covariance` is the kind of standard errors in `summary()`. With `statistics="auto"`, a fit keeps statistics
    where they are cheap: for more rows than columns, up to 640 columns and 4,096 coefficients, and no `tolerance`.
    That is the error allowed in a term, as a share of the largest: 1e-3, say, or 0 for 1e-11.
    For rows in the order of time, "hac" gives Newey-West errors with so many `lags`: by default 4 (n / 100)^(2/9),
    rounded down. They come with the Durbin-Watson statistic, on which `durbin_watson` otherwise spends a pass.
    scikit-learn demands that an X with no columns be an error. With `allow_no_features`, it fits the intercept alone.
    `bounds` is (lower, upper), and `equalities` is (C, e) for C @ coef_ = e.
    """

    allow_no_features = False  # For estimators that were pickled by version 0.1.

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        device: str = "auto",
        covariance: str = "classical",
        statistics: bool | str = "auto",
        rank_tolerance: float = 0.0,
        allow_no_features: bool = False,
        lags: int | None = None,
        durbin_watson: bool = False,
        bounds: Any = None,
        equalities: Any = None,
        tolerance: float = 0.0,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.device = device
        self.covariance = covariance
        self.statistics = statistics
        self.rank_tolerance = rank_tolerance
        self.tolerance = tolerance
        self.allow_no_features = allow_no_features
        self.lags = lags
        self.durbin_watson = durbin_watson
        self.bounds = bounds
        self.equalities = equalities

    def _allows_no_features(self) -> bool:
        return self.allow_no_features

    @all_or_nothing
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None, *, mask: Any = None, absorb: Any = None
    ) -> "LinearRegression":
        """`clusters` labels the rows, in one column or two, for `covariance="cluster"`.

        A `mask` keeps the rows where it is True. `absorb` has a column of labels for each category whose fixed effects
        are to be fitted. They go to `effects_`.
        """
        for way in ways_of(clusters):
            require_row_order(("X", "y", "sample_weight", "mask", "clusters"), X, y, sample_weight, mask, way)
        x, targets = self._first_data(X, y, sample_weight, mask)
        absorbed = None if absorb is None else to_categories(absorb, X, x.shape[0], y)
        if self._is_constrained():
            if clusters is not None:
                raise ValueError(NO_ERRORS_UNDER_CONSTRAINTS)
            _require_no_categories(absorb)
            self._fit_constrained(x, targets, sample_weight, mask)
            return self
        self._fit(x, targets, sample_weight, mask, self.covariance, clusters, absorbed)
        return self


class Ridge(ClosedForm):
    """Least squares plus `alpha` times the squared coefficients. `alpha` may have a value for each target.

    The answer is the exact one, so `solver`, `tol`, `max_iter`, `random_state` and `copy_X` have no effect.
    `tolerance` trades digits for speed, as in `LinearRegression`. With one, `rank_` may be None.
    `bounds` and `equalities` are as in `LinearRegression`. With w = coef_ - prior, the general penalty is `alpha` times
    the sum of `penalty_factors * w**2` and of `(penalty_matrix @ w)**2`. The factors default to 1, or 0 with a matrix.
    """

    _flattens_one_target = True

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        device: str = "auto",
        statistics: bool | str = "auto",
        rank_tolerance: float = 0.0,
        bounds: Any = None,
        equalities: Any = None,
        penalty_factors: Any = None,
        penalty_matrix: Any = None,
        prior: Any = None,
        tolerance: float = 0.0,
    ) -> None:
        self.alpha = alpha
        self.bounds = bounds
        self.equalities = equalities
        self.penalty_factors = penalty_factors
        self.penalty_matrix = penalty_matrix
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.device = device
        self.statistics = statistics
        self.rank_tolerance = rank_tolerance
        self.tolerance = tolerance

    def _alpha(self) -> float:
        if isinstance(self.alpha, float):
            return self.alpha
        if np.size(self.alpha) != 1:
            raise ValueError("alpha must be one number here")
        return float(np.ravel(self.alpha)[0])

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None, absorb: Any = None) -> "Ridge":
        """`mask` and `absorb` are as for LinearRegression. No effect is penalised."""
        x, targets = self._first_data(X, y, sample_weight, mask)
        absorbed = None if absorb is None else to_categories(absorb, X, x.shape[0], y)
        y = targets
        if self._is_constrained():
            _require_no_categories(absorb)
            self._fit_constrained(x, y, sample_weight, mask)
            return self
        if isinstance(self.alpha, float) or np.size(self.alpha) == 1:
            self._fit(x, y, sample_weight, mask, absorbed=absorbed)
            return self
        if np.shape(self.alpha) != tuple(y.shape[1:]):
            raise ValueError(f"there are {np.size(self.alpha)} values of alpha, but y has the shape {tuple(y.shape)}")
        require_value_order("alpha", self.alpha, "y", self._target_columns)
        if not absorbed and (not is_sparse(x) or x.shape[1] < min(x.shape[0], _MOST_FACTORED_COLUMNS)):
            options = {"penalties": to_parameters(self.alpha, "alpha"), "validation": NO_VALIDATION}
            self._keep(_core.fit_ridge(self._problem(x, y, sample_weight, mask), options), y)
            return self
        labels = codes_of(absorbed)
        fits = [
            _core.fit(self._problem(x, y[:, t], sample_weight, mask, alpha, labels))
            for t, alpha in enumerate(self.alpha)
        ]
        joined: dict[str, Any] = {
            name: np.concatenate([fit[name] for fit in fits]) for name in ("coefficients", "intercepts")
        }
        joined["effects"] = [
            {"levels": each[0]["levels"], "values": np.concatenate([effects["values"] for effects in each])}
            for each in zip(*(fit["effects"] for fit in fits))
        ]
        self._keep({**fits[0], **joined, "passes": sum(fit["passes"] for fit in fits)}, y, None, absorbed)
        return self
