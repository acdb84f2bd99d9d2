"""pycuda.tools."""

from typing import NoReturn

from octane._compatibility import StandIn, unsupported
from octane._library import Handle, call, encode
from octane.pycuda import _device
from octane.pycuda._memory import BYTE, DeviceAllocation, check_size


class DeviceMemoryPool(StandIn):
    """Keeps freed memory for later allocations. It reuses none that a stream still needs."""

    def __init__(self) -> None:
        self._device = _device.current()
        self._handle = Handle("pool_create", encode(self._device))

    def allocate(self, size: int) -> DeviceAllocation:
        buffer = Handle("pool_alloc", self._handle.id, BYTE, check_size(size))
        return DeviceAllocation(buffer, self._device, int(size))

    def free_held(self) -> None:
        call("pool_trim", self._handle.id)

    stop_holding = free_held


def __getattr__(name: str) -> NoReturn:
    unsupported("pycuda.tools", name, {"": "use DeviceMemoryPool, or pycuda itself"})
