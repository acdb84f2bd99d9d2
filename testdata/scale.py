"""Writes scale.onnx, a model of one custom operator."""

from pathlib import Path

import onnx
from onnx import helper

x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n"]) for name in "xy")
node = helper.make_node("Scale", ["x"], ["y"], domain="com.example", factor=2.5)
opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
model = helper.make_model(helper.make_graph([node], "scale", [x], [y]), opset_imports=opsets)
onnx.save(model, Path(__file__).with_suffix(".onnx"))
