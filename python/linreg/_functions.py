"""The calls that need no estimator."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Floats, to_device, to_floats, to_intercepts, to_parameters, to_problem
from ._columns import column_names
from ._labels import to_codes
from ._order import require_column_order, require_row_order, require_value_order

STATUSES = np.array(["ok", "rank_deficient", "empty", "bad_data", "overflow"], object)


class Gradient(NamedTuple):
    coef: Floats
    intercept: Floats | float
    loss: float


def _require_model_order(x: Any, y: Any, coef: Any, intercept: Any) -> None:
    features, targets = column_names(x), column_names(y)
    if (columns := column_names(coef)) is None:
        require_value_order("coef", coef, "x", features)
    else:
        require_column_order("coef", columns, "x", features)
        require_value_order("coef", coef, "y", targets)
    require_value_order("intercept", intercept, "y", targets)


def gradient(
    x: Any,
    y: Any,
    coef: Any,
    intercept: Any = 0.0,
    *,
    sample_weight: Any = None,
    mask: Any = None,
    alpha: float = 0.0,
    device: str = "auto",
) -> Gradient:
    """The gradient of the mean squared error plus (alpha / n) ||coef||^2, and that loss, in one read of x.

    `coef` has the shape (d,), or (targets, d). A `mask` keeps the rows where it is True. The results lie on the host.
    """
    are_plain = type(x) is np.ndarray and type(y) is np.ndarray
    if not are_plain or mask is not None:
        require_row_order(("x", "y", "sample_weight", "mask"), x, y, sample_weight, mask)
    if not are_plain:
        _require_model_order(x, y, coef, intercept)
    x, y = to_floats(x, "x", matrix=True), to_floats(y, "y")
    w = to_parameters(coef, "coef")
    k = y.shape[1] if y.ndim == 2 else 1
    if not (k == 1 and w.shape == x.shape[1:]) and w.shape != (k, x.shape[1]):
        raise ValueError(f"coef has the shape {w.shape}, but there are {k} targets and {x.shape[1]} columns")
    problem = to_problem(x, y, sample_weight, alpha, True, to_device(device), mask=mask)
    of_w, of_b, loss = _core.gradient(problem, w, to_intercepts(intercept, k))
    return Gradient(of_w, of_b[0], loss) if w.ndim == 1 else Gradient(of_w.reshape(w.shape), of_b, loss)


class GroupFits(NamedTuple):
    """One entry for each group, on the host. The labels are sorted, if they can be compared."""

    labels: NDArray[Any]
    coefficients: Floats
    intercepts: Floats
    ranks: NDArray[np.int64]
    rows: NDArray[np.int64]
    statuses: NDArray[Any]
    std_errors: Floats | None = None
    intercept_std_errors: Floats | None = None
    r_squared: Floats | None = None
    reasons: NDArray[Any] | None = (
        None  # For each group that was fitted, a tuple with a sentence for each cause of NaN.
    )


def to_reasons(column: Floats) -> NDArray[Any]:
    kinds, places = np.unique(column[:, 0], return_inverse=True)
    return np.fromiter((tuple(_core.explain(int(kind))) for kind in kinds), object)[places]


def fit_groups(
    x: Any,
    y: Any,
    labels: Any,
    *,
    sample_weight: Any = None,
    mask: Any = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    statistics: bool = False,
    device: str = "auto",
) -> GroupFits:
    """One regression for the rows of each label. A group that fails has NaN, and a status that says why."""
    require_row_order(("x", "y", "labels", "sample_weight", "mask"), x, y, labels, sample_weight, mask)
    x, y = to_floats(x, "x", matrix=True, may_be_empty=True), to_floats(y, "y")
    codes, names = to_codes(labels, "labels")
    problem = to_problem(x, y, sample_weight, alpha, fit_intercept, to_device(device), mask=mask)
    found = _core.fit_groups(problem, {"labels": codes, "statistics": bool(statistics)})
    fits: dict[str, Any] = {name: found[name][:, 0].astype(np.int64) for name in ("ranks", "rows", "statuses")}
    fits["statuses"] = STATUSES[fits["statuses"]]
    for name in ("coefficients", "std_errors") if statistics else ("coefficients",):
        fits[name] = found.get(name, np.empty(0)).reshape(len(found["labels"]), *y.shape[1:], x.shape[1])
    if statistics:
        fits["reasons"] = to_reasons(found["reasons"])
    for name in found.keys() & {"intercepts", "intercept_std_errors", "r_squared"}:
        fits[name] = found[name].reshape(-1, *y.shape[1:])
    return GroupFits(labels=found["labels"] if names is None else names, **fits)
