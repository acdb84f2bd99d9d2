"""NumPy arrays as the library's tensors."""

import functools
import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octane._library import Error, Tensor

Array = NDArray[Any]

_NAMES = "float32 float16 bfloat16 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
TYPE_NAMES = dict(enumerate(_NAMES.split(), 1))
TYPES = {name: code for code, name in TYPE_NAMES.items()}


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise Error("NumPy has no bfloat16 of its own: pip install ml_dtypes") from None
    return np.dtype(name)


def type_code(name: str, what: str) -> int:
    if name not in TYPES:
        raise Error(f"{what} has the type {name}, which no engine takes")
    return TYPES[name]


def to_host(value: Any) -> Array:  # noqa: ANN401
    """Returns a dense array with the value's own type, without a copy if it is one."""
    if hasattr(value, "detach"):  # PyTorch
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":  # which it cannot hand to NumPy
            value = value.view(sys.modules["torch"].int16).numpy().view(numpy_type("bfloat16"))
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy
        value = value.get()
    array = np.asarray(value)
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def point(tensor: Tensor, array: Array, what: str) -> None:
    """Makes a tensor describe a dense array, which the caller keeps alive."""
    tensor.type, tensor.dimensions = type_code(array.dtype.name, what), array.shape
    tensor.data, tensor.bytes = array.ctypes.data, array.nbytes
