"""What the lasso's estimators and paths share: from their parameters to the extension's options, and back."""

from numbers import Integral
from typing import Any

import numpy as np

from ._arrays import Floats, to_parameters
from ._constraints import Columns
from ._parameters import to_penalties

CHECKED_PARAMETERS = "l1_ratio fit_intercept precompute max_iter copy_X tol positive selection standardize".split()
NO_ERRORS_AFTER_SELECTION = (
    "a lasso or an elastic net has no standard errors, tests or intervals: "
    "those of least squares do not hold for columns that the data has selected"
)


def one_number(value: Any, name: str) -> Floats:
    if np.size(value) != 1 or isinstance(value, str):
        raise ValueError(f"{name} must be one number, not {value!r}")
    return to_parameters(value, name).ravel()


def penalty_options(model: Any, y: Any) -> dict[str, Any]:
    """What every one of these estimators says of its penalty, but for its strength and mix."""
    columns = Columns(model.n_features_in_, y, model._feature_columns)
    return {
        **columns.bounds(model.bounds, model.positive),
        "penalty_factors": columns.each(model.penalty_factors, "penalty_factors"),
        "standardize": bool(model.standardize),
    }


def grid_options(alphas: Any, n_alphas: int | None, eps: float) -> dict[str, Any]:
    """`alphas` are the penalties or their number. Before version 1.7, scikit-learn had `n_alphas` for that."""
    if alphas is None or isinstance(alphas, Integral):
        count = n_alphas if n_alphas is not None else 100 if alphas is None else int(alphas)
        return {"path_length": count, "path_ratio": float(eps)}
    return {"penalties": -np.sort(-to_penalties(alphas, may_be_zero=True))}


def keep_selection(model: Any, result: dict[str, Any]) -> None:
    gaps = result["duality_gaps"]
    model.dual_gap_ = float(gaps[0]) if len(gaps) == 1 else gaps
    model.n_iter_ = max(result["steps"], 1)
