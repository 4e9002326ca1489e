"""What PyTorch, CuPy and JAX each need of those who borrow their arrays. None of them is imported here."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ._sparse import is_sparse, parts_of, stored_values

_CUDA_MEMORY = (2, 13)  # DLPack's codes for device memory and managed memory.
_DEFAULT_STREAM = 1  # DLPack's name for the stream that linreg works on.
# Holds a tensor's bfloat16 in a NumPy array, with no need for ml_dtypes.
_BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def _is_from(values: Any, library: str, kind: str) -> bool:
    return isinstance(values, getattr(sys.modules.get(library), kind, ()))


def _on_its_device(values: Any) -> Any:
    """Makes the array's GPU current. Otherwise PyTorch refuses to export it, and CuPy orders another GPU's stream."""
    if _is_from(values, "torch", "Tensor"):
        return sys.modules["torch"].cuda.device(values.device)
    return values.device if _is_from(values, "cupy", "ndarray") else contextlib.nullcontext()


def on_gpu(values: Any) -> bool:
    """Whether it lies on one GPU. An array that JAX has spread over several is read through the host."""
    if type(values) is np.ndarray:
        return False
    if not hasattr(type(values), "__dlpack_device__"):
        return is_sparse(values) and on_gpu(getattr(values, "data", None))
    try:
        return values.__dlpack_device__()[0] in _CUDA_MEMORY
    except (BufferError, ValueError):
        return False


def detached(values: Any) -> Any:
    """PyTorch lends no tensor that wants a gradient. The type is asked, since pandas answers to its columns' names."""
    return values.detach() if hasattr(type(values), "detach") else values


def is_bfloat16(dtype: Any) -> bool:
    """Whether it is a NumPy type that holds bfloat16: ours, or that of ml_dtypes, which JAX uses."""
    return bool(dtype.kind == "V" and dtype.isnative and (dtype == _BFLOAT16 or dtype.name == "bfloat16"))


def bfloat16_view(values: Any) -> Any:
    """A NumPy view of bfloat16 values on the host, which PyTorch refuses to make. None if they have another type."""
    if not str(getattr(values, "dtype", "")).endswith("bfloat16"):
        return None
    if _is_from(values, "torch", "Tensor"):
        return np.asarray(values.view(sys.modules["torch"].int16)).view(_BFLOAT16)
    return np.asarray(values)


def export(values: Any) -> Any:
    """The array's owner makes linreg's stream wait for whatever it has queued."""
    if type(values) is np.ndarray:
        # `to_floats` leaves no opaque type but bfloat16.
        return values.view(np.uint16) if values.dtype.kind == "V" else values
    if is_sparse(values):
        form, arrays = parts_of(values)
        return (*form, *map(export, arrays))
    if not on_gpu(values):
        return values
    with _on_its_device(values):
        return values.__dlpack__(stream=_DEFAULT_STREAM)


def to_host(values: Any) -> Any:
    values = detached(values)
    if on_gpu(values):
        with _on_its_device(values):
            values = values.cpu() if hasattr(values, "cpu") else values.get() if hasattr(values, "get") else values
    return np.asarray(values)


def as_doubles(values: Any) -> Any:
    """For an array on a GPU. JAX may have no float64, and its float32 would round integers, so the host takes those."""
    with _on_its_device(values):
        cast = values.double() if hasattr(values, "double") else values.astype(float)
    return to_host(values).astype(np.float64) if is_single(cast) and "int" in str(values.dtype) else cast


def is_single(values: Any) -> bool:
    """Whether an array that has been through `to_floats` is float32."""
    return values.itemsize == 4 if type(values) is np.ndarray else str(values.dtype).endswith("float32")


def write_beside(x: Any, shape: tuple[int, ...], write: Callable[[Any], None], *, may_be_single: bool) -> Any:
    """A new array on x's device, which `write` fills. It is float32 if x is and `may_be_single`, and else float64."""
    if type(x) is np.ndarray:
        out = np.empty(shape, np.float32) if may_be_single and is_single(x) else np.empty(shape)
        write(out)
        return out
    x = stored_values(x) if is_sparse(x) else x
    dtype = "float32" if may_be_single and is_single(x) else "float64"
    if _is_from(x, "torch", "Tensor"):
        out = x.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    elif _is_from(x, "cupy", "ndarray"):
        with x.device:
            out = sys.modules["cupy"].empty(shape, dtype)
    else:
        # JAX's arrays are immutable, and may share their buffers, so the values are complete before it gets them.
        out = np.empty(shape, dtype)
        write(out)
        return x.__array_namespace__().asarray(out, device=x.device) if on_gpu(x) else out
    write(export(out))
    return out
