"""Octane turns an ONNX or Caffe model into an INT8, FP16 or FP32 engine for a GPU or a CPU.

engine = octane.build("model.onnx", precision="int8", calib=batches)
engine.save("model.engine")
outputs = octane.load("model.engine").run({"input": images})
"""

from octane._build import build, load
from octane._engine import Engine, Port, Profile, devices
from octane._hdf5 import hdf5_batches
from octane._library import ClosedError, Error, MissingFileError, OutOfMemoryError

__all__ = [
    "ClosedError",
    "Engine",
    "Error",
    "MissingFileError",
    "OutOfMemoryError",
    "Port",
    "Profile",
    "build",
    "devices",
    "hdf5_batches",
    "load",
]
