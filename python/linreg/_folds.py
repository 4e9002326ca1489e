"""The splits of a scikit-learn splitter, and the folds that the extension can score without a fit for each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import KFold
from sklearn.utils.metadata_routing import get_routing_for_object

from ._labels import Codes, to_codes
from ._order import require_row_order

Splits = list[tuple[Any, Any]]

USE_GROUP_SPLITTER = "To keep the groups apart, give a cv that uses them, such as GroupKFold(5) or LeaveOneGroupOut()"

_MOST_FOLDS = 100


def _require_apart(splits: Splits, groups: Codes) -> None:
    for train, test in splits:
        if np.isin(groups[test], groups[train]).any():
            raise ValueError(
                f"cv ignores the groups, and tests rows against others of their group. {USE_GROUP_SPLITTER}"
            )


def _takes_groups(splitter: Any) -> bool:
    """Whether it requests them, under their own name or another. scikit-learn's other splitters ignore them."""
    return get_routing_for_object(splitter).split.requests.get("groups") not in (None, False)


def list_splits(splitter: Any, X: Any, y: NDArray[Any], metadata: dict[str, Any]) -> Splits:
    """The training and test rows of each split. Groups in `metadata` are never ignored."""
    metadata, ignored = dict(metadata), None
    if "groups" in metadata:
        codes = to_codes(metadata["groups"], "groups")[0]
        if len(codes) != len(y):
            raise ValueError(f"groups has {len(codes)} labels, but there are {len(y)} rows")
        # A user's own splitter may read the labels' values, and gets them as they are.
        if type(splitter).__module__.startswith("sklearn.") or type(splitter).split is KFold.split:
            if _takes_groups(splitter):
                metadata["groups"] = codes
            else:
                del metadata["groups"]
                ignored = codes
    # The groups go by position, since a user's splitter may have another name for them.
    splits = list(splitter.split(np.empty((len(y), 0)), y, metadata.pop("groups", None), **metadata))
    for split in splits:
        masks = [rows for rows in split if getattr(rows, "dtype", None) == np.dtype(bool)]
        require_row_order(("X", "a mask in cv", "a mask in cv"), X, *masks)
    if ignored is not None:
        _require_apart(splits, ignored)
    return splits


def kept_rows_of(splits: Splits, keep: NDArray[np.bool_]) -> Splits:
    """Without the rows that a mask leaves out, and without any split that then has none to test."""
    numbers = np.arange(len(keep))
    kept = [(numbers[train][keep[train]], numbers[test][keep[test]]) for train, test in splits]
    return [split for split in kept if len(split[1]) > 0]


def as_runs(splitter: Any, n: int) -> int:
    """The number of folds, if they are runs of rows; else 0. Listing such splits takes longer than the search."""
    plain = type(splitter) is KFold and not splitter.shuffle and splitter.n_splits <= min(_MOST_FOLDS, n // 2)
    return int(splitter.n_splits) if plain else 0


def as_folds(splits: Splits, n: int) -> Codes | None:
    """Each row's fold, if every row is tested once, against all the other folds."""
    folds = np.full(n, -1, np.int64)
    for fold, (train, test) in enumerate(splits):
        train, test = np.asarray(train), np.asarray(test)
        if train.dtype.kind == "b" or len(test) < 2 or len(train) + len(test) != n or np.any(folds[test] >= 0):
            return None
        seen = np.zeros(n, bool)
        seen[train] = seen[test] = True
        if not seen.all():
            return None
        folds[test] = fold
    return folds if folds.min() >= 0 and len(splits) <= _MOST_FOLDS else None
