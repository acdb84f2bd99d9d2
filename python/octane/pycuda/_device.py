"""Devices, contexts, streams and events."""

import functools
import threading
import weakref
from ctypes import c_double, c_int32, c_uint64
from typing import Self

from octane._compatibility import StandIn
from octane._engine import devices
from octane._library import ClosedError, Error, Handle, call, encode, result


@functools.cache
def _names() -> list[str]:
    """The GPUs, or else the CPU."""
    names = list(devices())
    return names[1:] or names


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.stack: list[str] = []


_contexts = _Contexts()


def current() -> str:
    """The device of this thread's context, or else the first."""
    return _contexts.stack[-1] if _contexts.stack else _names()[0]


class Device(StandIn):
    def __init__(self, number: int) -> None:
        if not 0 <= number < self.count():
            raise Error(f"there is no device {number}; there are {_names()}")
        self._name = _names()[number]

    @staticmethod
    def count() -> int:
        return len(_names())

    def name(self) -> str:
        return devices()[self._name]

    def retain_primary_context(self) -> "Context":
        return Context(self._name)

    def make_context(self, flags: int = 0) -> "Context":
        context = Context(self._name)
        context.push()
        return context


class Context(StandIn):
    """Only selects a device. All share its primary context, so they cannot be mixed up."""

    def __init__(self, device: str) -> None:
        self._device = device

    def push(self) -> None:
        _contexts.stack.append(self._device)

    @staticmethod
    def pop() -> None:
        del _contexts.stack[-1:]

    def detach(self) -> None:
        pass

    @staticmethod
    def synchronize() -> None:
        for stream in list(_streams.values()):
            stream.synchronize()


_streams: "weakref.WeakValueDictionary[int, Stream]" = weakref.WeakValueDictionary()


class Stream(StandIn):
    def __init__(self, flags: int = 0) -> None:
        self._adopt(Handle("stream_create", encode(current())))

    def _adopt(self, handle: Handle) -> None:
        self._handle = handle
        self._address: int = result(c_uint64, "address", handle.id) or handle.id
        _streams[self._address] = self

    @property
    def handle(self) -> int:
        return self._address

    def synchronize(self) -> None:
        call("synchronize", self._handle.id)

    def is_done(self) -> bool:
        return Event().record(self).query()

    def wait_for_event(self, event: "Event") -> None:
        call("stream_wait", self._handle.id, event._recorded())


@functools.cache
def _lasting(device: str, address: int) -> Stream:
    """The default stream, or another library's."""
    stream = Stream.__new__(Stream)
    if device != "cpu":
        stream._adopt(Handle("wrap_stream", encode(device), address))
    elif address == 0:
        stream._adopt(Handle("stream_create", encode(device)))
    else:
        raise ClosedError(f"{address} is no stream's handle; keep the Stream, not only its handle")
    return stream


def stream_id(stream: Stream | int | None, device: str) -> int:
    """The library's handle for a Stream, for a Stream's handle, or for the default stream."""
    if not isinstance(stream, Stream):
        address = int(stream or 0)
        stream = _streams.get(address) or _lasting(device, address)
    return stream._handle.id


class Event(StandIn):
    _handle: Handle | None = None

    def __init__(self, flags: int = 0) -> None:
        pass

    def _recorded(self) -> int:
        if self._handle is None:
            raise Error("the event has not been recorded")
        return self._handle.id

    def record(self, stream: Stream | None = None) -> Self:
        self._handle = Handle("record", stream_id(stream, current()))
        return self

    def synchronize(self) -> Self:
        call("synchronize", self._recorded())
        return self

    def query(self) -> bool:
        return bool(result(c_int32, "event_done", self._recorded()))

    def time_till(self, end: "Event") -> float:
        return float(result(c_double, "elapsed", self._recorded(), end._recorded()))

    def time_since(self, start: "Event") -> float:
        return start.time_till(self)
