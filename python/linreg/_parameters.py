"""Checks of the parameters that scikit-learn has too, with its errors and messages."""

import functools
from collections.abc import Callable
from math import inf
from numbers import Integral, Real
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

from ._arrays import Floats, to_parameters

_FLAGS = "alpha_per_target copy_X fit_intercept positive standardize store_cv_results warm_start".split()
_CONSTRAINTS = {
    **{name: ["boolean"] for name in _FLAGS},
    "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
    "class_weight": [dict, list, StrOptions({"balanced"}), None],
    "eps": [Interval(Real, 0, None, closed="neither")],
    "gcv_mode": [StrOptions({"auto", "svd", "eigen"}), None],
    "l1_ratio": [Interval(Real, 0, 1, closed="both"), "array-like"],
    "max_iter": [Interval(Integral, 1, None, closed="left"), None],
    "n_jobs": [Integral, None],
    "precompute": ["boolean", StrOptions({"auto"}), "array-like"],
    "selection": [StrOptions({"cyclic", "random"})],
    "solver": [StrOptions({"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"})],
    "tol": [Interval(Real, 0, None, closed="left")],
}


def checker(*names: str) -> Callable[[Any], None]:
    """A method that checks an estimator's parameters of these names, of which two or more are not `alpha`.

    scikit-learn's check takes longer than a small fit, so the values that passed are remembered. `alpha` is kept apart,
    since it is often new for each fit.
    """
    others, has_alpha = [name for name in names if name != "alpha"], "alpha" in names
    values_of = attrgetter(*others)

    def check(kind: type, *values: Any) -> None:
        validate_parameter_constraints(_CONSTRAINTS, dict(zip(others, values)), kind.__name__)

    check_once: Callable[..., None] = functools.lru_cache(typed=True)(check)

    def method(self: Any) -> None:
        if has_alpha and not (isinstance(self.alpha, (float, int)) and 0 <= self.alpha < inf):
            validate_parameter_constraints(_CONSTRAINTS, {"alpha": self.alpha}, type(self).__name__)
        try:
            return check_once(type(self), *values_of(self))
        except TypeError:  # A value is wrong, or it has no hash.
            pass
        check(type(self), *values_of(self))

    return method


def to_penalties(alphas: Any, *, may_be_zero: bool) -> Floats:
    """The penalties of a search, in the order given."""
    given = np.array(alphas, object) if isinstance(alphas, list | tuple) else to_parameters(alphas, "alphas")
    if given.size == 0:
        raise ValueError("alphas is empty")
    closed = "left" if may_be_zero else "neither"
    for index, alpha in enumerate(given.ravel().tolist()):
        if not (isinstance(alpha, (float, int)) and 0 < alpha < inf):
            check_scalar(alpha, f"alphas[{index}]", Real, min_val=0.0, max_val=inf, include_boundaries=closed)
            if alpha != alpha:
                raise ValueError(f"alphas[{index}] is NaN")
    return given.astype(np.float64).ravel()
