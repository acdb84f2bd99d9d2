"""The C library, as octane.h declares it."""

import ctypes
import functools
import json
import os
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

MAX_RANK = 16
UNKNOWN = -1
CANCELLED = 5


class Error(RuntimeError):
    """A call that Octane refused or could not finish. The next call works."""


class ClosedError(Error):
    """The use of something that was closed or freed."""


class MissingFileError(Error, FileNotFoundError):
    """A file that is not there."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation that the device has no room for."""


_ERRORS: dict[int, type[Error]] = {2: ClosedError, 3: MissingFileError, 4: OutOfMemoryError}


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
    ]

    @property
    def dimensions(self) -> tuple[int, ...]:
        return tuple(self.shape[: self.rank])

    @dimensions.setter
    def dimensions(self, shape: Sequence[int]) -> None:
        self.rank = len(shape)  # the library refuses a rank that does not fit
        self.shape[: min(len(shape), MAX_RANK)] = tuple(shape)[:MAX_RANK]


class _Bytes(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t)]


NextBatch = ctypes.CFUNCTYPE(c_int32, c_void_p, POINTER(c_void_p), POINTER(c_size_t))
Progress = ctypes.CFUNCTYPE(c_int32, c_void_p, c_char_p, c_int64, c_int64)


class Callbacks(ctypes.Structure):
    _fields_ = [("user", c_void_p), ("next_batch", NextBatch), ("progress", Progress)]


# The parameters of each function: Handle or address, Pointer, String, siZe, Type.
_PARAMETERS = {
    "close": "H",
    "free": "P",
    "describe": "HP",
    "model_open": "SPP",
    "model_parse": "PZPP",
    "build": "HPPP",
    "load": "SPPP",
    "deserialize": "PZPPP",
    "save": "HS",
    "serialize": "HP",
    "calibration_table": "HP",
    "context_create": "HP",
    "run": "HPZPZ",
    "run_async": "HHPZPZ",
    "set_shapes": "HPZ",
    "get_shapes": "HPZ",
    "bind": "HSH",
    "enqueue": "HH",
    "alloc": "STZP",
    "alloc_pinned": "STZP",
    "pool_create": "SP",
    "pool_alloc": "HTZP",
    "pool_trim": "H",
    "wrap_pointer": "SHTZP",
    "view": "HZTZP",
    "address": "HP",
    "stream_create": "SP",
    "wrap_stream": "SHP",
    "copy": "HHH",
    "upload": "HHP",
    "download": "HPH",
    "synchronize": "H",
    "record": "HP",
    "stream_wait": "HH",
    "event_done": "HP",
    "elapsed": "HHP",
}
_C_TYPES = {"H": c_uint64, "P": c_void_p, "S": c_char_p, "Z": c_size_t, "T": c_int32}

# It is filled on first use, so a process may import Octane and then fork.
_functions: dict[str, Any] = {}


@functools.cache
def _load() -> ctypes.CDLL:
    path = os.environ.get("OCTANE_LIBRARY") or next(Path(__file__).parent.glob("liboctane.*"), None)
    if path is None:
        raise Error("Octane's library is not built; install the package with: pip install ./python")
    library = ctypes.CDLL(str(path))
    library.octane_error.restype = c_char_p
    for name, parameters in _PARAMETERS.items():
        function = getattr(library, "octane_" + name)
        function.argtypes = [_C_TYPES[letter] for letter in parameters]
        _functions[name] = function
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_disable)
    return library


def _disable() -> None:
    """Keeps a forked process out of the library, whose threads it lacks."""

    def refuse(*_: object) -> int:
        raise Error('Octane cannot be used after a fork; start processes with the "spawn" method')

    _functions.update(dict.fromkeys(_PARAMETERS, refuse), close=lambda _: 0)


def call(name: str, *arguments: object) -> None:
    """Calls octane_NAME, without the GIL."""
    if name not in _functions:
        _load()
    if status := _functions[name](*arguments):
        raise _ERRORS.get(status, Error)(_load().octane_error().decode(errors="replace"))


def result(kind: Any, name: str, *arguments: object) -> Any:  # noqa: ANN401
    """Calls a function whose last parameter takes a number of a C type."""
    value = kind()
    call(name, *arguments, byref(value))
    return value.value


def take(address: int, size: int) -> bytes:
    """Copies memory that the library gave, and frees it."""
    try:
        return bytes((ctypes.c_char * size).from_address(address))
    finally:
        _functions["free"](address)


def fetch(name: str, handle: int) -> bytes:
    """Calls a function that gives an octane_bytes."""
    given = _Bytes()
    call(name, handle, byref(given))
    return take(given.data, given.size)


def describe(handle: int) -> dict[str, Any]:
    return dict(json.loads(fetch("describe", handle)))


def encode(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a null character")
    return encoded


def strings(texts: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * (len(texts) + 1))(*map(encode, texts))


class Handle:
    """Owns what a function of the library makes."""

    id = 0
    _open = False

    def __init__(self, function: str, *arguments: object) -> None:
        self._functions = _functions  # the module's globals may be gone when Python exits
        self.id, self._open = result(c_uint64, function, *arguments), True

    def close(self) -> None:
        if self._open:
            self._open = False
            call("close", self.id)

    def __del__(self) -> None:
        if self._open:
            self._functions["close"](self.id)

    def __reduce__(self) -> str:
        raise TypeError("Octane's objects cannot be copied or pickled; save the engine and load it")
