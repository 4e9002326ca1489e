"""Gradient descent."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from . import _core
from ._base import LinearModel
from ._transactions import all_or_nothing


class DescentRegressor(LinearModel):
    """Minimises the objective of `Ridge(alpha)` by gradient descent.

    Without a `learning_rate` it chooses its own steps, and runs until it converges or for `max_iter` epochs. With
    one, it takes the textbook steps on the mean squared error. A `batch_size` needs both.
    """

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        fit_intercept: bool = True,
        learning_rate: float | None = None,
        max_iter: int | None = None,
        batch_size: int | None = None,
        random_state: Any = 0,
        device: str = "auto",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.random_state = random_state
        self.device = device

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None) -> "DescentRegressor":
        x, y = self._first_data(X, y, sample_weight, mask)
        seed = int(check_random_state(self.random_state).randint(2**31)) if self.batch_size else 0
        problem = self._problem(x, y, sample_weight, mask, self.alpha)
        options = {"learning_rate": self.learning_rate, "epochs": self.max_iter, "batch_size": self.batch_size}
        result = _core.descend(problem, {**options, "seed": seed})
        self._keep(result, y)
        self.loss_curve_ = result["losses"]
        self.n_iter_ = len(self.loss_curve_)
        self.converged_ = result["stop_reason"] == 0
        if not self.converged_ and not self.batch_size:
            message = f"descent stopped short of the minimum after {self.n_iter_} epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self
