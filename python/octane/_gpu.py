"""PyTorch's and CuPy's GPU tensors. Neither library is imported unless the caller has."""

import sys
from typing import Any, Protocol

from octane._arrays import to_host
from octane._library import Error

# ruff: noqa: ANN401


class Library(Protocol):
    """A library of tensors, on one GPU."""

    index: int

    def stream(self) -> tuple[Any, int]:
        """The current stream, and its CUstream."""

    def dense(self, value: Any) -> Any:
        """The value as a row-major tensor on the GPU."""

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any: ...

    def address(self, tensor: Any) -> int: ...


class _Torch:
    def __init__(self, tensor: Any) -> None:
        self._torch, self._device = sys.modules["torch"], tensor.device
        self.index: int = self._device.index

    def stream(self) -> tuple[Any, int]:
        stream = self._torch.cuda.current_stream(self.index)
        return stream, stream.cuda_stream

    def dense(self, value: Any) -> Any:
        if not getattr(value, "is_cuda", False):
            value = self._torch.tensor(to_host(value), device=self._device)
        return value.contiguous()

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self._torch.empty(shape, dtype=getattr(self._torch, type_name), device=self._device)

    def address(self, tensor: Any) -> int:
        return int(tensor.data_ptr())


class _CuPy:
    def __init__(self, tensor: Any) -> None:
        self._cupy, self._device = sys.modules["cupy"], tensor.device
        self.index: int = self._device.id

    def stream(self) -> tuple[Any, int]:
        stream = self._cupy.cuda.get_current_stream(self.index)
        return stream, stream.ptr

    def dense(self, value: Any) -> Any:
        with self._device:
            return self._cupy.asarray(value, order="C")

    def empty(self, shape: tuple[int, ...], type_name: str) -> Any:
        with self._device:
            return self._cupy.empty(shape, type_name)

    def address(self, tensor: Any) -> int:
        return int(tensor.data.ptr)


def library_of(value: Any) -> Library | None:
    """The library of a tensor in GPU memory; None for anything else."""
    if getattr(value, "is_cuda", False):
        return _Torch(value)
    if "cupy" in sys.modules and isinstance(value, sys.modules["cupy"].ndarray):
        return _CuPy(value)
    if hasattr(value, "__cuda_array_interface__"):
        raise Error(f"a {type(value).__name__} is in GPU memory; wrap it with cupy.asarray first")
    return None
