"""The calls that need no estimator."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Floats, to_codes, to_device, to_floats, to_host, to_problem

_STATUSES = np.array(["ok", "rank_deficient", "empty", "bad_data", "overflow"], object)


class Gradient(NamedTuple):
    coef: Floats
    intercept: Floats | float
    loss: float


def gradient(
    x: Any,
    y: Any,
    coef: Any,
    intercept: Any = 0.0,
    *,
    sample_weight: Any = None,
    alpha: float = 0.0,
    device: str = "auto",
) -> Gradient:
    """The gradient of the mean squared error plus (alpha / n) ||coef||^2, and that loss, in one read of x.

    `coef` has the shape (d,), or (targets, d). The results lie on the host.
    """
    x, y = to_floats(x, "x", matrix=True), to_floats(y, "y")
    w = np.ascontiguousarray(to_host(coef), np.float64)
    k = y.shape[1] if y.ndim == 2 else 1
    if w.shape != (k, x.shape[1]) and not (k == 1 and w.shape == (x.shape[1],)):
        raise ValueError(f"coef has the shape {w.shape}, but there are {k} targets and {x.shape[1]} columns")
    problem = to_problem(x, y, sample_weight, alpha, True, to_device(device))
    result = _core.gradient(problem, w, np.full(k, to_host(intercept), np.float64))
    of_intercept = result["intercepts"][0] if w.ndim == 1 else result["intercepts"]
    return Gradient(result["coefficients"].reshape(w.shape), of_intercept, result["loss"])


class GroupFits(NamedTuple):
    """One entry for each group, in the order of the sorted labels, on the host."""

    labels: NDArray[Any]
    coefficients: Floats
    intercepts: Floats
    ranks: NDArray[np.int64]
    rows: NDArray[np.int64]
    statuses: NDArray[Any]
    std_errors: Floats | None = None
    intercept_std_errors: Floats | None = None
    r_squared: Floats | None = None


def fit_groups(
    x: Any,
    y: Any,
    labels: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    statistics: bool = False,
    device: str = "auto",
) -> GroupFits:
    """One regression for the rows of each label. A group that fails has NaN, and a status that says why."""
    x, y = to_floats(x, "x", matrix=True), to_floats(y, "y")
    codes, names = to_codes(labels)
    problem = to_problem(x, y, sample_weight, alpha, fit_intercept, to_device(device))
    found = _core.fit_groups(problem, codes, bool(statistics))
    fits: dict[str, Any] = {name: found[name][:, 0].astype(np.int64) for name in ("ranks", "rows", "statuses")}
    fits["statuses"] = _STATUSES[fits["statuses"]]
    for name in found.keys() & {"coefficients", "std_errors"}:
        fits[name] = found[name].reshape(-1, *y.shape[1:], x.shape[1])
    for name in found.keys() & {"intercepts", "intercept_std_errors", "r_squared"}:
        fits[name] = found[name].reshape(-1, *y.shape[1:])
    return GroupFits(labels=found["labels"] if names is None else names, **fits)
