"""Arrays and devices, as the extension takes them. Nothing here reads the values of a float array."""

import functools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from . import _core
from ._columns import require_quantities
from ._libraries import as_doubles, bfloat16_view, detached, export, is_bfloat16, on_gpu, to_host
from ._sparse import is_sparse, to_compressed

Floats = NDArray[np.float64]

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_TYPES_OF_MATRICES = (*_FLOATS, np.dtype(np.float16), np.dtype(np.int8), np.dtype(np.uint8))


def is_ready(values: Any, matrix: bool = False) -> bool:
    """Whether it is a NumPy array that the extension can read as it lies. A `matrix` may have a small type."""
    return (
        type(values) is np.ndarray
        and (values.dtype in _FLOATS or (matrix and (values.dtype in _TYPES_OF_MATRICES or is_bfloat16(values.dtype))))
        and (flags := values.flags).aligned
        and values.size > 0
        and (flags.forc or all(stride % values.itemsize == 0 for stride in values.strides))
    )


def _convert(values: Any, name: str, matrix: bool, may_be_empty: bool) -> Any:
    values = detached(values)
    if is_sparse(values):
        if not matrix:
            raise TypeError(f"Sparse data was passed for {name}, but only X may be sparse")
        if 0 not in values.shape:
            return to_compressed(values, name)
        values = np.empty(values.shape)
    if on_gpu(values):
        small = ("float16", "int8") if matrix else ()  # Also the ends of bfloat16 and uint8.
        return values if str(values.dtype).endswith(("float32", "float64", *small)) else as_doubles(values)
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if may_be_empty and len(shape) == 2 and shape[1] == 0:
        return np.empty(shape)
    values = require_quantities(values, name)
    if (view := bfloat16_view(values)) is not None:
        if matrix and is_ready(view, matrix):
            return view
        values = (view.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    types = list(_TYPES_OF_MATRICES if matrix else _FLOATS)
    values = check_array(values, matrix, dtype=types, ensure_all_finite=False, ensure_2d=matrix, input_name=name)
    if is_sparse(values):  # From a table whose columns are all sparse.
        return to_compressed(values, name)
    return values if is_ready(values, matrix) else np.array(values)


def to_floats(values: Any, name: str, *, matrix: bool = False, may_be_empty: bool = False) -> Any:
    """float32 and float64 arrays stay where they are, and so does a `matrix` of float16, bfloat16, int8 or uint8.

    Other numbers are converted; dates and categories are refused.
    With `may_be_empty`, a matrix may have no columns.
    """
    if not is_ready(values, matrix):
        values = _convert(values, name, matrix, may_be_empty)
    if matrix and values.ndim != 2:
        raise ValueError(f"{name} must have 2 dimensions, not {values.ndim}. Reshape your data.")
    return values


def to_weights(weights: Any, rows: int) -> Any:
    """`to_floats` for `sample_weight`, which may also be None, or one number for all rows."""
    if weights is None:
        return None
    if np.isscalar(weights):
        return np.broadcast_to(to_parameters(weights, "sample_weight"), rows)
    return to_floats(weights, "sample_weight")


def to_mask(mask: Any, rows: int) -> Any:
    """None, or an array of one bool for each row. Integers are refused, since they might be the numbers of rows."""
    if mask is None:
        return None
    if not on_gpu(mask):
        if isinstance(mask, np.ma.MaskedArray) and np.ma.is_masked(mask):
            raise ValueError("mask has masked values: give each row True or False")
        mask = to_host(mask)
    if not str(mask.dtype).endswith("bool"):
        raise ValueError(f"mask must hold True for each row to keep and False for the rest, not {mask.dtype}")
    if tuple(mask.shape) != (rows,):
        raise ValueError(f"there are {rows} rows, but mask has the shape {tuple(mask.shape)}")
    return mask


def to_parameters(values: Any, name: str) -> Floats:
    """A few numbers, such as coefficients, as contiguous float64 on the host with at least one dimension."""
    if not isinstance(values, (float, int)) and not is_ready(values):
        values = to_host(values) if on_gpu(values) else require_quantities(detached(values), name)
    return np.ascontiguousarray(values, np.float64)


def to_intercepts(values: Any, shape: int | tuple[int, ...]) -> Floats | float:
    """The extension takes one float for all targets, or an array."""
    return float(values) if isinstance(values, (float, int)) else np.full(shape, to_parameters(values, "intercept"))


@functools.cache
def to_device(name: str, threads: int | None = None) -> _core.Device:
    """Each is kept, with its workspaces, for later calls."""
    if name == "auto" and threads is None:
        return _core.Device()
    if name in ("auto", "cpu"):
        return _core.Device.cpu(max(threads or 0, 0))
    if found := re.fullmatch(r"cuda(?::(\d+))?", name):
        return _core.Device.cuda(int(found[1])) if found[1] else _core.Device.current_cuda()
    raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}")


def to_options(
    alpha: float, intercept: bool, device: _core.Device, rank_tolerance: float, tolerance: float = 0.0
) -> dict[str, Any]:
    options = {"ridge": float(alpha), "intercept": bool(intercept), "rank_tolerance": rank_tolerance, "device": device}
    if tolerance:
        options["tolerance"] = tolerance
    return options


def to_problem(
    x: Any,
    y: Any,
    weights: Any,
    alpha: float,
    intercept: bool,
    device: _core.Device,
    rank_tolerance: float = 0.0,
    mask: Any = None,
    tolerance: float = 0.0,
    absorb: list[Any] | None = None,
) -> _core.Problem:
    """`x` and `y` have been through `to_floats`."""
    if weights is not None:
        weights = export(to_weights(weights, x.shape[0]))
    options = to_options(alpha, intercept, device, rank_tolerance, tolerance)
    if weights is not None:
        options["weights"] = weights
    if mask is not None:
        options["mask"] = export(to_mask(mask, x.shape[0]))
    if absorb:
        options["absorb"] = absorb
    return _core.Problem(export(x), export(y), options)
