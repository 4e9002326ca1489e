"""The columns of a pandas or Polars frame as pandas Series, and results as the frame's own library has them."""

import difflib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ._arrays import Floats
from ._covariance import ways_of
from ._labels import Codes
from ._order import require_row_order

# What pandas infers for columns that hold numbers, or nothing.
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")


def nearest(name: str, known: Iterable[str]) -> str:
    """The few that are most like `name`, for a message."""
    by_folded = {other.casefold(): other for other in known}
    return ", ".join(repr(by_folded[other]) for other in difflib.get_close_matches(name.casefold(), by_folded, 3, 0))


def is_polars(values: Any) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(values, polars.DataFrame | polars.LazyFrame | polars.Series)


def _from_polars(column: Any) -> Any:
    """Polars' own `to_pandas` needs PyArrow, which may be absent."""
    polars = sys.modules["polars"]
    if column.dtype in (polars.String, polars.Categorical):
        text = column.cast(polars.String)
        column = text.cast(polars.Enum(text.drop_nulls().unique().sort()))
    if column.dtype == polars.Enum:
        codes = column.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, column.dtype.categories.to_list())
    if str(column.dtype).endswith("Int128") or column.dtype.is_nested():
        return np.fromiter(column.to_list(), object, len(column))
    if column.dtype.is_integer() and column.null_count():  # As floats, long codes would merge.
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    return column.to_numpy()


def to_series(values: Any) -> Any:
    """With its positions as its index, since formulaic matches rows by their labels, and those may repeat."""
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    return pd.Series(_from_polars(values) if is_polars(values) else values, copy=False)


def as_quantities(column: Any) -> Any:
    """Numbers as float64, in which a square cannot wrap around as an integer's does. Other columns stay as they are."""
    if column.dtype == np.float64 or pd.api.types.infer_dtype(column) not in _NUMBERS:
        return column
    return pd.Series(column.to_numpy(np.float64, na_value=np.nan), copy=False)


class Frame:
    """It converts only the columns that are asked for."""

    def __init__(self, frame: Any) -> None:
        if isinstance(frame, Mapping):
            frame = pd.DataFrame(frame)
        self.is_polars = is_polars(frame)
        if self.is_polars and hasattr(frame, "collect"):
            frame = frame.collect()
        if not isinstance(frame, pd.DataFrame) and not (self.is_polars and hasattr(frame, "columns")):
            raise TypeError(f"a formula needs a pandas or Polars DataFrame, not {type(frame).__name__}")
        self.native = frame
        self.rows = len(frame)
        self.places: dict[str, list[int]] = {}
        for place, name in enumerate(frame.columns):
            self.places.setdefault(str(name), []).append(place)
        self._columns: dict[str, Any] = {}

    def column(self, name: str) -> Any:
        if name not in self.places:
            raise ValueError(f"there is no column {name!r}; the nearest are {nearest(name, self.places)}")
        if name not in self._columns:
            place, *others = self.places[name]
            if others:
                raise ValueError(f"columns {place} and {others[0]} are both named {name!r}: rename one")
            self._columns[name] = to_series(self.native[:, place] if self.is_polars else self.native.iloc[:, place])
        return self._columns[name]

    def by_position(self, value: Any) -> Any:
        """A Series with the frame's index gets that of the columns here, so that arithmetic pairs the right rows."""
        if self.is_polars or not isinstance(value, pd.Series):
            return value
        require_row_order(("frame", "a Series in context"), self.native, value)
        return to_series(value) if value.index.equals(self.native.index) else value

    def _per_row(self, given: Any, role: str) -> Any:
        if isinstance(given, str):
            return self.column(given)
        require_row_order(("frame", role), self.native, given)
        if not hasattr(given, "__len__") or getattr(given, "ndim", 1) != 1 or len(given) != self.rows:
            raise ValueError(f"{role} must name a column, or have a value for each of the {self.rows} rows")
        return to_series(given)

    def weights(self, given: Any) -> Floats:
        """From a column's name, or a value for each row. NaN marks a gap."""
        column = as_quantities(self._per_row(given, "weights"))
        if column.dtype != np.float64:
            raise ValueError(f"weights must be numbers, not {column.dtype}")
        weights: Floats = column.to_numpy()
        if np.any(bad := (weights < 0) | np.isinf(weights)):
            raise ValueError(f"{self.row_name(int(np.argmax(bad)))} has the weight {weights[np.argmax(bad)]}")
        return weights

    def split(self, labels: Any) -> list[Any]:
        """Each column of labels, as a name or as values. There may be none, one, a list of two, or a table."""
        if isinstance(labels, list | tuple) and len(labels) <= 2:
            return list(labels)
        if len(getattr(labels, "shape", ())) == 2:
            return [getattr(labels, "iloc", labels)[:, j] for j in range(labels.shape[1])]
        return ways_of(labels)

    def codes(self, given: Any, role: str) -> Codes:
        """An integer for each distinct label, and -1 for a gap."""
        return np.asarray(pd.factorize(self._per_row(given, role))[0], np.int64)

    def row_name(self, row: int) -> str:
        label = row if self.is_polars else self.native.index[row : row + 1].tolist()[0]
        return f"row {row}" if str(label) == str(row) else f"row {row} (index {label!r})"

    def beside(self, columns: dict[str, Any]) -> Any:
        """Values for each row: a Series, or for several columns a frame. NaN becomes Polars' null."""
        if self.is_polars:
            made = sys.modules["polars"].DataFrame(columns, nan_to_null=True)
        else:
            made = pd.DataFrame(columns, index=self.native.index)
        return made[next(iter(columns))] if len(columns) == 1 else made
