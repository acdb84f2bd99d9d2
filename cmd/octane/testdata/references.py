"""Records ONNX Runtime's float32 outputs for the whole-model tests.

usage: references.py DATA MODELS

MODELS holds resnet18.onnx and resnet50.onnx from bench/networks.py. Each network gets a
NAME.reference.npz there, with its input and output for one photograph.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, numpy_helper
from PIL import Image


def widened(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    graph = model.graph
    for weight in graph.initializer:
        if weight.data_type == TensorProto.FLOAT16:
            wide = numpy_helper.to_array(weight).astype(np.float32)
            weight.CopyFrom(numpy_helper.from_array(wide, weight.name))
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    return model


def main(data: Path, models: Path) -> None:
    photo = Image.open(data / "photos/faster_rcnn_demo/001763.jpg").resize((224, 224))
    rgb = np.asarray(photo, np.float32)[None]
    normalized = ((rgb / 255 - 0.45) / 0.225).astype(np.float32)
    for path, pixels in {
        models / "resnet18.onnx": normalized,
        models / "resnet50.onnx": normalized,
        data / "onnx/squeezenet_fp16.onnx": (rgb[..., ::-1] - [104, 117, 123]).astype(np.float16),
    }.items():
        session = onnxruntime.InferenceSession(widened(path).SerializeToString())
        x, name = np.asarray(pixels).transpose(0, 3, 1, 2), session.get_inputs()[0].name
        y = session.run(None, {name: x.astype(np.float32)})[0]
        arrays = {name: x, session.get_outputs()[0].name: y.astype(x.dtype)}
        np.savez(models / f"{path.stem}.reference.npz", **arrays)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
