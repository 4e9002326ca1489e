"""`partial_fit`: the exact fit of rows that come in chunks."""

import warnings
from functools import partial
from typing import Any, TypeVar

import numpy as np

from . import _core
from ._arrays import to_options
from ._backlog import Backlog, is_ordinary, peaks_of
from ._closed_form import ClosedForm
from ._columns import column_names
from ._libraries import is_single
from ._summary import Deferred
from ._transactions import all_or_nothing, one_at_a_time

Model = TypeVar("Model", bound="Streaming")

# The attributes that come from solving a stream.
_SOLVED = frozenset(
    "coef_ intercept_ rank_ condition_ dependencies_ estimated_error_ n_iter_ n_passes_ device_".split()
    + ["_statistics", "_has_intercept"]
)


class SolvedOnDemand:
    """Stands for a fitted attribute that an estimator lacks. While chunks wait in a backlog, it makes their fit.

    A `__getattr__` would do the same, but slows the use of every attribute.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        held, name = estimator.__dict__, self._name
        if name in held:  # Another thread has just stored it.
            return held[name]
        if "_backlog" in held:
            return held["_backlog"].fitted()[name]
        raise AttributeError(f"{type(estimator).__name__!r} object has no attribute {name!r}")


class Streaming(ClosedForm):
    _stream: _core.Accumulator
    _check_parameters: Any

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        backlog = state.pop("_backlog", None)
        return state if backlog is None else {**backlog.fitted(), "_stream": backlog.stream(), **state}

    def _further_data(self, X: Any, y: Any, weights: Any, mask: Any) -> tuple[Any, Any]:
        """X and y for a chunk that follows others."""
        self._require_supervised(y)
        x, targets = self._features(X, reset=False), self._targets(X, y, weights, mask)
        # The first chunk that has column names sets their order.
        self._feature_columns = self._feature_columns or column_names(X)
        self._target_columns = self._target_columns or column_names(y)
        self._target_was_single = self._target_was_single and is_single(targets)
        return x, targets

    @one_at_a_time
    @all_or_nothing
    def partial_fit(self: Model, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None) -> Model:
        """Adds rows to those of earlier calls, and fits them all. A chunk that is refused changes nothing.

        Short chunks of wide data are checked and copied, and fitted together when the fit is first used.
        Several threads may call it at once; their chunks are added in turn.
        """
        self._check_parameters()
        backlog = self.__dict__.pop("_backlog", None)
        if "_stream" in self.__dict__:
            backlog = Backlog(self._stream, self.n_features_in_, np.size(self.intercept_))
        if backlog is not None:
            x, y = self._further_data(X, y, sample_weight, mask)
        elif self.__sklearn_is_fitted__():
            self._features(X, reset=False)  # scikit-learn's rule: only `fit` may change the columns.
            x, y = self._first_data(X, y, sample_weight, mask)
            warnings.warn("partial_fit starts afresh: it does not have the rows that were given to fit", stacklevel=4)
        else:
            x, y = self._first_data(X, y, sample_weight, mask)
        if getattr(self, "covariance", "classical") != "classical":
            raise ValueError("partial_fit gives classical standard errors only")
        if self.lags is not None or self.durbin_watson:
            raise ValueError("partial_fit keeps no rows, so it takes neither lags nor durbin_watson")
        is_first = backlog is None
        backlog = backlog or Backlog(None, x.shape[1], y.shape[1] if y.ndim == 2 else 1)
        if self._puts_off(x, y, sample_weight, mask, backlog, is_first):
            return self
        self._stream = stream = backlog.stream().added(self._problem(x, y, sample_weight, mask))
        if self._is_constrained():
            self._fit_constrained(x, y, sample_weight, mask, stream)
        else:
            self._solve(stream, y, self._stream_options(x))
        return self

    def _stream_options(self, x: Any) -> dict[str, Any]:
        return to_options(self._alpha(), self.fit_intercept, self._device(x), self.rank_tolerance)

    def _solve(self, stream: _core.Accumulator | Backlog, y: Any, options: dict[str, Any]) -> dict[str, Any]:
        self._keep(stream.solve(options), y, Deferred(partial(stream.summarize, options)))
        return {name: self.__dict__[name] for name in _SOLVED}

    def _puts_off(self, x: Any, y: Any, weights: Any, mask: Any, backlog: Backlog, is_first: bool) -> bool:
        """Leaves the chunk and the fit for later, if that saves time and nothing speaks of an error."""
        if self._is_constrained() or (grown := backlog.followed_by(x, y, weights, mask)) is None:
            return False
        backlog, rows = grown
        peaks, earlier = peaks_of(rows), self.__dict__.get("_peaks")
        self._peaks = peaks if earlier is None else np.maximum(peaks, earlier)
        if is_first:
            earlier = np.minimum(peaks_of(rows[::2]), peaks_of(rows[1::2]))
        if earlier is None or not is_ordinary(rows, peaks, earlier):
            return False
        options, one = self._stream_options(x), np.ones((1, 1))
        _core.Accumulator(1, 1).added(self._problem(one, one, None, None)).solve(options)  # It checks the options.
        for name in (*_SOLVED, "_stream"):
            self.__dict__.pop(name, None)
        frozen = object.__new__(type(self))  # `set_params` must not change a fit that was asked for.
        frozen.__dict__ = self.__dict__.copy()
        backlog.finish = partial(frozen._solve, y=np.empty((0,) * y.ndim), options=options)
        backlog.device, self._backlog = options["device"], backlog
        return True


for _name in _SOLVED:
    setattr(Streaming, _name, SolvedOnDemand(_name))
