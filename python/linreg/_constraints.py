"""Bounds, equalities and the shape of a ridge, from an estimator's parameters to the extension's options."""

from typing import Any

import numpy as np
from scipy import sparse

from ._arrays import Floats, to_parameters
from ._columns import column_names
from ._order import require_column_order, require_value_order

NO_ERRORS_UNDER_CONSTRAINTS = (
    "a fit with bounds, equalities or a general ridge has no standard errors, tests or intervals: "
    "those of least squares do not hold at a bound or under a penalty"
)


def _pair(value: Any, name: str, form: str) -> tuple[Any, Any]:
    if hasattr(value, "lb") and hasattr(value, "ub") and name == "bounds":  # scipy.optimize.Bounds
        return tuple(side.item() if side.size == 1 else side for side in (value.lb, value.ub))
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise ValueError(f"{name} must be a pair, {form}")
    return value[0], value[1]


class Columns:
    """Checks values for each column against the shape and the column names of a fit."""

    def __init__(self, features: int, y: Any, names: list[str] | None) -> None:
        self.features, self.names = features, names
        self.targets = y.shape[1] if y.ndim == 2 else 1

    def each(self, values: Any, name: str, absent: float | None = None) -> Floats | None:
        """One number, one for each column, or an array like `coef_`. In a list, None stands for `absent`."""
        if values is None:
            return None
        require_value_order(name, values, "X", self.names)
        require_column_order(name, column_names(values), "X", self.names)
        if absent is not None and isinstance(values, list | tuple):
            values = [absent if value is None else value for value in values]
        found = to_parameters(values, name)
        if found.shape not in ((1,), (self.features,), (self.targets, self.features)):
            raise ValueError(
                f"X has {self.features} columns, but {name} has the shape {found.shape}: "
                "give one number, one for each column, or an array like coef_"
            )
        return found

    def matrix(self, values: Any, name: str) -> Floats:
        require_column_order(name, column_names(values), "X", self.names)
        if np.ndim(values) == 1:
            require_value_order(name, values, "X", self.names)
        found = np.atleast_2d(to_parameters(values.toarray() if sparse.issparse(values) else values, name))
        if found.ndim != 2 or found.shape[1] != self.features:
            raise ValueError(f"X has {self.features} columns, but {name} has the shape {found.shape}")
        return found

    def bounds(self, bounds: Any, positive: Any) -> dict[str, Any]:
        if not isinstance(positive, bool | np.bool_):
            raise ValueError(f"positive must be True or False, not {positive!r}")
        lower, upper = (None, None) if bounds is None else _pair(bounds, "bounds", "(lower, upper)")
        return {
            "lower": self.each(lower, "the lower bound", -np.inf),
            "upper": self.each(upper, "the upper bound", np.inf),
            "positive": bool(positive),
        }

    def equalities(self, equalities: Any) -> dict[str, Any]:
        if equalities is None:
            return {}
        rows, values = _pair(equalities, "equalities", "(C, e) for C @ coef = e")
        matrix, wanted = self.matrix(rows, "the matrix of equalities"), to_parameters(values, "equalities")
        if np.ndim(values) == 0:
            wanted = np.repeat(wanted, len(matrix))
        return {"equalities": matrix, "equality_values": wanted}


class Constrainable:
    """The parameters that constrain a fit. An estimator that lacks one, or was pickled without it, has these."""

    positive: bool = False
    bounds: Any = None
    equalities: Any = None
    penalty_factors: Any = None
    penalty_matrix: Any = None
    prior: Any = None

    def _is_constrained(self) -> bool:
        return bool(self.positive) or not (
            self.bounds is self.equalities is self.penalty_factors is self.penalty_matrix is self.prior is None
        )

    def _constraints(self, columns: Columns, alphas: Floats) -> tuple[float, dict[str, Any]]:
        """The ridge and the constraints, for one alpha or one for each target."""
        options = {**columns.bounds(self.bounds, self.positive), **columns.equalities(self.equalities)}
        factors = columns.each(self.penalty_factors, "penalty_factors")
        matrix = None if self.penalty_matrix is None else columns.matrix(self.penalty_matrix, "penalty_matrix")
        shape = {"penalty_factors": factors, "penalty_matrix": matrix, "prior": columns.each(self.prior, "prior")}
        if alphas.size == 1:
            return alphas.item(), {**options, **(shape if alphas.item() != 0 else {})}
        if alphas.shape != (columns.targets,):
            raise ValueError(f"there are {alphas.size} values of alpha, but y has {columns.targets} targets")
        if matrix is not None:
            raise ValueError("with a penalty_matrix, alpha must be one number")
        if not np.all(np.isfinite(alphas) & (alphas >= 0)):
            raise ValueError("alpha must be finite and not negative")
        shape["penalty_factors"] = alphas[:, None] * (1.0 if factors is None else factors) * np.ones(columns.features)
        return 1.0, {**options, **shape}
