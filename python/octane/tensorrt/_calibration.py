"""Calibrators, whose batches lie in device memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from octane._arrays import Array
from octane._engine import Port
from octane._library import Error
from octane.pycuda import _device, driver
from octane.pycuda._memory import Place
from octane.tensorrt._types import CalibrationAlgoType


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[Any] | None:
        """Returns each input's address in device memory, or None after the last batch."""
        raise NotImplementedError(f"{type(self).__name__} must define get_batch")

    def read_calibration_cache(self) -> bytes | None:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


def method_of(calibrator: IInt8Calibrator) -> str:
    return {
        CalibrationAlgoType.MINMAX_CALIBRATION: "minmax",
        CalibrationAlgoType.LEGACY_CALIBRATION: "percentile",
    }.get(calibrator.get_algorithm(), "entropy")


def check_types(inputs: Sequence[Port], places: Sequence[Place]) -> None:
    """Refuses inputs that were uploaded in another type than the model has."""
    wrong = [
        f"{place.what} is {port.type} in the model, but {contents[1]} is {contents[0]}"
        for port, place in zip(inputs, places, strict=True)
        if (contents := place.mismatch(port.type))
    ]
    if wrong:
        raise Error("; ".join(wrong) + "; give each input in its own type")


def batches_of(
    calibrator: IInt8Calibrator, inputs: Sequence[Port], shapes: Mapping[str, Sequence[int]]
) -> Iterator[dict[str, Array]]:
    names = [port.name for port in inputs]
    while addresses := calibrator.get_batch(list(names)):
        if len(addresses) != len(names):
            raise Error(f"get_batch returned {len(addresses)} addresses for the inputs {names}")
        places = [
            Place(address, _device.current(), f"calibration input {name!r}")
            for name, address in zip(names, addresses, strict=True)
        ]
        check_types(inputs, places)
        batch = {port.name: np.empty(shapes[port.name], port.dtype) for port in inputs}
        for place, array in zip(places, batch.values(), strict=True):
            driver._transfer(place, array, None, upload=False)
        yield batch
