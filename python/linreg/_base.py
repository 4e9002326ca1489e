"""What all estimators share."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from . import _core
from ._absorb import Category, match_effects
from ._arrays import is_ready, to_device, to_floats, to_intercepts, to_mask, to_problem, to_weights
from ._columns import column_names
from ._libraries import export, is_single, on_gpu, to_host, write_beside
from ._order import require_column_order, require_row_order

_OF_EARLIER_ROWS = ("_stream", "_backlog", "_peaks", "effects_")


class LinearEstimator(BaseEstimator):
    """What regressors and classifiers share."""

    device: str
    fit_intercept: bool

    # Whether a target of n x 1 gives flat coefficients and predictions, as scikit-learn's ridge estimators do.
    _flattens_one_target = False

    # What a fit notes of its input. Estimators that were pickled by version 0.1 have these defaults.
    _feature_columns: list[str] | None = None  # Unlike `feature_names_in_`, also for names that are not text.
    _target_columns: list[str] | None = None
    _target_was_single = False
    n_features_in_: int

    def _device(self, x: Any) -> _core.Device:
        return to_device(str(self.device), None if on_gpu(x) else getattr(self, "n_jobs", None))

    def _problem(
        self, x: Any, y: Any, weights: Any, mask: Any, alpha: float = 0.0, absorb: list[Any] | None = None
    ) -> _core.Problem:
        of_rank, of_terms = getattr(self, "rank_tolerance", 0.0), getattr(self, "tolerance", 0.0)
        return to_problem(x, y, weights, alpha, self.fit_intercept, self._device(x), of_rank, mask, of_terms, absorb)

    def _allows_no_features(self) -> bool:
        return False

    def _features(self, X: Any, *, reset: bool) -> Any:
        if is_ready(X, True) and X.ndim == 2 and not hasattr(self, "feature_names_in_"):
            # scikit-learn's validation would find nothing, and take longer than a small fit.
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        empty = self._allows_no_features() or (not reset and self.n_features_in_ == 0)
        if columns := column_names(X):
            # Names first: a missing column says more than the NaN in its place.
            validate_data(self, X, reset=reset, skip_check_array=True)
            if not reset:
                require_column_order("X", columns, "the fitted X", self._feature_columns)
            return to_floats(X, "X", matrix=True)
        x = to_floats(X, "X", matrix=True, may_be_empty=empty)
        validate_data(self, x, reset=reset, skip_check_array=True)
        return x

    def _targets(self, X: Any, y: Any, weights: Any, mask: Any) -> Any:
        """The targets of further rows, for an estimator that is fitted."""
        require_row_order(("X", "y", "sample_weight", "mask"), X, y, weights, mask)
        require_column_order("y", column_names(y), "the fitted y", self._target_columns)
        return to_floats(y, "y")

    def _require_supervised(self, y: Any) -> None:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")

    def _first_data(
        self, X: Any, y: Any, weights: Any, mask: Any, labels: Any = None, kind: str = "labels"
    ) -> tuple[Any, Any]:
        """X and y for a fit that owes nothing to earlier ones. `kind` names the argument with the rows' `labels`."""
        self._require_supervised(y)
        require_row_order(("X", "y", "sample_weight", "mask", kind), X, y, weights, mask, labels)
        x, targets = self._features(X, reset=True), to_floats(y, "y")
        if not self.__dict__.keys().isdisjoint(_OF_EARLIER_ROWS):
            for name in _OF_EARLIER_ROWS:
                self.__dict__.pop(name, None)
        self._feature_columns = None if x is X else column_names(X)
        self._target_columns = None if targets is y else column_names(y)
        self._target_was_single = is_single(targets)
        return x, targets

    def _keep(self, result: dict[str, Any], y: Any) -> None:
        intercepts = result["intercepts"]
        flat = y.ndim == 1 or (self._flattens_one_target and len(intercepts) == 1)
        coefficients = result["coefficients"]
        self.coef_ = (coefficients if flat else coefficients.reshape(len(intercepts), self.n_features_in_)).copy()
        # Beside flattened coefficients, scikit-learn keeps an array of one intercept if it fitted one.
        self.intercept_ = intercepts[0] if y.ndim == 1 or (flat and not self.fit_intercept) else intercepts.copy()
        if "rank" in result:
            self.rank_ = None if result["rank"] == -1 else result["rank"]
        if "estimated_error" in result:
            self.estimated_error_ = result["estimated_error"]
        self.n_passes_ = result["passes"]
        self.device_ = ("cpu", "cuda")[result["device"]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check takes as long as a small prediction.
            check_is_fitted(self)

    def _predict(self, x: Any, absorbed: list[Category] | None = None) -> Any:
        w = np.ascontiguousarray(self.coef_, np.float64)
        shape = (x.shape[0], *w.shape[:-1])
        b = to_intercepts(self.intercept_, shape[1:] or 1)
        if absorbed is not None:
            labels, effects = match_effects(getattr(self, "effects_", {}), absorbed)
            model = {"coefficients": w, "intercepts": np.full(shape[1:] or 1, b), "effects": effects}
            write = partial(_core.predict_absorbed, export(x), model, {"absorb": labels, "device": self._device(x)})
        elif "effects_" in self.__dict__:
            raise ValueError("the fit absorbed categories, so this call needs the labels of its rows as absorb")
        else:
            write = partial(_core.predict, export(x), w, b, self._device(x))
        return write_beside(x, shape, write, may_be_single=self._target_was_single)


class LinearModel(MultiOutputMixin, RegressorMixin, LinearEstimator):
    def predict(self, X: Any) -> Any:
        """X @ coef_.T + intercept_, on X's device: in float32 if X and the fitted y both are, and else in float64."""
        self._check_fitted()
        return self._predict(self._features(X, reset=False))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None) -> float:
        """R^2, averaged over the targets. With a `mask`, it copies the rows where that is True, and scores those."""
        predictions, keep = (self.predict(X), None) if mask is None else self._predict_kept(X, mask)
        return self._score(predictions, keep, X, y, sample_weight, mask)

    def _score(self, predictions: Any, keep: Any, X: Any, y: Any, sample_weight: Any, mask: Any) -> float:
        def as_doubles(values: Any) -> Any:  # scikit-learn would sum float32 in float32.
            return None if values is None else to_host(values).astype(np.float64, copy=False)

        targets = as_doubles(self._targets(X, y, sample_weight, mask))
        weights = as_doubles(to_weights(sample_weight, len(targets)))
        if keep is not None:
            check_consistent_length(keep, targets, weights)
            targets, weights = targets[keep], None if weights is None else weights[keep]
        return float(r2_score(targets, as_doubles(predictions), sample_weight=weights))

    def _predict_kept(self, X: Any, mask: Any) -> tuple[Any, Any]:
        """The predictions for the rows that a mask keeps, and that mask on the host."""
        self._check_fitted()
        x = self._features(X, reset=False)
        keep = to_host(to_mask(mask, x.shape[0]))
        return self._predict(x[keep]), keep
