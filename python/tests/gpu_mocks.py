"""Stand-ins for PyTorch, CuPy and JAX on a node with two GPUs. Their arrays say that they lie on one, and hand out host
memory. Each has the habits of its library's `__dlpack__`."""

import contextlib
import ctypes
import types
from typing import Any

import numpy as np

current = [0]  # The stack of current GPUs.
exports: list[tuple[int, int]] = []  # For each, the GPU whose stream was made to wait, and that stream.


def address_of(capsule: Any) -> Any:
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")


class Gpu(contextlib.AbstractContextManager["Gpu"]):
    def __init__(self, index: int) -> None:
        self.index = index

    def __enter__(self) -> "Gpu":
        current.append(self.index)
        return self

    def __exit__(self, *_: object) -> None:
        current.pop()


class DeviceArray:
    def __init__(self, values: Any, gpu: int = 1) -> None:
        self.values, self.gpu = values, gpu
        self.dtype, self.shape, self.ndim = values.dtype, values.shape, values.ndim

    def __getitem__(self, rows: Any) -> Any:
        return type(self)(self.values[rows], self.gpu)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, self.gpu

    def __dlpack__(self, stream: int) -> Any:
        exports.append((current[-1], stream))
        if self.dtype.name != "bfloat16":
            return self.values.__dlpack__()
        capsule = self.values.view(np.uint16).__dlpack__()
        ctypes.c_uint8.from_address(address_of(capsule) + 20).value = 4  # DLTensor::dtype::code is kDLBfloat.
        return capsule


class Tensor(DeviceArray):
    """A `gpu` of -1 is the host."""

    requires_grad = False

    @property
    def device(self) -> Any:
        return types.SimpleNamespace(index=self.gpu)

    def requires_grad_(self) -> "Tensor":
        self.requires_grad = True
        return self

    def detach(self) -> "Tensor":
        return Tensor(self.values, self.gpu)

    def cpu(self) -> "Tensor":
        moved = Tensor(self.values, -1)
        moved.requires_grad = self.requires_grad
        return moved

    def double(self) -> "Tensor":
        return Tensor(self.values.astype(float), self.gpu)

    def view(self, dtype: Any) -> "Tensor":
        return Tensor(self.values.view(dtype), self.gpu)

    def new_empty(self, shape: tuple[int, ...], dtype: Any) -> "Tensor":
        return Tensor(np.empty(shape, dtype), self.gpu)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if self.requires_grad or self.gpu >= 0 or self.dtype.name == "bfloat16":
            raise RuntimeError("Can't call numpy() on this tensor")
        return np.asarray(self.values, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (2, self.gpu) if self.gpu >= 0 else (1, 0)

    def __dlpack__(self, stream: int) -> Any:
        if self.requires_grad or self.gpu != current[-1]:
            raise BufferError("Can't export tensors that require gradient, or on a different CUDA device index")
        return super().__dlpack__(stream)


class CupyArray(DeviceArray):
    @property
    def device(self) -> Gpu:
        return Gpu(self.gpu)

    def get(self) -> Any:
        return self.values

    def astype(self, dtype: Any) -> "CupyArray":
        return CupyArray(self.values.astype(dtype), current[-1])

    def __dlpack__(self, stream: int) -> Any:
        """CuPy divides the strides in bytes by an unsigned size."""
        capsule = super().__dlpack__(stream)
        strides = ctypes.POINTER(ctypes.c_uint64).from_address(address_of(capsule) + 32)  # DLTensor::strides.
        for axis, stride in enumerate(self.values.strides if strides else ()):
            strides[axis] = stride % 2**64 // self.values.itemsize
        return capsule


class JaxArray(DeviceArray):
    """As by default, there is no float64. A `gpu` of -1 is an array that is sharded over both."""

    @property
    def device(self) -> int:
        return self.gpu

    def astype(self, _: Any) -> "JaxArray":
        return JaxArray(self.values.astype(np.float32), self.gpu)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.values, dtype)

    def __array_namespace__(self) -> Any:
        """It has no `empty`, whose array linreg could only write into."""
        return types.SimpleNamespace(asarray=lambda values, device: JaxArray(values.astype(np.float32), device))

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.gpu < 0:
            raise BufferError("__dlpack__ only supported for unsharded arrays.")
        return super().__dlpack_device__()


MODULES = {
    "torch": types.SimpleNamespace(
        Tensor=Tensor,
        int16=np.int16,
        float32=np.float32,
        float64=np.float64,
        cuda=types.SimpleNamespace(device=lambda device: Gpu(device.index)),
    ),
    "cupy": types.SimpleNamespace(
        ndarray=CupyArray, empty=lambda shape, dtype: CupyArray(np.empty(shape, dtype), current[-1])
    ),
}
