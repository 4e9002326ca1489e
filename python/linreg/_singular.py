"""The singular values of X, from the basis that a fit keeps for its intervals. So they need neither X nor a pass."""

from typing import Any

import numpy as np

from ._arrays import Floats


def singular_values(statistics: dict[str, Any], features: int, dependencies: Any) -> Floats:
    """In descending order, with 0 for a constant. The basis B makes X orthonormal, so they are those of B^-1."""
    if any(is_exact and len(columns) > 1 for columns, is_exact in dependencies):
        raise ValueError("the statistics leave out dependent columns; see rank_ and dependencies_")
    basis = statistics["uncertainty"]["basis"].reshape(-1, 1 + features).T[1:]
    # The intercept and constant columns have zeros. Inverting first keeps the digits of the large values.
    values = np.linalg.svd(np.linalg.inv(basis[basis.any(axis=1)][:, basis.any(axis=0)]), compute_uv=False)
    rows = statistics["rows"] + statistics.get("rows_of_weight_zero", 0)
    return np.pad(values, (0, min(rows, features) - len(values)))
