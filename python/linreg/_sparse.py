"""The sparse matrices of SciPy, CuPy and PyTorch. None of those is imported here."""

import sys
from typing import Any

import numpy as np

_FLOATS = ("float32", "float64")


def _is_tensor(values: Any) -> bool:
    return hasattr(type(values), "to_sparse_csr")


def is_sparse(values: Any) -> bool:
    if type(values) is np.ndarray:
        return False
    if _is_tensor(values):
        return "sparse" in str(values.layout)
    return hasattr(type(values), "tocsr")


def _is_csc(x: Any) -> bool:
    return str(x.layout if _is_tensor(x) else x.format).endswith("csc")


def stored_values(x: Any) -> Any:
    """Of CSR or CSC: a dense array that has its type and lies on its device."""
    return x.values() if _is_tensor(x) else x.data


def parts_of(x: Any) -> tuple[tuple[bool, int, int], tuple[Any, Any, Any]]:
    """Of CSR or CSC: whether it is the latter, and its shape; and its values, offsets and indices."""
    if not _is_tensor(x):
        arrays = x.data, x.indptr, x.indices
    elif _is_csc(x):
        arrays = x.values(), x.ccol_indices(), x.row_indices()
    else:
        arrays = x.values(), x.crow_indices(), x.col_indices()
    return (_is_csc(x), int(x.shape[0]), int(x.shape[1])), arrays


def to_compressed(x: Any, name: str) -> Any:
    """CSR and CSC of float32 or float64 stay as they are. Other formats become CSR, and other numbers float64."""
    if len(x.shape) != 2:
        raise ValueError(f"{name} must have 2 dimensions, not {len(x.shape)}. Reshape your data.")
    if "complex" in str(x.dtype):
        raise ValueError(f"Complex data not supported in {name}")
    is_float = str(x.dtype).endswith(_FLOATS)
    if _is_tensor(x):
        x = x if is_float else x.to(sys.modules["torch"].float64)
        return x if str(x.layout).endswith(("csr", "csc")) else x.to_sparse_csr()
    if x.format == "coo":
        # The constructor checks the indices, and the conversion would trust them.
        x = type(x)((x.data, (x.row, x.col)), shape=x.shape)
    if x.format not in ("csr", "csc"):
        x = x.tocsr()
    arrays = x.data, x.indices, x.indptr
    if is_float and all(array.flags.c_contiguous for array in arrays):
        return x
    # `astype` would read by the indices before they are checked, and sort the caller's in place.
    values = x.data.astype(x.dtype if is_float else np.float64)
    return type(x)((values, x.indices.ravel(), x.indptr.ravel()), shape=x.shape)
