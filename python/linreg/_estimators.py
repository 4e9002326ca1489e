"""Least squares and ridge, in closed form."""

from typing import Any

import numpy as np

from . import _core
from ._absorb import codes_of, to_categories
from ._arrays import Floats, to_parameters
from ._constraints import NO_ERRORS_UNDER_CONSTRAINTS
from ._covariance import ways_of
from ._order import require_row_order, require_value_order
from ._parameters import checker
from ._singular import singular_values
from ._sparse import is_sparse
from ._streaming import Streaming
from ._transactions import all_or_nothing

# Values of the C++ enumeration Validation.
LEAVE_ONE_OUT, K_FOLD_R_SQUARED, NO_VALIDATION = 2, 3, 4
# Past this, a fit of a sparse X iterates, and so has no decomposition for targets to share.
_MOST_FACTORED_COLUMNS = 4096


def fit_own_penalties(problem: _core.Problem, penalties: Any) -> dict[str, Any]:
    """A ridge fit in which each target has a penalty of its own, and all share one decomposition."""
    return _core.fit_ridge(problem, {"penalties": penalties, "validation": NO_VALIDATION})


def _require_no_categories(absorb: Any) -> None:
    if absorb is not None:
        raise ValueError("absorbed categories take no bounds, equalities or general ridge: use dummies")


class LinearRegression(Streaming):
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
    _check_parameters = checker("fit_intercept", "copy_X", "tol", "n_jobs", "positive")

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

    @property
    def singular_(self) -> Floats:
        """The singular values of the centred and weighted X, worked out from the fit's statistics at each use."""
        try:
            return singular_values(self.summary()._members, self.n_features_in_, self.dependencies_)
        except ValueError as reason:
            raise AttributeError(f"there is no singular_: {reason}") from None

    @all_or_nothing
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None, *, mask: Any = None, absorb: Any = None
    ) -> "LinearRegression":
        """`clusters` labels the rows, in one column or two, for `covariance="cluster"`.

        A `mask` keeps the rows where it is True. `absorb` has a column of labels for each category whose fixed effects
        are to be fitted. They go to `effects_`.
        """
        self._check_parameters()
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


class Ridge(Streaming):
    """Least squares plus `alpha` times the squared coefficients. `alpha` may have a value for each target.

    The answer is the exact one, so `solver`, `tol`, `max_iter`, `random_state` and `copy_X` have no effect.
    `solver_` repeats `solver`, or for "auto" has the name that scikit-learn would choose.
    `tolerance` trades digits for speed, as in `LinearRegression`. With one, `rank_` may be None.
    `bounds` and `equalities` are as in `LinearRegression`. With w = coef_ - prior, the general penalty is `alpha` times
    the sum of `penalty_factors * w**2` and of `(penalty_matrix @ w)**2`. The factors default to 1, or 0 with a matrix.
    """

    _flattens_one_target = True
    _check_parameters = checker("alpha", "fit_intercept", "copy_X", "max_iter", "tol", "solver", "positive")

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
        self._check_parameters()
        x, targets = self._first_data(X, y, sample_weight, mask)
        self.solver_ = self.solver
        if self.solver == "auto":
            self.solver_ = "lbfgs" if self.positive else "sparse_cg" if is_sparse(x) else "cholesky"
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
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{np.size(self.alpha)} != {np.prod(y.shape[1:], dtype=int)}. "
                f"alpha has the shape {np.shape(self.alpha)}, and y {tuple(y.shape)}"
            )
        require_value_order("alpha", self.alpha, "y", self._target_columns)
        if not absorbed and (not is_sparse(x) or x.shape[1] < min(x.shape[0], _MOST_FACTORED_COLUMNS)):
            penalties = to_parameters(self.alpha, "alpha")
            self._keep(fit_own_penalties(self._problem(x, y, sample_weight, mask), penalties), y)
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
