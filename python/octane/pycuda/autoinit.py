"""Names the first device. Octane itself needs no such step."""

from octane.pycuda.driver import Device

device = Device(0)
context = device.retain_primary_context()
