"""Writes the onnx package's backend node cases to FOLDER/onnx-cases.zip.

usage: cases.py FOLDER

Only cases whose inputs and outputs are all tensors of ordinary types are kept.
"""

import sys
import warnings
import zipfile
from pathlib import Path

from archive import write_case
from onnx import ModelProto, TensorProto
from onnx.backend.test.case.node import collect_testcases

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
ORDINARY = {
    getattr(TensorProto, name)
    for name in ("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "BOOL", *INTEGERS)
}


def is_ordinary(model: ModelProto) -> bool:
    ports = [*model.graph.input, *model.graph.output]
    return all(port.type.tensor_type.elem_type in ORDINARY for port in ports)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        cases = collect_testcases(None)
    with zipfile.ZipFile(folder / "onnx-cases.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for case in cases:
            if case.model and case.data_sets and is_ordinary(case.model):
                model = case.model.SerializeToString()
                write_case(archive, case.name, model, case.data_sets[0], case.rtol, case.atol)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
