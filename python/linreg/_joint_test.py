"""Tests of linear restrictions on a summary."""

from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._arrays import to_parameters
from ._columns import column_names
from ._order import require_column_order, require_value_order


class JointTest(NamedTuple):
    """`df_numerator` counts the restrictions that do not follow from the others. `reasons` explain a NaN."""

    f_statistic: float
    p_value: float
    df_numerator: int
    df_denominator: float
    reasons: tuple[str, ...] = ()


def joint_test(summary: dict[str, Any], names: list[str], restrictions: Any, values: Any, target: int) -> JointTest:
    if isinstance(restrictions, list | tuple) and restrictions and all(isinstance(row, str) for row in restrictions):
        restrictions = ", ".join(restrictions)
    if isinstance(restrictions, str):
        if values is not None:
            raise ValueError('restrictions in text hold their own values, as in "size = 0.5"')
        found = _core.test_text(summary, restrictions, names, target)
    else:
        require_column_order("restrictions", column_names(restrictions), "the fitted X", names)
        require_value_order("restrictions", restrictions, "the fitted X", names)
        matrix = np.atleast_2d(to_parameters(restrictions, "restrictions"))
        sums = np.full(len(matrix), values or 0.0) if np.ndim(values) == 0 else to_parameters(values, "values")
        if sums.size != len(matrix):
            raise ValueError(f"there are {len(matrix)} restrictions, but {sums.size} values")
        found = _core.test_matrix(summary, matrix, np.asarray(sums, np.float64), target)
    f_statistic, p_value, df_numerator, df_denominator, reasons = found
    return JointTest(f_statistic, p_value, int(df_numerator), df_denominator, tuple(_core.explain(reasons)))
