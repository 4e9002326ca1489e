"""The lasso and the elastic net: one fit, and a path."""

from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from . import _core
from ._arrays import to_options
from ._lasso_options import (
    CHECKED_PARAMETERS,
    NO_ERRORS_AFTER_SELECTION,
    grid_options,
    keep_selection,
    one_number,
    penalty_options,
)
from ._parameters import checker
from ._streaming import Streaming
from ._transactions import all_or_nothing

Model = TypeVar("Model", bound="ElasticNet")

# scikit-learn's parameters for its iteration. The answer here is always the exact one.
_WITHOUT_EFFECT = {"check_input", "do_screening", "max_iter", "random_state", "selection", "tol"}


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: Any = False,
    return_n_iter: bool = False,
    positive: bool = False,
    sample_weight: Any = None,
    mask: Any = None,
    penalty_factors: Any = None,
    bounds: Any = None,
    standardize: bool = False,
    fit_intercept: bool = False,
    device: str = "auto",
    **params: Any,
) -> tuple[Any, ...]:
    """The descending alphas, a column of coefficients for each, and their duality gaps.

    As in scikit-learn, there is no intercept. With `fit_intercept`, the path is that of the centred data.
    `precompute`, `Xy`, `coef_init` and the parameters of scikit-learn's iteration have no effect.
    """
    if unknown := sorted(set(params) - _WITHOUT_EFFECT):
        raise ValueError(f"Unexpected parameters in params: {unknown}")
    model = ElasticNet(
        fit_intercept=fit_intercept,
        positive=positive,
        penalty_factors=penalty_factors,
        bounds=bounds,
        standardize=standardize,
        device=device,
    )
    x, y = model._first_data(X, y, sample_weight, mask)
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(
            "for several targets, scikit-learn's path is that of the multi-task penalty, which linreg does not have: "
            "take the path of each column of y"
        )
    options = {**penalty_options(model, y), **grid_options(alphas, n_alphas, eps)}
    result = _core.fit_lasso(
        model._problem(x, y, sample_weight, mask), {**options, "l1_ratios": one_number(l1_ratio, "l1_ratio")}
    )
    count = len(result["penalties"])
    coefs = result["path"]["coefficients"].reshape(count, -1).T
    found = (result["penalties"], coefs if y.ndim == 1 else coefs[None], result["path_gaps"])
    return (*found, [max(result["steps"] // count, 1)] * count) if return_n_iter else found


def lasso_path(X: Any, y: Any, **params: Any) -> tuple[Any, ...]:
    """`enet_path` with `l1_ratio=1`, and all its other parameters."""
    return enet_path(X, y, l1_ratio=1.0, **params)


class ElasticNet(Streaming):
    """The elastic net, with scikit-learn's objective. Zeros are exact, and the optimality conditions hold to 1e-10.

    `penalty_factors` multiply each column's penalty, and 0 leaves it unpenalised. `bounds` is (lower, upper).
    `standardize` penalises each coefficient times its column's standard deviation. The answer is always the exact
    one, so `precompute`, `max_iter`, `copy_X`, `tol`, `warm_start`, `random_state` and `selection` have no effect.
    """

    _flattens_one_target = True
    __metadata_request__fit = {"check_input": UNUSED}
    _check_parameters = checker("alpha", *CHECKED_PARAMETERS, "warm_start")
    path = staticmethod(enet_path)
    rank_tolerance = 0.0
    statistics = False
    n_iter_: Any

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factors: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        device: str = "auto",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_factors = penalty_factors
        self.bounds = bounds
        self.standardize = standardize
        self.device = device

    def _is_constrained(self) -> bool:
        return True

    def _fit_constrained(self, x: Any, y: Any, weights: Any, mask: Any, stream: Any = None) -> None:
        options = penalty_options(self, y)
        options.update(penalties=one_number(self.alpha, "alpha"), l1_ratios=one_number(self.l1_ratio, "l1_ratio"))
        if stream is None:
            result = _core.fit_lasso(self._problem(x, y, weights, mask), options)
        else:
            result = _core.fit_lasso(stream, to_options(0, self.fit_intercept, self._device(x), 0.0), options)
        self._keep_without_statistics(result, y, NO_ERRORS_AFTER_SELECTION)
        keep_selection(self, result)
        if (targets := len(result["intercepts"])) > 1:
            # A list, as in scikit-learn. Steps are counted for all together.
            self.n_iter_ = [max(result["steps"] // targets, 1)] * targets

    @all_or_nothing
    def fit(
        self: Model, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True, *, mask: Any = None
    ) -> Model:
        """Each column of y is fitted by itself. A `mask` keeps the rows where it is True."""
        self._check_parameters()
        self._fit_constrained(*self._first_data(X, y, sample_weight, mask), sample_weight, mask)
        return self

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """`ElasticNet` with `l1_ratio=1`."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factors: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        device: str = "auto",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_factors=penalty_factors,
            bounds=bounds,
            standardize=standardize,
            device=device,
        )
