"""Writes Caffe's .caffemodel and .binaryproto files, without Caffe."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def varint(n: int) -> bytes:
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def field(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def blob(values: Array) -> bytes:
    shape = field(1, b"".join(map(varint, values.shape)))
    return field(7, shape) + field(5, np.asarray(values, "<f4").tobytes())


def save_weights(path: Path, layers: dict[str, list[Array]]) -> None:
    with path.open("wb") as file:
        for name, tensors in layers.items():
            blobs = b"".join(field(7, blob(values)) for values in tensors)
            file.write(field(100, field(1, name.encode()) + blobs))
