"""Arrays and devices, as the extension takes them. Nothing here reads the values of a float array."""

import functools
import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from . import _core
from ._columns import require_quantities

Floats = NDArray[np.float64]

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_CUDA_MEMORY = (2, 13)  # DLPack's codes for device memory and managed memory.
_DEFAULT_STREAM = 1  # DLPack's name for the stream that linreg works on.


def on_gpu(values: Any) -> bool:
    if type(values) is np.ndarray:
        return False
    return hasattr(values, "__dlpack_device__") and values.__dlpack_device__()[0] in _CUDA_MEMORY


def is_ready(values: Any) -> bool:
    """Whether it is a NumPy array that the extension can read as it lies."""
    return (
        type(values) is np.ndarray
        and values.dtype in _FLOATS
        and (flags := values.flags).aligned
        and values.size > 0
        and (flags.c_contiguous or all(stride % values.itemsize == 0 for stride in values.strides))
    )


def _as_doubles(values: Any) -> Any:
    """For an array on a GPU. PyTorch has a name of its own for the cast."""
    return values.double() if hasattr(values, "double") else values.astype(float)


def is_single(values: Any) -> bool:
    """Whether an array that has been through `to_floats` is float32."""
    return values.itemsize == 4 if type(values) is np.ndarray else str(values.dtype).endswith("float32")


def _convert(values: Any, name: str, matrix: bool, may_be_empty: bool) -> Any:
    if hasattr(type(values), "detach"):  # PyTorch exports no tensor that wants a gradient.
        values = values.detach()
    if on_gpu(values):
        return values if str(values.dtype).endswith(("float32", "float64")) else _as_doubles(values)
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if may_be_empty and len(shape) == 2 and shape[1] == 0:
        return np.empty(shape)
    values = require_quantities(values, name)
    values = check_array(values, dtype=list(_FLOATS), ensure_all_finite=False, ensure_2d=matrix, input_name=name)
    return values if is_ready(values) else np.array(values)


def to_floats(values: Any, name: str, *, matrix: bool = False, may_be_empty: bool = False) -> Any:
    """float32 and float64 arrays stay where they are. Other numbers are converted; dates and categories are refused.

    With `may_be_empty`, a matrix may have no columns.
    """
    if not is_ready(values):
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


def to_parameters(values: Any, name: str) -> Floats:
    """A few numbers, such as coefficients, as contiguous float64 on the host with at least one dimension."""
    if not isinstance(values, float | int) and not is_ready(values):
        values = to_host(values) if on_gpu(values) else require_quantities(values, name)
    return np.ascontiguousarray(values, np.float64)


def export(values: Any) -> Any:
    """The array's owner makes linreg's stream wait for whatever it has queued."""
    return values.__dlpack__(stream=_DEFAULT_STREAM) if on_gpu(values) else values


def to_host(values: Any) -> Any:
    if on_gpu(values):
        values = values.cpu() if hasattr(values, "cpu") else values.get() if hasattr(values, "get") else values
    return np.asarray(values)


def empty_beside(x: Any, shape: tuple[int, ...], *, may_be_single: bool) -> Any:
    """An array on x's device. It is float32 if x is and `may_be_single`, and otherwise float64."""
    if not on_gpu(x):
        return np.empty(shape, x.dtype if may_be_single else np.float64)
    if is_single(x) and not may_be_single:
        x = _as_doubles(x[:0])
    if hasattr(x, "new_empty"):
        return x.new_empty(shape)
    if type(x).__module__.startswith("cupy"):
        with x.device:
            return sys.modules["cupy"].empty(shape, x.dtype)
    return x.__array_namespace__().empty(shape, dtype=x.dtype, device=x.device)


@functools.cache
def to_device(name: str, threads: int | None = None) -> _core.Device:
    """Each is kept, with its workspaces, for later calls."""
    if name == "auto" and threads is None:
        return _core.Device()
    if name in ("auto", "cpu"):
        return _core.Device.cpu(max(threads or 0, 0))
    if found := re.fullmatch(r"cuda(?::(\d+))?", name):
        return _core.Device.cuda(int(found[1] or 0))
    raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}")


def to_options(alpha: float, intercept: bool, device: _core.Device, rank_tolerance: float) -> dict[str, Any]:
    return {"ridge": float(alpha), "intercept": bool(intercept), "rank_tolerance": rank_tolerance, "device": device}


def to_problem(
    x: Any, y: Any, weights: Any, alpha: float, intercept: bool, device: _core.Device, rank_tolerance: float = 0.0
) -> _core.Problem:
    """`x` and `y` have been through `to_floats`."""
    if weights is not None:
        weights = export(to_weights(weights, x.shape[0]))
    options = to_options(alpha, intercept, device, rank_tolerance)
    if weights is not None:
        options["weights"] = weights
    return _core.Problem(export(x), export(y), options)
