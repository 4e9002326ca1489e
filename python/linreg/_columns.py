"""The names and types of the columns of an array or a table. No table library is imported."""

import datetime
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

# The names that pandas, Polars and Arrow give these types, alone or as the elements of a container.
_CONTAINERS = r"(sparse\[|array\(|list\()*"
_TIME = re.compile(_CONTAINERS + "(date|time|duration|period)", re.IGNORECASE)
_CATEGORY = re.compile(_CONTAINERS + "(categor|enum|dictionary)", re.IGNORECASE)
_TIME_OBJECTS = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)

_ABOUT_TIMES = (
    "dates, times or durations, which have no fixed unit as numbers. Convert them to numbers in a unit of your "
    "choice, the same for every call: for example (dates - start) / np.timedelta64(1, 'D') for days"
)
_ABOUT_CATEGORIES = (
    "categories, which are not quantities. Encode them, for example with OneHotEncoder, or cast them to float "
    "if their values are the numbers that you mean"
)


def _table_columns(values: Any) -> Any:
    # Asking the type, because pandas also answers to the names of its rows and columns.
    if hasattr(type(values), "column_names"):  # In Arrow, `columns` holds the data.
        return values.column_names
    return values.columns if hasattr(type(values), "columns") else None


def column_names(values: Any) -> list[str] | None:
    """As text, whatever their type, so that a pickled estimator needs no table library. None if it is no table."""
    if type(values) is np.ndarray or (columns := _table_columns(values)) is None:
        return None
    return [str(column) for column in columns]


def _holds_objects(dtype: Any) -> bool:
    return dtype == np.dtype(object) if isinstance(dtype, np.dtype) else str(dtype) == "Object"


def _objection(dtype: Any, objects: Any) -> str | None:
    """Why a column cannot be fitted. `objects` are its elements, if its type leaves theirs open."""
    if objects is not None:
        is_time = any(issubclass(kind, _TIME_OBJECTS) or kind.__name__ == "Period" for kind in set(map(type, objects)))
        return _ABOUT_TIMES if is_time else None
    if isinstance(dtype, np.dtype):
        fields = [dtype[field].base for field in dtype.names] if dtype.names else [dtype]
        return _ABOUT_TIMES if any(field.kind in "mM" for field in fields) else None
    name = str(dtype)
    return _ABOUT_TIMES if _TIME.match(name) else _ABOUT_CATEGORIES if _CATEGORY.match(name) else None


def _columns(values: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Each column's name (None for a lone column without one), its type, and its elements if they are objects."""
    if (names := _table_columns(values)) is not None:
        dtypes = values.dtypes if hasattr(type(values), "dtypes") else values.schema.types
        for j, (name, dtype) in enumerate(zip(names, dtypes)):
            yield name, dtype, getattr(values, "iloc", values)[:, j] if _holds_objects(dtype) else None
        return
    dtype = values.dtype if hasattr(values, "dtype") else values.type  # Arrow says `type`.
    if getattr(values, "ndim", 1) != 2:
        yield getattr(values, "name", None) or None, dtype, np.ravel(values) if _holds_objects(dtype) else None
    elif _holds_objects(dtype):
        yield from ((j, dtype, column) for j, column in enumerate(np.asarray(values).T))
    else:
        yield 0, dtype, None


def require_quantities(values: Any, name: str) -> Any:
    """Refuses masked values, and the columns that NumPy would turn into numbers of no fixed meaning.

    It returns `values`, as an array if it had to make one of numbers to learn their type.
    """
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values: leave their rows out")
    typed = values
    if _table_columns(values) is None and not hasattr(values, "dtype") and not hasattr(values, "type"):
        for row in values if isinstance(values, list | tuple) else ():
            # Stacking arrays loses their masks, and may turn their dates into integers.
            if isinstance(row, np.ndarray) and (type(row) is not np.ndarray or row.dtype.kind in "mM"):
                require_quantities(row, name)
        typed = np.asarray(values)
        if typed.dtype.kind in "biuf":
            return typed.astype(np.float64, copy=False)
        if typed.dtype.kind == "m" and isinstance(values, list | tuple):
            typed = np.array(values, object)  # Integers beside a duration had become durations too.
    for column, dtype, objects in _columns(typed):
        if objection := _objection(dtype, objects):
            raise ValueError(f"{name if column is None else f'column {column!r} of {name}'} holds {objection}")
    return values
