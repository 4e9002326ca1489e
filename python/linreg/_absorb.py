"""Absorbed categories: their labels as the extension takes them, and their effects by level."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats
from ._columns import column_names
from ._labels import Codes, to_codes
from ._libraries import to_host
from ._order import require_column_order, require_row_order


class Effects(NamedTuple):
    """The fixed effects of one category. `values` has one for each of the `levels`, in a row for each target if `coef_`
    has such rows."""

    levels: NDArray[Any]
    values: Floats


class Category(NamedTuple):
    name: Hashable
    codes: Codes
    labels: NDArray[Any] | None  # What each code stands for, unless that is the integer itself.


def _columns(absorb: Any) -> list[tuple[Hashable, Any]]:
    """Each category's name, which is its position if it has no other, and its labels."""
    if isinstance(absorb, Mapping):
        return list(absorb.items())
    if (names := column_names(absorb)) is not None:
        if len(set(names)) < len(names):
            raise ValueError(f"the columns of absorb must have different names, not {names}")
        if hasattr(absorb, "iloc"):
            return [(name, absorb.iloc[:, j]) for j, name in enumerate(names)]
        return [(name, absorb[name]) for name in names]
    if isinstance(absorb, list | tuple):
        if not any(isinstance(row, list | tuple) or np.ndim(row) > 0 for row in absorb[:1]):
            return [(0, absorb)]
        if len(set(map(len, absorb))) > 1:
            raise ValueError("the rows of absorb have different lengths")
        absorb = np.array(absorb, object)  # A common type would merge 1 with "1".
    if np.ndim(absorb) == 2:
        return list(enumerate((absorb if isinstance(absorb, np.ndarray) else to_host(absorb)).T))
    if np.ndim(absorb) != 1:
        raise ValueError(f"absorb must hold the labels of the rows, in a column for each category, not {absorb!r:.60}")
    name = getattr(absorb, "name", None)
    return [(name if isinstance(name, str) and name else 0, absorb)]


def _encode(labels: Any, name: str) -> tuple[Codes, NDArray[Any] | None]:
    # pandas numbers text and categoricals far faster than Python does, and leaves only the distinct labels to sort.
    if hasattr(labels, "factorize") and not (isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iu"):
        codes, distinct = labels.factorize()
        if (codes >= 0).all():
            ranks, known = to_codes(distinct, name)
            return ranks[codes], known
    return to_codes(labels, name)


def to_categories(absorb: Any, X: Any, rows: int, y: Any = None) -> list[Category]:
    categories = []
    for name, labels in _columns(absorb):
        require_row_order(("X", "y", "absorb"), X, y, labels)
        if len(labels) != rows:
            raise ValueError(f"X has {rows} rows, but absorb has {len(labels)}: give it a column for each category")
        categories.append(Category(name, *_encode(labels, f"column {name!r} of absorb")))
    if not categories:
        raise ValueError("absorb has no columns: give None to absorb nothing")
    return categories


def codes_of(categories: list[Category] | None) -> list[Codes] | None:
    return None if categories is None else [category.codes for category in categories]


def to_effects(categories: list[Category], found: list[dict[str, Any]], targets: tuple[int, ...]) -> dict[Any, Effects]:
    """From the members of the extension's effects. `targets` is the shape of `coef_` without its last axis."""
    return {
        name: Effects(
            members["levels"] if labels is None else labels[members["levels"]],
            members["values"].reshape(*targets, -1).copy(),
        )
        for (name, _, labels), members in zip(categories, found)
    }


def _places(category: Category, levels: NDArray[Any]) -> Codes:
    """For each row, the place of its label among `levels`."""
    codes, labels = category.codes, category.labels
    if labels is None:
        labels, codes = np.unique(codes, return_inverse=True)
    if labels.dtype.kind == levels.dtype.kind and levels.dtype.kind in "mM":  # Their units may differ.
        labels, levels = (times.astype(np.result_type(labels, levels)) for times in (labels, levels))
    known = {level: place for place, level in enumerate(levels.tolist())}
    places: Codes = np.array([known.get(label, -1) for label in labels.tolist()], np.int64)[codes]
    if (places < 0).any():
        row = int(np.argmax(places < 0))
        label = labels[codes[row]].item() if labels.dtype.kind in "biufSU" else labels[codes[row]]
        raise ValueError(
            f"row {row} has {label!r} in column {category.name!r} of absorb, a level that the model has not seen"
        )
    return places


def match_effects(effects: dict[Any, Effects], categories: list[Category]) -> tuple[list[Codes], list[dict[str, Any]]]:
    """The labels of new rows and the fitted effects, both as the extension takes them."""
    if len(categories) != len(effects):
        raise ValueError(f"the fit absorbed {len(effects)} categories, but absorb has {len(categories)} columns")
    names, fitted = [category.name for category in categories], list(effects)
    if all(isinstance(name, str) for name in names + fitted):
        require_column_order("absorb", list(map(str, names)), "the fitted absorb", fitted)
        if names != fitted:
            raise ValueError(f"the fit absorbed {fitted}, but absorb has the columns {names}")
    labels, members = [], []
    for category, (levels, values) in zip(categories, effects.values()):
        as_given = category.labels is None and levels.dtype == np.int64
        labels.append(category.codes if as_given else _places(category, levels))
        numbers = levels if as_given else np.arange(len(levels), dtype=np.int64)
        members.append({"levels": np.ascontiguousarray(numbers), "values": np.ascontiguousarray(values, np.float64)})
    return labels, members
