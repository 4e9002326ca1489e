"""The kind of standard errors, as the extension takes it."""

import numbers
from typing import Any

from ._labels import to_codes
from ._libraries import on_gpu, to_host
from ._summary import COVARIANCES


def ways_of(clusters: Any) -> list[Any]:
    """The labels of each way: the columns of a table, or two arrays in a list. A list of tuples is one way."""
    if clusters is None:
        return []
    if isinstance(clusters, list | tuple) and clusters:
        if len(clusters) == 2 and all(len(getattr(way, "shape", ())) == 1 and len(way) != 2 for way in clusters):
            return list(clusters)
        if isinstance(clusters[0], list) and all(isinstance(row, list) and len(row) == 2 for row in clusters):
            return list(zip(*clusters))
    shape = tuple(getattr(clusters, "shape", ()))
    if len(shape) != 2 or shape[1] == 1:
        return [clusters]
    if shape[1] != 2:
        raise ValueError(f"clusters must have one column, or two for two-way clusters, not {shape[1]}")
    table = to_host(clusters) if on_gpu(clusters) else getattr(clusters, "iloc", clusters)
    return [table[:, 0], table[:, 1]]


def to_count(value: Any, name: str) -> int:
    """A whole number that the extension can hold. It checks the range itself."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or abs(int(value)) >= 2**63:
        raise ValueError(f"{name} must be an integer of 64 bits, not {value!r}")
    return int(value)


def to_summary_options(covariance: str, clusters: Any, lags: Any, durbin_watson: bool) -> dict[str, Any]:
    """The members of linreg::SummaryOptions that are not at their defaults."""
    if covariance not in COVARIANCES:
        raise ValueError(f"covariance must be one of {COVARIANCES}, not {covariance!r}")
    options: dict[str, Any] = {} if covariance == "classical" else {"covariance": COVARIANCES.index(covariance)}
    if clusters is not None:
        for name, way in zip(("clusters", "second_clusters"), ways_of(clusters)):
            options[name] = to_codes(way, "clusters")[0]
    if lags is not None:
        options["lags"] = to_count(lags, "lags")
    if durbin_watson:
        options["durbin_watson"] = True
    return options
