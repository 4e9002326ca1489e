"""Fits in a window that moves along the rows."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Floats, to_device, to_floats, to_problem
from ._covariance import to_count
from ._functions import STATUSES, to_reasons
from ._labels import to_codes
from ._order import require_row_order


class RollingFits:
    """Each array lies on the host, and has an entry for each row: the fit of the window that ends there.

    Where none ends, the estimates are NaN and the status is "empty". Without `statistics`, those are None.
    """

    def __init__(self, members: dict[str, Any], targets: tuple[int, ...], features: int) -> None:
        def of_terms(name: str) -> Floats:
            values: Floats = members.get(name, np.empty(0))
            return values.reshape(len(members["ranks"]), *targets, features)

        def of_targets(name: str) -> Floats:
            values: Floats = members[name]
            return values.reshape(-1, *targets)

        self._members = members
        self.coefficients = of_terms("coefficients")
        self.intercepts = of_targets("intercepts")
        has_statistics = "r_squared" in members
        self.std_errors = of_terms("std_errors") if has_statistics else None
        self.intercept_std_errors = of_targets("intercept_std_errors") if has_statistics else None
        self.r_squared = of_targets("r_squared") if has_statistics else None

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        return np.array(self._members["ranks"][:, 0], np.int64)

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """The length of the window, with its rows of weight zero and those that the mask leaves out."""
        return np.array(self._members["rows"][:, 0], np.int64)

    @cached_property
    def statuses(self) -> NDArray[Any]:
        """As in GroupFits."""
        return STATUSES[np.array(self._members["statuses"][:, 0], np.int64)]

    @cached_property
    def reasons(self) -> NDArray[Any] | None:
        """As in GroupFits."""
        return to_reasons(self._members["reasons"]) if "reasons" in self._members else None


def fit_rolling(
    x: Any,
    y: Any,
    window: int,
    *,
    expanding: bool = False,
    step: int = 1,
    labels: Any = None,
    sample_weight: Any = None,
    mask: Any = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    statistics: bool = False,
    rank_tolerance: float = 0.0,
    device: str = "auto",
) -> RollingFits:
    """One regression for each run of `window` consecutive rows, at a cost that does not depend on the window.

    With `expanding`, every window starts at the first row, and `window` is the length of the shortest. After the first
    full window, one in `step` is fitted. With `labels`, the rows of each label are a series of their own. A row that
    `mask` leaves out keeps its place in the windows. `statistics` adds classical standard errors and R².
    """
    require_row_order(("x", "y", "labels", "sample_weight", "mask"), x, y, labels, sample_weight, mask)
    x, y = to_floats(x, "x", matrix=True, may_be_empty=True), to_floats(y, "y")
    rolling = {"expanding": bool(expanding), "step": to_count(step, "step"), "statistics": bool(statistics)}
    codes = None if labels is None else to_codes(labels, "labels")[0]
    if codes is not None and len(codes) != x.shape[0]:
        raise ValueError(f"x has {x.shape[0]} rows, but there are {len(codes)} labels")
    problem = to_problem(x, y, sample_weight, alpha, fit_intercept, to_device(device), rank_tolerance, mask)
    found = _core.fit_rolling(problem, to_count(window, "window"), {**rolling, "labels": codes})
    return RollingFits(found, tuple(y.shape[1:]), x.shape[1])
