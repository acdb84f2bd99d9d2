"""Checks each FOLDER/NAME.onnx, runs it in ONNX Runtime on NAME.npz, and writes NAME.npy."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # exact on AVX2
    for path in Path(sys.argv[1]).glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, options)
        inputs = dict(np.load(path.with_suffix(".npz")))
        np.save(path.with_suffix(".npy"), session.run(None, inputs)[0])


if __name__ == "__main__":
    main()
