"""Writes FOLDER/ort-cases.zip: what ONNX's own cases leave out, with ONNX Runtime's results.

usage: operators.py FOLDER

Each case is a graph in ONNX's text form. Its data inputs have open dimensions, and its weights
are constants, as in real models.
"""

import itertools
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from archive import write_case
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Integer = type[np.integer[Any]]
random = np.random.default_rng(0)


def floats(*shape: int) -> Array:
    return random.standard_normal(shape).astype(np.float32)


def codes(dtype: Integer, *shape: int) -> Array:
    limits = np.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def singles(*values: float) -> Array:
    return np.array(values, np.float32)


def scalar(value: float, dtype: DTypeLike = np.float32) -> Array:
    return np.array(value, dtype)


@dataclass
class Case:
    name: str
    nodes: str
    inputs: dict[str, Array]
    constants: dict[str, Array] = field(default_factory=dict)
    opset: int = 17
    outputs: str = "y"
    fixed: bool = False  # whether the inputs' dimensions are
    functions: str = ""
    tolerance: float = 2e-5

    def model(self) -> onnx.ModelProto:
        domains = f'"" : {self.opset}, "com.microsoft" : 1, "own" : 1'
        model = onnx.parser.parse_model(
            f"<ir_version: 10, opset_import: [{domains}]>"
            f"g () => ({self.outputs}) {{ {self.nodes} }} {self.functions}"
        )
        for name, x in self.inputs.items():
            shape = x.shape if self.fixed else [None] * x.ndim
            dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        model.graph.initializer.extend(
            numpy_helper.from_array(value, name) for name, value in self.constants.items()
        )
        return model


def transposed_convolutions() -> Iterator[Case]:
    for i in range(40):
        axes, groups = random.integers(1, 4, 2).tolist()
        kernel, strides, dilations = (random.integers(1, top, axes) for top in (5, 4, 3))
        pads = np.minimum(random.integers(0, 3, 2 * axes), np.tile(kernel - 1, 2))
        extra = random.integers(0, strides)
        yield Case(
            f"conv_transpose_{i}",
            f"y = ConvTranspose<group={groups}, strides={strides.tolist()}, pads={pads.tolist()},"
            f" dilations={dilations.tolist()}, output_padding={extra.tolist()}>(x, w, b)",
            {"x": floats(2, 2 * groups, *random.integers(3, 6, axes))},
            {"w": floats(2 * groups, 3, *kernel), "b": floats(3 * groups)},
        )
    for side in ("UPPER", "LOWER"):
        node = f'y = ConvTranspose<strides=[2, 2], auto_pad="SAME_{side}">(x, w)'
        yield Case(
            f"conv_transpose_{side}", node, {"x": floats(1, 2, 4, 5)}, {"w": floats(2, 3, 3, 5)}
        )


def resizes() -> Iterator[Case]:
    x = {"x": floats(2, 3, 6, 9)}
    coordinates = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    modes = ("linear", "cubic", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    for how, mode in itertools.product(coordinates, modes):
        choice = f'mode="{mode}"' if mode in modes[:2] else f'nearest_mode="{mode}"'
        resize = f'Resize<coordinate_transformation_mode="{how}", {choice}>'
        scales = {"s": singles(1, 1, 2, 2 / 3)}
        yield Case(f"resize_{how}_{mode}_scales", f'y = {resize}(x, "", s)', x, scales)
        sizes = "n = Shape<end=2>(x) s = Concat<axis=0>(n, hw)"
        nodes = f'{sizes} y = {resize}(x, "", "", s)'
        yield Case(f"resize_{how}_{mode}_sizes", nodes, x, {"hw": ints(14, 4)})
    for mode in ("nearest", "linear"):
        up, both = {"s": singles(1, 1, 2, 1.5)}, {"s": singles(1, 1, 0.7, 2.5)}
        node = f'y = Upsample<mode="{mode}", scales=[1.0, 1.0, 2.0, 3.0]>(x)'
        yield Case(f"upsample_7_{mode}", node, x, opset=7)
        yield Case(f"upsample_9_{mode}", f'y = Upsample<mode="{mode}">(x, s)', x, up, 9)
        yield Case(f"resize_10_{mode}", f'y = Resize<mode="{mode}">(x, s)', x, both, 10)


def recurrent_layers() -> Iterator[Case]:
    variants = {
        "RNN": (1, ["clip=0.7"]),
        "GRU": (3, ["linear_before_reset=0", "linear_before_reset=1", "clip=0.7"]),
        "LSTM": (4, ["input_forget=0", "input_forget=1", "clip=0.7"]),
    }
    ways = {"forward": 1, "reverse": 1, "bidirectional": 2}
    for (op, (gates, options)), (way, count) in itertools.product(variants.items(), ways.items()):
        for option, steps in itertools.product(options, (5, 700)):  # the long one is not unrolled
            weights = {"w": floats(count, 4 * gates, 3), "r": floats(count, 4 * gates, 4) / 4}
            weights |= {"b": floats(count, 8 * gates), "p": floats(count, 12) / 4}
            inputs = {"x": floats(steps, 2, 3), "n": np.array([steps, 2], np.int32)}
            inputs["h"] = floats(count, 2, 4)
            outputs, more = ("y, hn, cn", ", h, p") if op == "LSTM" else ("y, hn", "")
            node = f'{op}<hidden_size=4, direction="{way}", {option}>(x, w, r, b, n, h{more})'
            name = f"{op}_{way}_{option}_{steps}".lower()
            yield Case(name, f"{outputs} = {node}", inputs, weights, outputs=outputs)
    yield Case(
        "lstm_activations",
        'y = LSTM<hidden_size=2, activations=["HardSigmoid", "Softsign", "LeakyRelu"],'
        " activation_alpha=[0.3, 0.1], activation_beta=[0.4]>(x, w, r)",
        {"x": floats(4, 2, 3)},
        {"w": floats(1, 8, 3), "r": floats(1, 8, 2)},
    )


def quantised_operators() -> Iterator[Case]:
    for data, weight in ((np.uint8, np.int8), (np.uint8, np.uint8), (np.int8, np.int8)):
        kind = f"{data.__name__}_{weight.__name__}"
        # Six-bit weights, since ONNX Runtime's sums saturate on some processors.
        constants = {"w": codes(weight, 6, 2, 3, 3) >> 2, "m": codes(weight, 7, 6) >> 2}
        constants |= {"z": codes(data) >> 1, "wz": scalar(0 if data == np.int8 else 9, weight)}
        constants |= {"s": scalar(0.013), "ws": random.uniform(0.01, 0.02, 6).astype(np.float32)}
        constants |= {"ys": scalar(0.0937), "b": codes(np.int16, 6).astype(np.int32)}
        constants |= {"wzs": np.repeat(constants["wz"], 6)}
        image, matrix = codes(data, 2, 4, 5, 7), codes(data, 3, 7)
        own = {
            "conv_integer": "ConvInteger<group=2, pads=[1, 0, 2, 1]>(x, w, z, wz)",
            "conv_integer_same": 'ConvInteger<group=2, auto_pad="SAME_LOWER">(x, w, z, wz)',
            "matmul_integer": "MatMulInteger(x, m, z, wzs)",
            "qlinear_conv": "QLinearConv<group=2, pads=[1,1,1,1]>(x, s, z, w, ws, wzs, ys, z, b)",
            "qlinear_matmul": "QLinearMatMul(x, s, z, m, ws, wzs, ys, z)",
        }
        pool = "QLinearAveragePool<kernel_shape=[2, 2], channels_last=1>"
        contributed = {
            "qgemm": "QGemm(x, s, z, m, ws, wzs, b, ys, z)",
            "qlinear_add": "QLinearAdd(x, s, z, x, ys, z, ys, z)",
            "qlinear_mul": "QLinearMul(x, s, z, x, ys, z, ys, z)",
            "qlinear_sigmoid": "QLinearSigmoid(x, ys, z, s, z)",
            "qlinear_leaky": "QLinearLeakyRelu<alpha=0.2>(x, s, z, ys, z)",
            "qlinear_softmax": "QLinearSoftmax<axis=1, opset=13>(x, ys, z, s, z)",
            "qlinear_pool": f"{pool}(x, s, z, ys, z)",
            "qlinear_mean": "QLinearGlobalAveragePool<channels_last=0>(x, s, z, ys, z)",
            "qlinear_concat": "QLinearConcat<axis=1>(ys, z, x, s, z, x, ys, z)",
        }
        for name, node in (own | {k: f"com.microsoft.{v}" for k, v in contributed.items()}).items():
            slack = 0 if "integer" in name else 1  # scales that are applied in another order
            x = matrix if name == "qgemm" else image
            yield Case(f"{name}_{kind}", f"y = {node}", {"x": x}, constants, tolerance=slack)


def fused_operators() -> Iterator[Case]:
    inputs, constants = {"x": floats(2, 3, 8)}, {name: floats(8) for name in "gbc"}
    for node in (
        "y = com.microsoft.Gelu(x)",
        "y = com.microsoft.BiasGelu(x, b)",
        "y = com.microsoft.FastGelu(x, b)",
        "y = com.microsoft.QuickGelu(x)",
        "y = SimplifiedLayerNormalization(x, g)",
        'n, "", "", s = com.microsoft.SkipLayerNormalization(x, x, g, b, c) y = Add(n, s)',
        "y = com.microsoft.SkipSimplifiedLayerNormalization(x, x, g, c)",
    ):
        name = node.split("(")[0].split()[-1].split(".")[-1].lower()
        yield Case(name, node, inputs, constants)


def old_opsets() -> Iterator[Case]:
    x = {"x": floats(2, 3, 4, 5)}
    for name, node in {
        "softmax": "Softmax<axis=2>(x)",
        "log_softmax": "LogSoftmax(x)",
        "hardmax": "Hardmax(x)",
        "clip": "Clip<min=-0.5>(x)",
        "pad": "Pad<pads=[0, 0, 1, -1, 0, 1, 0, 2], value=3.0>(x)",
        "pad_reflect": 'Pad<pads=[0, 0, 2, 1, 0, 0, 3, 0], mode="reflect">(x)',
        "slice": "Slice<starts=[1, -3], ends=[1000, -1], axes=[1, 3]>(x)",
        "unsqueeze": "Unsqueeze<axes=[0, 3]>(x)",
        "reduce": "ReduceLogSumExp<axes=[1, -1], keepdims=0>(x)",
        "lrn": "LRN<size=3, alpha=0.5>(x)",
        "flatten": "Flatten<axis=0>(x)",
    }.items():
        yield Case(f"old_{name}", f"y = {node}", x, opset=7)
    yield Case("old_split", "y, z = Split<axis=3, split=[1, 4]>(x)", x, opset=7, outputs="y, z")
    yield Case("old_top_k", "y, z = TopK<axis=2, k=3>(x)", x, opset=7, outputs="y, z")


def control_flow() -> Iterator[Case]:
    x, constants = {"x": floats(3, 4)}, {"zero": scalar(0), "limit": scalar(500), "at": ints(1)}
    for sign in (1, -1):
        yield Case(
            f"if_on_data_{sign}",
            """s = ReduceSum<keepdims=0>(x) c = Greater(s, zero)
            y = If(c)<then_branch = a () => (t) { t = Concat<axis=0>(x, x) },
                      else_branch = b () => (e) { r = Relu(x) e = Mul(r, s) }>""",
            {"x": sign * np.abs(x["x"])},
            constants,
        )
    yield Case(
        "while_that_grows",
        """c = Less(zero, limit)
        y, sums = Loop("", c, x)<body = b (int64 i, bool on, float[?, ?] v) => (go, w, s) {
            a = Abs(v) w = Concat<axis=0>(a, a) s = ReduceSum<keepdims=0>(w) go = Less(s, limit)
        }>""",
        x,
        constants,
        outputs="y, sums",
    )
    yield Case(
        "scan_axes_and_directions",
        """s = ReduceSum<keepdims=0>(x, at)
        y, z = Scan(s, x)<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[?] sum, float[?] v) => (next, out) {
                next = Add(sum, v) out = Mul(next, s)
            }>""",
        x,
        constants,
        outputs="y, z",
    )
    header = '<domain: "own", opset_import: ["" : 17, "own" : 1]>'
    yield Case(
        "functions",
        "a = own.Twice<slope=0.5>(x) y = own.Leak(a)",
        x,
        functions=f"""{header} Leak<slope: float = 0.25>(v) => (w) {{
                w = LeakyRelu<alpha: float = @slope>(v) }}
            {header} Twice<slope>(v) => (w) {{
                u = own.Leak<slope: float = @slope>(v) w = Add(u, v) }}""",
    )
    yield Case(
        "sequences",
        """a = SplitToSequence<axis=1, keepdims=0>(x) v = SequenceAt(a, one) b = SequenceErase(a)
        w = Neg(v) c = SequenceInsert(b, w, one) y = ConcatFromSequence<axis=-1, new_axis=1>(c)
        z = SequenceLength(c)""",
        x,
        {"one": scalar(1, np.int64)},
        outputs="y, z",
        fixed=True,
    )


def others() -> Iterator[Case]:
    for i, (equation, *shapes) in enumerate(
        [
            ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
            ("...ij,...jk->...ik", (2, 1, 3, 4), (1, 5, 4, 2)),
            ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
            ("iji,k->kj", (3, 2, 3), (4,)),
            ("abcd,cdef->afeb", (2, 3, 4, 2), (4, 2, 3, 2)),
            ("bi,bi->b", (3, 4), (3, 4)),
            ("ca,ab", (3, 4), (4, 2)),
        ]
    ):
        inputs = {f"x{k}": floats(*shape) for k, shape in enumerate(shapes)}
        yield Case(f"einsum_{i}", f'y = Einsum<equation="{equation}">({", ".join(inputs)})', inputs)
    image = floats(2, 3, 11, 13)
    corners = np.sort(random.uniform(-2, 28, (6, 2, 2)), 1).reshape(6, 4).astype(np.float32)
    for mode, ratio in itertools.product(("avg", "max"), (0, 2)):
        sizes = f"output_height=3, output_width=2, spatial_scale=0.5, sampling_ratio={ratio}"
        inputs = {"x": image, "r": corners, "n": random.integers(0, 2, 6)}
        yield Case(
            f"roi_align_{mode}_{ratio}", f'y = RoiAlign<mode="{mode}", {sizes}>(x, r, n)', inputs
        )
    regions = np.column_stack([np.float32([0, 1] * 3), corners])
    node = "y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, r)"
    yield Case("max_roi_pool", node, {"x": image, "r": regions})
    for mode, padding, aligned in itertools.product(
        ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        options = f'mode="{mode}", padding_mode="{padding}", align_corners={aligned}'
        node = f"y = GridSample<{options}>(x, g)"
        inputs = {"x": image, "g": floats(2, 4, 5, 2)}
        yield Case(f"grid_sample_{mode}_{padding}_{aligned}", node, inputs)
    for window in ('auto_pad="SAME_UPPER"', "pads=[1, 1, 0, 1], ceil_mode=1, storage_order=1"):
        node = f"y, i = MaxPool<kernel_shape=[3, 2], strides=[2, 3], {window}>(x)"
        yield Case(f"max_pool_indices_{window[:4]}", node, {"x": image}, outputs="y, i")
    yield Case(
        "non_max_suppression",
        "y = NonMaxSuppression(b, s, most, overlap, least)",
        {"b": random.random((2, 300, 4), np.float32), "s": floats(2, 3, 300)},
        {"most": ints(2**63 - 1), "overlap": singles(0.3), "least": singles(0.2)},
    )
    for dtype in (np.int32, np.int64):
        inputs = {"a": np.arange(-6, 7, dtype=dtype)[:, None], "b": np.arange(9, dtype=dtype)}
        yield Case(f"pow_{dtype.__name__}", "y = Pow(a, b)", inputs)
    wide = {"x": np.concatenate([sign * np.logspace(-20, 20, 81) for sign in (1, -1)], dtype="f")}
    for op in ("Asinh", "Acosh", "Atanh", "Sinh", "Cosh", "Asin", "Acos", "Softplus"):
        yield Case(f"{op.lower()}_over_all_magnitudes", f"y = {op}(x)", wide, tolerance=1e-6)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    families = [transposed_convolutions, resizes, recurrent_layers, quantised_operators]
    families += [fused_operators, old_opsets, control_flow, others]
    with zipfile.ZipFile(folder / "ort-cases.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for case in itertools.chain.from_iterable(family() for family in families):
            model = case.model().SerializeToString()
            outputs = onnxruntime.InferenceSession(model, options).run(None, case.inputs)
            data = list(case.inputs.values()), outputs
            write_case(archive, case.name, model, data, 1e-4, case.tolerance)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
