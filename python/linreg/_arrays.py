"""Arrays and devices, as the extension takes them. Nothing here reads the values of a float array."""

import functools
import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from . import _core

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


def to_floats(values: Any, name: str, *, matrix: bool = False) -> Any:
    """float32 and float64 arrays stay where they are. Anything else is converted."""
    if hasattr(values, "detach"):  # PyTorch exports no tensor that wants a gradient.
        values = values.detach()
    if on_gpu(values):
        if not str(values.dtype).endswith(("float32", "float64")):
            values = values.double() if hasattr(values, "double") else values.astype(float)
    elif not is_ready(values):
        if np.ma.is_masked(values):
            raise ValueError(f"{name} has masked values: leave their rows out")
        kinds = [np.float64, np.float32]
        values = check_array(values, dtype=kinds, ensure_all_finite=False, ensure_2d=matrix, input_name=name)
        values = values if is_ready(values) else np.array(values)
    if matrix and values.ndim != 2:
        raise ValueError(f"{name} must have 2 dimensions, not {values.ndim}. Reshape your data.")
    return values


def export(values: Any) -> Any:
    """The array's owner makes linreg's stream wait for whatever it has queued."""
    return values.__dlpack__(stream=_DEFAULT_STREAM) if on_gpu(values) else values


def to_host(values: Any) -> Any:
    if on_gpu(values):
        values = values.cpu() if hasattr(values, "cpu") else values.get() if hasattr(values, "get") else values
    return np.asarray(values)


def empty_beside(x: Any, shape: tuple[int, ...]) -> Any:
    """An array of x's type, on x's device."""
    if not on_gpu(x):
        return np.empty(shape, x.dtype)
    if hasattr(x, "new_empty"):
        return x.new_empty(shape)
    if type(x).__module__.startswith("cupy"):
        with x.device:
            return sys.modules["cupy"].empty(shape, x.dtype)
    return x.__array_namespace__().empty(shape, dtype=x.dtype, device=x.device)


def to_codes(labels: Any) -> tuple[NDArray[np.int64], Any]:
    """Labels of any kind as integers, and the label that each stands for, if they were not integers."""
    values = to_host(labels)
    if values.ndim != 1:
        raise ValueError(f"labels must have 1 dimension, not {values.ndim}")
    if values.dtype.kind in "iu" and np.can_cast(values.dtype, np.int64):
        return np.ascontiguousarray(values, np.int64), None
    if np.any(values != values):
        raise ValueError("a label is missing")
    names, codes = np.unique(values, return_inverse=True)
    return codes.astype(np.int64), names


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


def to_problem(
    x: Any, y: Any, weights: Any, alpha: float, intercept: bool, device: _core.Device, rank_tolerance: float = 0.0
) -> _core.Problem:
    """`x` and `y` have been through `to_floats`."""
    if weights is not None:
        if np.isscalar(weights):
            weights = np.broadcast_to(np.asarray(weights, np.float64), x.shape[:1])
        weights = export(to_floats(weights, "sample_weight"))
    return _core.Problem(export(x), export(y), weights, float(alpha), bool(intercept), rank_tolerance, device)
