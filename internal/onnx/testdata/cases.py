"""Write the onnx package's backend node cases to FOLDER/onnx-cases.zip.

Only cases whose inputs and outputs are all tensors of ordinary types are kept.
"""

import argparse
import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

ORDINARY = {
    getattr(TensorProto, name)
    for name in "FLOAT FLOAT16 BFLOAT16 DOUBLE BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64".split()
}


def is_ordinary(model: onnx.ModelProto) -> bool:
    ports = [*model.graph.input, *model.graph.output]
    return all(port.type.tensor_type.elem_type in ORDINARY for port in ports)


def serialize(value: object) -> bytes:
    tensor = value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))
    return bytes(tensor.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):  # the cases overflow and divide by zero on purpose
        cases = collect_testcases(None)
    with zipfile.ZipFile(folder / "onnx-cases.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for case in cases:
            if case.model is None or not case.data_sets or not is_ordinary(case.model):
                continue
            archive.writestr(f"{case.name}/model.onnx", case.model.SerializeToString())
            archive.writestr(f"{case.name}/tolerance.json", json.dumps({"Relative": case.rtol, "Absolute": case.atol}))
            for kind, values in zip(("input", "output"), case.data_sets[0], strict=True):
                for i, value in enumerate(values):
                    archive.writestr(f"{case.name}/{kind}_{i}.pb", serialize(value))


if __name__ == "__main__":
    main()
