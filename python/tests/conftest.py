"""Small models, and what ONNX Runtime or NumPy make of them. Engines use a GPU if there is one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import octane
import onnx
import onnxruntime
import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
DIGITS = REPOSITORY / "examples/digits"


@dataclass
class Network:
    path: Path
    batches: list

    def reference(self, inputs):
        session = onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))


def relative_error(got, want):
    return np.linalg.norm(np.reshape(got, want.shape) - want) / np.linalg.norm(want)


def save_model(path, text, **weights):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]> network ' + text)
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


@pytest.fixture(scope="session")
def digits():
    images = np.load(DIGITS / "calib.npz")["image"]
    return Network(DIGITS / "model.onnx", [{"image": part} for part in np.split(images[:64], 8)])


@pytest.fixture(scope="session")
def engine(digits):
    return octane.build(digits.path)


@pytest.fixture(scope="session")
def pillars(tmp_path_factory):
    """PointPillars in miniature: features of voxels, scattered to where int32 coordinates say."""
    random = np.random.default_rng(1)
    path = save_model(
        tmp_path_factory.mktemp("pillars") / "pillars.onnx",
        """(float[V,4,4] voxels, int32[V] num_points, int32[V,2] coors)
            => (float[1,16,8,8] scores) {
            axis = Constant<value = int64[1] {1}>()
            size = Constant<value = int64[4] {1, 8, 8, 16}>()
            sums = ReduceSum<keepdims = 0>(voxels, axis)
            counts = Cast<to = 1>(num_points)
            column = Unsqueeze(counts, axis)
            means = Div(sums, column)
            features = MatMul(means, dense)
            places = Cast<to = 7>(coors)
            canvas = ScatterND(empty, places, features)
            batch = Reshape(canvas, size)
            image = Transpose<perm = [0, 3, 1, 2]>(batch)
            scores = Conv<pads = [1, 1, 1, 1]>(image, filters)
        }""",
        dense=random.standard_normal((4, 16), np.float32),
        empty=np.zeros((8, 8, 16), np.float32),
        filters=random.standard_normal((16, 16, 3, 3), np.float32),
    )

    def batch():
        return {
            "voxels": random.standard_normal((20, 4, 4), np.float32),
            "num_points": random.integers(2, 5, 20, np.int32),
            "coors": np.stack(divmod(random.permutation(64)[:20], 8), 1).astype(np.int32),
        }

    return Network(path, [batch() for _ in range(12)])


@dataclass
class CaffeNetwork:
    deploy: Path
    weights: Path
    samples: np.ndarray
    hidden: np.ndarray
    scores: np.ndarray


def _field(number, *parts):
    """A protobuf field of bytes."""
    contents, encoded = b"".join(parts), b""
    for value in (number << 3 | 2, len(contents)):
        while value > 127:
            encoded, value = encoded + bytes([value & 127 | 128]), value >> 7
        encoded += bytes([value])
    return encoded + contents


@pytest.fixture(scope="session")
def caffe(tmp_path_factory):
    """A classifier of 8x4x4 inputs: a 1x1 convolution, a ReLU and an inner product."""
    folder, random = tmp_path_factory.mktemp("caffe"), np.random.default_rng(2)
    (folder / "deploy.prototxt").write_text("""
        input: "data" input_shape { dim: 1 dim: 8 dim: 4 dim: 4 }
        layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
                convolution_param { num_output: 32 kernel_size: 1 bias_term: false } }
        layer { name: "relu" type: "ReLU" bottom: "conv" top: "hidden" }
        layer { name: "fc" type: "InnerProduct" bottom: "hidden" top: "scores"
                inner_product_param { num_output: 5 bias_term: false } }""")
    conv = random.standard_normal((32, 8, 1, 1), np.float32)
    fc = random.standard_normal((5, 512), np.float32)
    with open(folder / "net.caffemodel", "wb") as file:
        for name, blob in ((b"conv", conv), (b"fc", fc)):
            shape = _field(7, _field(1, bytes(blob.shape) if name == b"conv" else b"\x05\x80\x04"))
            file.write(_field(100, _field(1, name), _field(7, shape, _field(5, blob.tobytes()))))
    samples = random.standard_normal((70, 8, 4, 4), np.float32)
    hidden = np.einsum("kc,nchw->nkhw", conv[..., 0, 0], samples).clip(0)
    scores = hidden.reshape(70, -1) @ fc.T
    return CaffeNetwork(
        folder / "deploy.prototxt", folder / "net.caffemodel", samples, hidden, scores
    )
