"""pycuda.driver: memory, copies, streams, events and contexts. Every size is checked."""

import ctypes
import math
from collections.abc import Sequence
from typing import NoReturn, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from octane._arrays import Array, point
from octane._compatibility import unsupported
from octane._library import Error, Handle, Tensor, call, encode
from octane.pycuda._device import Context, Device, Event, Stream, current, stream_id
from octane.pycuda._memory import BYTE, DeviceAllocation, Place, check_size, find

__all__ = [
    "Context",
    "Device",
    "DeviceAllocation",
    "Error",
    "Event",
    "LogicError",
    "Stream",
    "init",
    "mem_alloc",
    "mem_alloc_like",
    "memcpy_dtod",
    "memcpy_dtod_async",
    "memcpy_dtoh",
    "memcpy_dtoh_async",
    "memcpy_htod",
    "memcpy_htod_async",
    "pagelocked_empty",
    "pagelocked_empty_like",
    "pagelocked_zeros",
    "to_device",
]

LogicError = Error
Host = Array | bytes | bytearray | memoryview


def init(flags: int = 0) -> None:
    """Octane needs no such step."""


def mem_alloc(size: int) -> DeviceAllocation:
    buffer = Handle("alloc", encode(current()), BYTE, check_size(size))
    return DeviceAllocation(buffer, current(), int(size))


def mem_alloc_like(array: Array) -> DeviceAllocation:
    return mem_alloc(array.nbytes)


def to_device(source: Host) -> DeviceAllocation:
    allocation = mem_alloc(memoryview(source).nbytes)  # type: ignore[arg-type,unused-ignore]
    memcpy_htod(allocation, source)
    return allocation


def pagelocked_empty(shape: int | Sequence[int], dtype: DTypeLike, mem_flags: int = 0) -> Array:
    dimensions = [check_size(size) for size in np.atleast_1d(shape)]
    size = math.prod(dimensions) * np.dtype(dtype).itemsize
    buffer = Handle("alloc_pinned", encode(current()), BYTE, size)
    memory: Array = np.asarray(DeviceAllocation(buffer, current(), size, pinned=True))
    return memory.view(dtype).reshape(dimensions)


pagelocked_zeros = pagelocked_empty


def pagelocked_empty_like(array: Array, mem_flags: int = 0) -> Array:
    return pagelocked_empty(array.shape, array.dtype)


def _host_array(host: Host) -> Array:
    array = host if isinstance(host, np.ndarray) else np.asarray(memoryview(host))
    if not array.flags.c_contiguous:
        raise ValueError("the array is not contiguous; pass np.ascontiguousarray(array)")
    return array


def _transfer(place: Place, array: Array, stream: Stream | None, upload: bool) -> None:
    """Waits, unless there is a stream and the array is page-locked."""
    queue, buffer = stream_id(stream, place.device), place.buffer("uint8", array.nbytes)
    address = array.ctypes.data
    if stream is not None and (host := find(address)) is not None and host._pinned:
        pinned = Place(address, place.device, "the array").buffer("uint8", array.nbytes)
        call("copy", queue, *((buffer.id, pinned.id) if upload else (pinned.id, buffer.id)))
        return
    tensor = Tensor()
    point(tensor, array.reshape(-1).view(np.uint8), "the array")
    if upload:
        call("upload", queue, buffer.id, ctypes.byref(tensor))
    else:
        call("download", queue, ctypes.byref(tensor), buffer.id)


def memcpy_htod_async(dest: SupportsIndex, src: Host, stream: Stream | None = None) -> None:
    place, array = Place(dest, current(), "the destination"), _host_array(src)
    _transfer(place, array, stream, upload=True)
    place.note(array.dtype.name, "what was copied there")


def memcpy_dtoh_async(dest: Host, src: SupportsIndex, stream: Stream | None = None) -> None:
    place, array = Place(src, current(), "the source"), _host_array(dest)
    if not array.flags.writeable:
        raise ValueError("the array is read-only")
    if contents := place.mismatch(array.dtype.name):
        type_name, origin = contents
        raise Error(f"{origin} is {type_name}, but the array is {array.dtype}; make it {type_name}")
    _transfer(place, array, stream, upload=False)


def memcpy_dtod_async(
    dest: SupportsIndex, src: SupportsIndex, size: int, stream: Stream | None = None
) -> None:
    to, source = Place(dest, current(), "the destination"), Place(src, current(), "the source")
    buffers = [place.buffer("uint8", check_size(size)) for place in (to, source)]
    call("copy", stream_id(stream, to.device), *(buffer.id for buffer in buffers))
    to.note("uint8", "what was copied there")


def memcpy_htod(dest: SupportsIndex, src: Host) -> None:
    memcpy_htod_async(dest, src)


def memcpy_dtoh(dest: Host, src: SupportsIndex) -> None:
    memcpy_dtoh_async(dest, src)


def memcpy_dtod(dest: SupportsIndex, src: SupportsIndex, size: int) -> None:
    memcpy_dtod_async(dest, src, size)


def __getattr__(name: str) -> NoReturn:
    advice = "for kernels of your own, use CuPy or PyTorch, whose tensors Engine.run takes"
    unsupported("pycuda.driver", name, {"": advice})
