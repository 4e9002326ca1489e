"""What all estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _core
from ._arrays import empty_beside, export, on_gpu, to_device, to_floats, to_host, to_problem


class LinearModel(MultiOutputMixin, RegressorMixin, BaseEstimator):
    device: str
    fit_intercept: bool

    def _device(self, x: Any) -> _core.Device:
        return to_device(str(self.device), None if on_gpu(x) else getattr(self, "n_jobs", None))

    def _problem(self, x: Any, y: Any, weights: Any, alpha: float = 0.0) -> _core.Problem:
        tolerance = getattr(self, "rank_tolerance", 0.0)
        return to_problem(x, y, weights, alpha, self.fit_intercept, self._device(x), tolerance)

    def _features(self, X: Any, *, reset: bool) -> Any:
        if hasattr(X, "columns"):  # Names first: a missing column says more than the NaN in its place.
            validate_data(self, X, reset=reset, skip_check_array=True)
            return to_floats(X, "X", matrix=True)
        x = to_floats(X, "X", matrix=True)
        plain = x is X and not hasattr(self, "feature_names_in_")
        if plain and reset:
            self.n_features_in_ = x.shape[1]
        elif not plain or x.shape[1] != self.n_features_in_:
            validate_data(self, x, reset=reset, skip_check_array=True)
        return x

    def _data(self, X: Any, y: Any, *, reset: bool = True) -> tuple[Any, Any]:
        if getattr(self, "positive", False):
            raise ValueError("linreg does not support positive=True")
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if reset:
            # A fit that fails must not leave the last one's coefficients under the new one's column names.
            for name in ("coef_", "_statistics", "_stream"):
                self.__dict__.pop(name, None)
        return self._features(X, reset=reset), to_floats(y, "y")

    def _keep(self, result: dict[str, Any], y: Any) -> None:
        intercepts = result["intercepts"]
        self.coef_ = result["coefficients"].reshape(*y.shape[1:], -1).copy()
        self.intercept_ = intercepts[0] if y.ndim == 1 else intercepts.copy()
        self.rank_ = result["rank"]
        self.n_passes_ = result["passes"]
        self.device_ = ("cpu", "cuda")[result["device"]]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check takes as long as a small prediction.
            check_is_fitted(self)

    def predict(self, X: Any) -> Any:
        """X @ coef_.T + intercept_, in X's own precision and on its device."""
        self._check_fitted()
        x = self._features(X, reset=False)
        w = np.ascontiguousarray(self.coef_, np.float64)
        b = np.full(w.shape[:-1] or 1, self.intercept_, np.float64)
        out = empty_beside(x, (x.shape[0], *w.shape[:-1]))
        _core.predict(export(x), w, b, export(out), self._device(x))
        return out

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2, averaged over the targets."""
        weights = None if sample_weight is None else to_host(sample_weight)
        return float(r2_score(to_host(y), to_host(self.predict(X)), sample_weight=weights))
