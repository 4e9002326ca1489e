"""Short chunks of a wide stream, which wait to join it together.

Many rows join a factor through their Gram matrix for half the work that few do, and a solve for each chunk would cost
more than either.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._arrays import Floats, to_mask, to_weights
from ._libraries import on_gpu

# Under so many values in the factor, adding and solving take about as long as checking a chunk here does.
_LEAST_FACTOR_VALUES = 8192
# For each column of X: the most rows of a chunk that waits, and of all that do. Those then take as much memory as a
# solve, and their Gram matrix several times as long.
_MOST_CHUNK_ROWS, _MOST_ROWS = 4, 8
# Past so many for each column, a fit of all rows after each chunk would cost more than keeping a factor does.
_MOST_FITTED_ROWS = 2
# A stream may refuse values that dwarf the rest of their column by more than this, or that are far from 1. Those never
# wait, so that the call which brings them is the one that fails.
_MOST_GROWTH, _RANGE = 1e3, 1e50


def peaks_of(rows: Floats) -> Floats:
    """For rows of [s X Y], the largest weighted magnitude in each column. A bad value leaves one that is not finite."""
    with np.errstate(all="ignore"):
        weighted = rows if np.all(rows[:, 0] == 1) else rows * np.sqrt(rows[:, :1])
        return np.asarray(np.maximum(weighted.max(axis=0, initial=0), -weighted.min(axis=0, initial=0)))


def is_ordinary(rows: Floats, peaks: Floats, earlier: Floats) -> bool:
    """Whether these rows, which have the `peaks`, may wait after some that had the `earlier` ones."""
    sizes = np.concatenate([peaks, rows[:, 0]])
    in_range = np.all((sizes == 0) | ((sizes > 1 / _RANGE) & (sizes < _RANGE)))
    return bool(in_range and peaks[0] > 0 and np.all((earlier == 0) | (peaks / _MOST_GROWTH <= earlier)))


class Backlog:
    """A stream and the rows that wait for it. A longer backlog shares the buffer, and writes only past these rows."""

    device: _core.Device
    finish: Callable[["Backlog"], dict[str, Any]]  # Gives the attributes of its fit.

    def __init__(self, stream: _core.Accumulator | None, features: int, targets: int) -> None:
        # The stream, the buffer and its number of rows are one value, since a thread that reads the fit replaces them.
        self._held: tuple[_core.Accumulator | None, Floats | None, int] = stream, None, 0
        self._features, self._targets = features, targets
        self._fitted: dict[str, Any] | None = None

    def followed_by(self, x: Any, y: Any, weights: Any, mask: Any) -> "tuple[Backlog, Floats] | None":
        """A backlog with this chunk too, and its rows of [s X Y]. None unless it is short, wide and on the host."""
        (n, d), targets, (stream, buffer, count) = x.shape, self._targets, self._held
        if d * (d + targets) < _LEAST_FACTOR_VALUES or type(x) is not np.ndarray or x.dtype.kind not in "fiu":
            return None
        weights, mask = to_weights(1.0 if weights is None else weights, n), to_mask(mask, n)
        if n > _MOST_CHUNK_ROWS * d or any(map(on_gpu, (y, weights, mask))):
            return None
        if weights.shape != (n,) or (y.shape != (n, targets) and (*y.shape, 1) != (n, targets)):
            return None
        if mask is not None:
            x, y, weights = x[mask], y[mask], weights[mask]
        if count + len(x) > _MOST_ROWS * d:
            stream, buffer, count = self.stream(), None, 0
        if buffer is None:
            buffer = np.empty((_MOST_ROWS * d, 1 + d + targets))
        rows = buffer[count : count + len(x)]
        rows[:, 0], rows[:, 1 : 1 + d], rows[:, 1 + d :] = weights, x, y.reshape(-1, targets)
        longer = Backlog(stream, d, targets)
        longer._held = stream, buffer, count + len(x)
        return longer, rows

    def stream(self) -> _core.Accumulator:
        """With all the rows."""
        stream, buffer, count = self._held
        stream = stream or _core.Accumulator(self._features, self._targets)
        if buffer is not None:
            stream = stream.added(self._problem(buffer[:count], {"device": self.device}))
            self._held = stream, None, 0
        return stream

    def solve(self, options: dict[str, Any]) -> dict[str, Any]:
        """While all rows wait and are not many more than the columns, they are fitted faster without a factor."""
        stream, buffer, count = self._held
        if stream is None and buffer is not None and count <= _MOST_FITTED_ROWS * self._features:
            return _core.fit(self._problem(buffer[:count], options))
        return self.stream().solve(options)

    def summarize(self, options: dict[str, Any]) -> dict[str, Any]:
        return self.stream().summarize(options)

    def _problem(self, rows: Floats, options: dict[str, Any]) -> _core.Problem:
        s, x, y = np.split(rows, [1, 1 + self._features], axis=1)
        return _core.Problem(x, y, options if np.all(s == 1) else {**options, "weights": s[:, 0]})

    def fitted(self) -> dict[str, Any]:
        if self._fitted is None:
            self._fitted = self.finish(self)
        return self._fitted
