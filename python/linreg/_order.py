"""Rows and columns are matched by position. These checks refuse input whose labels would match them otherwise."""

from typing import Any

import numpy as np


def _is_reordered(labels: Any, others: Any) -> bool:
    """Whether two pandas indexes hold the same labels, each as often, in different orders."""
    if len(labels) != len(others) or labels.equals(others):
        return False
    ours, theirs = np.split(labels.append(others).factorize()[0], 2)
    return not np.array_equal(ours, theirs) and np.array_equal(np.sort(ours), np.sort(theirs))


def index_of(values: Any) -> Any:
    """The labels of a pandas object's rows, or None."""
    index = getattr(values, "index", None)
    return index if hasattr(index, "equals") else None  # A list has a method of that name.


def require_row_order(names: tuple[str, ...], *arguments: Any) -> None:
    """Compares the index of each argument that has one with that of the first such argument."""
    first = None
    for position, values in enumerate(arguments):
        if values is None or type(values) is np.ndarray or (index := index_of(values)) is None:
            continue
        if first is None:
            first, reference = names[position], index
        elif _is_reordered(reference, index):
            raise ValueError(
                f"the index of {names[position]} has the labels of {first}'s in another order, so it is ambiguous "
                f"which rows belong together. Use .reindex({first}.index) to match them by label, or .to_numpy() to "
                "match them by position"
            )


def require_column_order(name: str, columns: list[str] | None, source: str, known: list[str] | None) -> None:
    """`columns` are those of the argument `name`, and `known` those of `source`. None stands for no names."""
    if columns is None or known is None or columns == known or sorted(columns) != sorted(known):
        return
    found, wanted = next(pair for pair in zip(columns, known) if pair[0] != pair[1])
    raise ValueError(
        f"{name} has the column names of {source} in another order ({found!r} in place of {wanted!r}), so it is "
        "ambiguous which columns belong together. Put them in the same order, or use .to_numpy() to match them by "
        "position"
    )


def require_value_order(name: str, values: Any, source: str, known: list[str] | None) -> None:
    """For an argument with one entry, or one row, for each column of `source`."""
    if known is not None and (index := index_of(values)) is not None:
        require_column_order(name, [str(label) for label in index], source, known)
