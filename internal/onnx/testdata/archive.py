"""Writes test cases in the layout of ONNX's backend tests, for the Go tests to read."""

import json
import zipfile
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, numpy_helper


def serialize(value: object) -> bytes:
    if not isinstance(value, TensorProto):
        value = numpy_helper.from_array(np.asarray(value))
    return bytes(value.SerializeToString())


def write_case(
    archive: zipfile.ZipFile,
    name: str,
    model: bytes | None,
    data: tuple[Sequence[object], Sequence[object]],
    relative: float,
    absolute: float,
) -> None:
    """Data is the inputs and the outputs. The model is None where it is a file of its own."""
    if model is not None:
        archive.writestr(f"{name}/model.onnx", model)
    tolerance = {"Relative": relative, "Absolute": absolute}
    archive.writestr(f"{name}/tolerance.json", json.dumps(tolerance))
    for kind, values in zip(("input", "output"), data, strict=True):
        for i, value in enumerate(values):
            archive.writestr(f"{name}/{kind}_{i}.pb", serialize(value))
