"""New targets on the same x, without a new fit."""

from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from . import _core
from ._arrays import Floats, to_device, to_floats, to_mask, to_options, to_weights
from ._libraries import export
from ._order import index_of, require_row_order


class Solution(NamedTuple):
    coef: Floats
    intercept: Floats | float


class Factorization:
    """The part of a least-squares or ridge fit that does not depend on y.

    It borrows `x`, `sample_weight` and `mask`, and keeps them alive. Do not change their values while it is in use:
    that is not noticed, and gives wrong results. Threads may share it.
    """

    def __init__(
        self,
        x: Any,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        *,
        sample_weight: Any = None,
        mask: Any = None,
        rank_tolerance: float = 0.0,
        device: str = "auto",
        tolerance: float = 0.0,
    ) -> None:
        require_row_order(("x", "sample_weight", "mask"), x, sample_weight, mask)
        self._row_labels = [SimpleNamespace(index=index_of(given)) for given in (x, sample_weight, mask)]
        x = to_floats(x, "x", matrix=True, may_be_empty=True)
        options = to_options(alpha, fit_intercept, to_device(device), rank_tolerance, tolerance)
        options["weights"] = export(to_weights(sample_weight, x.shape[0]))
        options["mask"] = export(to_mask(mask, x.shape[0]))
        self._factor = _core.Factorization(export(x), options)

    @property
    def rank(self) -> int:
        """As `LinearRegression.rank_`."""
        return self._factor.rank()

    @property
    def condition(self) -> float:
        """As `LinearRegression.condition_`."""
        return self._factor.condition()

    def solve(self, y: Any) -> Solution:
        """The `coef_` and `intercept_` of a fit to y, on the host, from one read of x unless the data is hard.

        A y of the shape (n,) gives (d,) and a number, and one of (n, k) gives (k, d) and (k,).
        """
        require_row_order(("x", "sample_weight", "mask", "y"), *self._row_labels, y)
        y = to_floats(y, "y")
        coef, intercepts = self._factor.solve(export(y))
        if y.ndim == 1:
            return Solution(coef, intercepts[0])
        return Solution(coef.reshape(len(intercepts), len(coef) // len(intercepts)), intercepts)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Factorization borrows x, so it cannot be pickled or copied: make another from x")
