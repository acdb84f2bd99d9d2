"""Allocations, which are found again by their addresses."""

import operator
import weakref
from ctypes import c_uint64
from typing import SupportsIndex

from octane._arrays import TYPES, numpy_type
from octane._compatibility import StandIn
from octane._library import ClosedError, Error, Handle, encode, result

BYTE = TYPES["uint8"]


def check_size(size: SupportsIndex) -> int:
    if operator.index(size) < 0:
        raise Error(
            f"cannot allocate a size of {size}: the shape has an open dimension (-1); set the"
            " input's shape in the context, and ask the context for shapes, not the engine"
        )
    return operator.index(size)


class DeviceAllocation(StandIn):
    """Memory that is freed with this object. It remembers the types that were put in it."""

    def __init__(self, buffer: Handle, device: str, size: int, pinned: bool = False) -> None:
        self._buffer, self._device, self._size, self._pinned = buffer, device, size, pinned
        self._address: int = result(c_uint64, "address", buffer.id)
        self._contents: dict[int, tuple[str, str]] = {}  # by offset: a type, and what has it
        _allocations[self._address] = self

    def __index__(self) -> int:
        return self._address

    @property
    def __array_interface__(self) -> dict[str, object]:
        if not self._pinned:
            raise Error("an allocation is in the device's memory; copy it with memcpy_dtoh")
        return {"version": 3, "shape": (self._size,), "typestr": "|u1", "data": (int(self), False)}

    def free(self) -> None:
        if _allocations.get(self._address) is self:
            del _allocations[self._address]
        self._buffer.close()


_allocations: "weakref.WeakValueDictionary[int, DeviceAllocation]" = weakref.WeakValueDictionary()


def find(address: int) -> DeviceAllocation | None:
    """The allocation that holds an address."""
    if (exact := _allocations.get(address)) is not None:
        return exact
    for reference in _allocations.valuerefs():
        found = reference()
        if found is not None and 0 <= address - found._address < found._size:
            return found
    return None


class Place:
    """An address that the caller gave: in an allocation, or in another library's GPU memory."""

    def __init__(self, address: SupportsIndex | None, device: str, what: str) -> None:
        if address is None or operator.index(address) == 0:
            raise Error(f"{what} has no address")
        self.address, self.what = operator.index(address), what
        self.allocation = address if isinstance(address, DeviceAllocation) else find(self.address)
        if self.allocation is None and device == "cpu":
            raise ClosedError(
                f"{what}: {self.address:#x} is in no allocation; one is freed when it is collected,"
                " so keep the result of mem_alloc, and not only its int"
            )
        self.device = device if self.allocation is None else self.allocation._device
        self.offset = 0 if self.allocation is None else self.address - int(self.allocation)

    def buffer(self, type_name: str, size: int, rest: bool = False) -> Handle:
        """A buffer of some bytes or, if rest is set and that is known, of all that follow."""
        code, width = TYPES[type_name], numpy_type(type_name).itemsize
        try:
            if self.allocation is None:
                device = encode(self.device)
                return Handle("wrap_pointer", device, self.address, code, size // width)
            if rest:
                size = self.allocation._size - self.offset
            return Handle("view", self.allocation._buffer.id, self.offset, code, size // width)
        except Error as error:
            raise type(error)(f"{self.what}: {error}") from None

    def note(self, type_name: str, origin: str) -> None:
        if self.allocation is not None:
            self.allocation._contents[self.offset] = type_name, origin

    def mismatch(self, type_name: str) -> tuple[str, str] | None:
        """The type and the origin of the contents, if they are of another. Bytes fit any type."""
        contents = None if self.allocation is None else self.allocation._contents.get(self.offset)
        if contents is None or contents[0] == type_name or "uint8" in (contents[0], type_name):
            return None
        return contents
