"""TensorRT's enumerations, shapes and loggers."""

import enum
import math
import sys
from collections.abc import Iterable
from typing import Any, NoReturn, Self

from octane._arrays import numpy_type
from octane._compatibility import unsupported


class DataType(enum.Enum):
    FLOAT = "float32"
    HALF = "float16"
    BF16 = "bfloat16"
    INT8 = "int8"
    UINT8 = "uint8"
    INT32 = "int32"
    INT64 = "int64"
    BOOL = "bool"
    # TensorRT lacks the rest.
    DOUBLE = "float64"
    INT16 = "int16"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"

    @property
    def itemsize(self) -> int:
        return numpy_type(self.value).itemsize


def nptype(trt_type: DataType) -> type[Any]:
    scalar: type[Any] = numpy_type(trt_type.value).type
    return scalar


class Dims(tuple[int, ...]):
    """A shape. It equals a list of the same numbers too."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | list) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def dims_of(*dimensions: int) -> Dims:
    return Dims(dimensions)


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class NetworkDefinitionCreationFlag(enum.IntEnum):
    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1


class _Flags(enum.EnumType):
    def __getattr__(cls, name: str) -> NoReturn:
        unsupported(cls.__name__, name, {"": "use FP16 or INT8, and rebuild for new weights"})


class BuilderFlag(enum.IntEnum, metaclass=_Flags):
    """FP16 and INT8 choose the precision. The rest change nothing: Octane behaves so anyway."""

    FP16 = 0
    INT8 = 1
    DEBUG = 2
    GPU_FALLBACK = 3
    STRICT_TYPES = 4
    DISABLE_TIMING_CACHE = 6
    TF32 = 7
    SPARSE_WEIGHTS = 8
    OBEY_PRECISION_CONSTRAINTS = 10
    PREFER_PRECISION_CONSTRAINTS = 11
    DIRECT_IO = 12
    REJECT_EMPTY_ALGORITHMS = 13
    VERSION_COMPATIBLE = 15


MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE TACTIC_DRAM TACTIC_SHARED_MEMORY")
ProfilingVerbosity = enum.Enum("ProfilingVerbosity", "LAYER_NAMES_ONLY NONE DETAILED")
DeviceType = enum.Enum("DeviceType", "GPU")
TensorIOMode = enum.Enum("TensorIOMode", "NONE INPUT OUTPUT")
CalibrationAlgoType = enum.Enum(
    "CalibrationAlgoType",
    "LEGACY_CALIBRATION ENTROPY_CALIBRATION ENTROPY_CALIBRATION_2 MINMAX_CALIBRATION",
)


class ILogger:
    class Severity(enum.IntEnum):
        INTERNAL_ERROR = 0
        ERROR = 1
        WARNING = 2
        INFO = 3
        VERBOSE = 4

    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Severity, msg: str) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Logger(ILogger):
    def __init__(self, min_severity: ILogger.Severity = ILogger.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: ILogger.Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[Octane] [{severity.name[0]}] {msg}", file=sys.stderr)
