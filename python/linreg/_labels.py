"""The labels of groups and clusters, as the integers that the extension takes."""

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._libraries import to_host

Codes = NDArray[np.int64]

_BLOCK = 1 << 16  # Labels become Python objects this many at a time, which bounds their memory.


def _missing(name: str, row: Any) -> ValueError:
    return ValueError(f"a label is missing in row {row} of {name}: give the row a label, or leave it out")


def _is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    if label is None or label is np.ma.masked:
        return True
    same = label == label  # False for NaN and NaT. For pandas' NA it is NA again.
    return not (isinstance(same, bool | np.bool_) and same)


def _as_key(label: Any, name: str, row: int) -> Any:
    """The label, fit to be the key of a dictionary."""
    if getattr(label, "ndim", None) == 0 and not isinstance(label, np.generic) and label is not np.ma.masked:
        label = to_host(label)[()]  # An array of one value has no hash, or in PyTorch that of its identity.
    if label is not np.ma.masked and not isinstance(label, Hashable):
        raise ValueError(f"{name} must have 1 dimension, but row {row} holds {label!r}")
    if _is_missing(label):
        raise _missing(name, row)
    return label


def _elements(values: NDArray[Any]) -> Iterator[Any]:
    for start in range(0, len(values), _BLOCK):
        yield from values[start : start + _BLOCK].tolist()


def _factorize(labels: Iterable[Any], name: str) -> tuple[Codes, list[Any]]:
    """Compares labels as Python does, since a common NumPy type would merge 1 with "1", or 2^63 with 2^63 + 1."""
    seen: dict[Any, int] = {}
    codes: list[int] = []
    for label in labels:
        try:
            codes.append(seen[label])
        except (KeyError, TypeError):  # It is new, or has no hash.
            codes.append(seen.setdefault(_as_key(label, name, len(codes)), len(seen)))
    distinct = list(seen)
    with contextlib.suppress(TypeError):  # Labels that have no order stay in that of their first rows.
        distinct = sorted(distinct)
    ranks = np.argsort([seen[label] for label in distinct]).astype(np.int64)
    return ranks[np.array(codes, np.int64)], distinct


def _as_objects(labels: list[Any]) -> NDArray[Any]:
    return np.fromiter(labels, object, len(labels))


def _as_array(labels: list[Any]) -> NDArray[Any]:
    """In a NumPy type, if one holds each label exactly."""
    if all(map(np.isscalar, labels)):
        typed = np.array(labels)
        if typed.tolist() == [label.item() if isinstance(label, np.generic) else label for label in labels]:
            return typed
    return _as_objects(labels)


def to_codes(labels: Any, name: str) -> tuple[Codes, NDArray[Any] | None]:
    """Integers in the order of the sorted labels, and the label that each stands for, unless it is the integer."""
    if hasattr(labels, "to_list") and str(getattr(labels, "dtype", "")).endswith("Int128"):
        labels = labels.to_list()  # NumPy has no type for these integers of Polars.
    if type(labels) is not np.ndarray and isinstance(labels, Sequence) and not isinstance(labels, str):
        codes, distinct = _factorize(labels, name)
        return codes, _as_array(distinct)
    values = to_host(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must have 1 dimension, not {values.ndim}")
    if isinstance(labels, np.ma.MaskedArray) and np.ma.is_masked(labels):
        raise _missing(name, np.argmax(labels.mask))
    if values.dtype.kind in "iu" and np.can_cast(values.dtype, np.int64):
        return np.ascontiguousarray(values, np.int64), None
    if values.dtype.kind in "OSTU":  # Text too: sorting all of it is slower, and deaf to Ctrl-C.
        codes, distinct = _factorize(_elements(values), name)
        return codes, _as_objects(distinct).astype(values.dtype)
    if np.any(missing := values != values):
        raise _missing(name, np.argmax(missing))
    names, inverse = np.unique(values, return_inverse=True)
    return inverse.astype(np.int64), names
