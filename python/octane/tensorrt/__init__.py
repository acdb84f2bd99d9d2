"""The commonly used parts of TensorRT's Python API, versions 7 to 10: import this as trt.

Where TensorRT logs an error and returns None or False, this raises octane.Error.
"""

from typing import NoReturn

from octane._compatibility import UnsupportedError, unsupported
from octane.tensorrt._builder import Builder, IBuilderConfig, IOptimizationProfile
from octane.tensorrt._calibration import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8MinMaxCalibrator,
)
from octane.tensorrt._network import CaffeParser, INetworkDefinition, ITensor, OnnxParser
from octane.tensorrt._runtime import ICudaEngine, IExecutionContext, IHostMemory, Runtime
from octane.tensorrt._types import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    Dims,
    ILogger,
    Logger,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    ProfilingVerbosity,
    TensorIOMode,
    dims_of,
    nptype,
    volume,
)

__all__ = [
    "Builder",
    "BuilderFlag",
    "CaffeParser",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8MinMaxCalibrator",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "ITensor",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "ProfilingVerbosity",
    "Runtime",
    "TensorIOMode",
    "UnsupportedError",
    "nptype",
    "volume",
]

# Scripts branch on it. The calls of the earlier versions work too.
__version__ = "10.0.0"

float32, float16, bfloat16 = DataType.FLOAT, DataType.HALF, DataType.BF16
int8, uint8, int32, int64 = DataType.INT8, DataType.UINT8, DataType.INT32, DataType.INT64
bool = DataType.BOOL
Dims2 = Dims3 = Dims4 = DimsHW = DimsCHW = DimsNCHW = dims_of


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> int:
    """The detection plugins that Octane has are built in."""
    return True


_ALTERNATIVES = {
    "plugin": "NMS and RPROI are built in; define other operators with RegisterOperator in Go",
    "uff": "convert the model to ONNX with tf2onnx, and use OnnxParser",
    "refit": "build again with the new weights, which takes seconds",
    "legacy": 'use IInt8EntropyCalibrator2, or octane.build(calib_method="percentile")',
    "profiler": "run `octane bench ENGINE --layers`",
    "inspector": "run `octane inspect ENGINE`",
    "layer": "define the network in ONNX; pin layers with octane.build(layer_precisions=...)",
    "": "use octane.build, octane.load and Engine.run, or the octane command",
}


def __getattr__(name: str) -> NoReturn:
    unsupported("tensorrt", name, _ALTERNATIVES)
