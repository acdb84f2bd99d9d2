"""Writes networks with their expected outputs to FOLDER/caffe, for the tests of the importer.

usage: caffe_cases.py FOLDER [DATA]

A case is NAME.prototxt, NAME.caffemodel and NAME.npz, which holds its inputs and outputs. These
come from OpenCV's dnn module, from NumPy for layers that it lacks or defines differently from
Caffe, and from bench/faster_rcnn.py. DATA adds the trained networks in DATA/caffe/trained, and a
full-sized Faster R-CNN whose seeded weights reach the ranges of a real calibration table.
"""

import shutil
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).parents[3] / "bench"))
from caffe_files import Array, save_weights  # noqa: E402
from faster_rcnn import FasterRCNN, sample  # noqa: E402

random = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return random.standard_normal(shape).astype(np.float32)


def positive(*shape: int) -> Array:
    return np.abs(normal(*shape)) + 0.1


def whole(below: int, *shape: int) -> Array:
    return random.integers(below, size=shape).astype(np.float32)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def save(stem: Path, arrays: dict[str, Any]) -> None:
    np.savez(f"{stem}.npz", **arrays)


def picture(path: Path) -> Array:
    return np.asarray(cv2.imread(str(path)), np.uint8)


def opencv(stem: Path, inputs: dict[str, Array], outputs: list[str]) -> dict[str, Array]:
    net = cv2.dnn.readNetFromCaffe(f"{stem}.prototxt", f"{stem}.caffemodel")
    for name, values in inputs.items():
        net.setInput(values, name)
    outputs = outputs or list(net.getUnconnectedOutLayersNames())
    results = dict(zip(outputs, net.forward(outputs), strict=True))
    for name, y in results.items():
        if y.shape[-1] == 7 and y.shape[:2] == (1, 1):  # detections
            y = y[0, 0, y[0, 0, :, 2] > 0]  # OpenCV pads them, and may not list them by class
            results[name] = y[None, None, np.lexsort((-y[:, 2], y[:, 1], y[:, 0]))]
    return results


class Cases:
    def __init__(self, folder: Path) -> None:
        self.folder, self.count = folder, 0
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)

    def add(
        self,
        kind: str,
        settings: str,
        bottoms: list[Array],
        weights: list[Array] | None = None,
        want: Callable[..., Array | list[Array]] | None = None,
    ) -> None:
        """Adds one layer. `want` is given its bottoms and weights; without it OpenCV judges."""
        self.count += 1
        stem, weights = self.folder / f"{kind}_{self.count}", weights or []
        inputs = {f"x{i}": x for i, x in enumerate(bottoms)}
        tops = want(*bottoms, *weights) if want else []
        tops = tops if isinstance(tops, list) else [tops]
        outputs = {f"y{i}": np.float32(y) for i, y in enumerate(tops)}
        text = ""
        for name, x in inputs.items():
            text += f"input: '{name}' input_shape {{ dim: {list(x.shape)} }}\n"
        ends = f"bottom: {list(inputs)} top: {list(outputs) or ['y0']}"
        text += f"layer {{ name: 'y0' type: '{kind}' {ends} {settings} }}\n"
        Path(f"{stem}.prototxt").write_text(text)
        save_weights(Path(f"{stem}.caffemodel"), {"y0": weights})
        save(stem, inputs | (outputs or opencv(stem, inputs, ["y0"])))


def windows(add: Callable[..., None]) -> None:
    x = [normal(2, 4, 9, 10)]
    for settings, weights in [
        ("kernel_size: 3 pad: 1 stride: 2", [normal(6, 4, 3, 3), normal(6)]),
        ("kernel_h: 1 kernel_w: 3 pad_h: 0 pad_w: 2 group: 2", [normal(6, 2, 1, 3), normal(6)]),
        ("kernel_size: [3, 2] dilation: 2 bias_term: false", [normal(6, 4, 3, 2)]),
    ]:
        add("Convolution", f"convolution_param {{ num_output: 6 {settings} }}", x, weights)
    settings = "convolution_param { num_output: 6 kernel_size: 4 stride: 2 pad: 1 group: 2 }"
    add("Deconvolution", settings, x, [normal(4, 3, 4, 4), normal(6)])
    for settings in [
        "kernel_size: 3 stride: 2",
        "kernel_size: 2 stride: 2 pad: 1",
        "kernel_size: 3 stride: 2 ceil_mode: false",
        "pool: AVE kernel_size: 3 stride: 2 pad: 1",
        "pool: AVE kernel_h: 4 kernel_w: 3 stride: 3",
        "pool: AVE global_pooling: true",
    ]:
        add("Pooling", f"pooling_param {{ {settings} }}", x)
    add(
        "Pooling",
        "pooling_param { pool: STOCHASTIC kernel_size: 2 }",
        [positive(1, 2, 2, 2)],
        want=lambda x: (x * x).sum((2, 3), keepdims=True) / x.sum((2, 3), keepdims=True),
    )

    def pyramid(x: Array) -> Array:
        levels = [x.reshape(2, 3, n, 8 // n, n, 4 // n).max((3, 5)) for n in (1, 2, 4)]
        return np.hstack([level.reshape(2, -1) for level in levels])

    def patches(x: Array) -> Array:
        return functional.unfold(torch.tensor(x), 3, padding=1).numpy().reshape(2, 36, 9, 10)

    add("SPP", "spp_param { pyramid_height: 3 }", [normal(2, 3, 8, 4)], want=pyramid)
    add("Im2col", "convolution_param { kernel_size: 3 pad: 1 }", x, want=patches)


def neurons(add: Callable[..., None]) -> None:
    x = [3 * normal(2, 3, 4, 5)]
    for kind in ("AbsVal", "BNLL", "Sigmoid", "TanH", "ReLU", "Softmax"):
        add(kind, "", x)
    add("ReLU", "relu_param { negative_slope: 0.1 }", x)
    add("ELU", "elu_param { alpha: 0.5 }", x, want=lambda x: np.where(x > 0, x, np.expm1(x) / 2))
    add("Power", "power_param { power: 1.5 scale: 2 shift: 1 }", [positive(2, 3, 4, 5)])
    add("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", x)
    add("Log", "log_param { base: 2 shift: 1 }", [positive(2, 3)], want=lambda x: np.log2(x + 1))
    add("Swish", "swish_param { beta: 2 }", x, want=lambda x: x * sigmoid(2 * x))
    add("Clip", "clip_param { min: -1 max: 2 }", x, want=lambda x: x.clip(-1, 2))
    add("Threshold", "threshold_param { threshold: 1 }", x, want=lambda x: x > 1)
    add("Dropout", "", x, want=lambda x: x)
    add("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }", x)
    add("PReLU", "", x, [normal(3)])
    add("PReLU", "prelu_param { channel_shared: true }", x, [normal(1)])


def learned(add: Callable[..., None]) -> None:
    x = [normal(2, 3, 4, 5)]
    add("InnerProduct", "inner_product_param { num_output: 7 }", x, [normal(7, 60), normal(7)])
    settings = "inner_product_param { num_output: 7 axis: -1 transpose: true bias_term: false }"
    add("InnerProduct", settings, x, [normal(5, 7)], np.matmul)
    add("BatchNorm", "batch_norm_param { eps: 0.01 }", x, [normal(3), positive(3), positive(1)])
    add("Scale", "scale_param { bias_term: true }", x, [normal(3), normal(3)])
    add("Scale", "scale_param { axis: 0 }", [*x, normal(2, 3)])
    add("Bias", "bias_param { axis: 2 num_axes: -1 }", x, [normal(4, 5)], np.add)
    settings, weights = "embed_param { num_output: 4 input_dim: 6 }", [normal(6, 4), normal(4)]
    add("Embed", settings, [whole(6, 2, 3)], weights, lambda x, w, b: w[x.astype(int)] + b)
    add("LRN", "lrn_param { local_size: 3 alpha: 0.5 }", x)
    add("LRN", "lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }", x)
    add("MVN", "", x)
    add("MVN", "mvn_param { across_channels: true normalize_variance: false }", x)
    add("Normalize", "norm_param { across_spatial: false channel_shared: false }", x, [normal(3)])
    add("Normalize", "norm_param { across_spatial: true }", x, [normal(1)])


def recurrent(add: Callable[..., None]) -> None:
    def lstm(
        x: Array, go: Array, h: Array, c: Array, wx: Array, b: Array, wh: Array
    ) -> list[Array]:
        steps = []
        for row, on in zip(x, go[:, :, None], strict=True):
            i, f, o, g = np.split(row @ wx.T + b + (on * h) @ wh.T, 4, -1)
            c = on * sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            steps.append(h)
        return [np.concatenate(steps), h, c]

    def rnn(x: Array, go: Array, static: Array, *weights: Array) -> Array:
        wx, b, ws, wh, wo, bo = weights
        h, steps = np.zeros((2, 3)), []
        for row, on in zip(x, go[:, :, None], strict=True):
            h = np.tanh(row @ wx.T + b + static @ ws.T + (on * h) @ wh.T)
            steps.append(np.tanh(h @ wo.T + bo))
        return np.stack(steps)

    x = [normal(4, 2, 5), np.array([[0, 1], [1, 1], [1, 0], [1, 1]], np.float32)]
    states = [normal(1, 2, 3), normal(1, 2, 3)]
    weights = [normal(12, 5), normal(12), normal(12, 3)]
    add("LSTM", "recurrent_param { num_output: 3 expose_hidden: true }", x + states, weights, lstm)
    weights = [normal(3, 5), normal(3), normal(3, 6), normal(3, 3), normal(3, 3), normal(3)]
    add("RNN", "recurrent_param { num_output: 3 }", [*x, normal(2, 6)], weights, rnn)


def arrangements(add: Callable[..., None]) -> None:
    x, pair = [normal(2, 6, 4, 5)], [normal(2, 3, 4, 5), normal(2, 3, 4, 5)]
    for settings in ("coeff: [2, -1]", "operation: PROD", "operation: MAX"):
        add("Eltwise", f"eltwise_param {{ {settings} }}", pair)
    add("Concat", "concat_param { axis: -2 }", pair)
    add("Flatten", "flatten_param { axis: 1 end_axis: 2 }", x)
    add("Reshape", "reshape_param { axis: 1 num_axes: 2 shape { dim: [0, 2, -1] } }", x)
    add("Permute", "permute_param { order: [0, 3] }", x, want=lambda x: x.transpose(0, 3, 1, 2))
    add("Crop", "crop_param { axis: 2 offset: [1, 2] }", [*x, normal(2, 1, 3, 2)])
    add("Slice", "", x, want=lambda x: np.split(x, 3, 1))
    add("Slice", "slice_param { axis: 3 slice_point: 2 }", x, want=lambda x: np.split(x, [2], 3))
    add("Split", "", x, want=lambda x: [x, x])
    add("Tile", "tile_param { axis: 2 tiles: 3 }", x, want=lambda x: np.tile(x, (3, 1)))
    add("BatchReindex", "", [*x, whole(2, 5)], want=lambda x, i: x[i.astype(int)])
    add("Filter", "", [normal(6, 2), whole(2, 6, 1)], want=lambda x, on: x[on[:, 0] > 0])
    settings = "reduction_param { operation: SUMSQ axis: 2 coeff: 2 }"
    add("Reduction", settings, x, want=lambda x: 2 * (x * x).sum((2, 3)))
    add("ArgMax", "argmax_param { axis: 1 }", x, want=lambda x: x.argmax(1, keepdims=True))

    def best(x: Array) -> Array:
        rows = x.reshape(2, -1)
        return np.stack([np.argsort(-rows)[:, :3], -np.sort(-rows)[:, :3]], 1)[..., None]

    add("ArgMax", "argmax_param { top_k: 3 out_max_val: true }", x, want=best)


def detection(add: Callable[..., None]) -> None:
    for settings in [
        "min_size: 9 max_size: 20 aspect_ratio: [2, 3] flip: true clip: true variance: 0.1",
        "min_size: [6, 12] aspect_ratio: 2 flip: false clip: false step: 7 offset: 0.25"
        " variance: [0.1, 0.1, 0.2, 0.2]",
    ]:
        add(
            "PriorBox",
            f"prior_box_param {{ {settings} }}",
            [normal(1, 1, 3, 4), normal(1, 3, 30, 50)],
        )
    corners = random.uniform(0, 0.5, (60, 2))
    priors = np.stack([np.hstack([corners, corners + 0.4]), np.tile([0.1, 0.1, 0.2, 0.2], (60, 1))])
    for settings, locations in [
        ("code_type: CENTER_SIZE share_location: true background_label_id: 0", 1),
        ("code_type: CORNER share_location: false background_label_id: 1", 4),
    ]:
        settings += " num_classes: 4 keep_top_k: 15 confidence_threshold: 0.3"
        settings += " nms_param { nms_threshold: 0.45 top_k: 20 }"
        bottoms = [normal(2, 240 * locations) / 3, random.random((2, 240), np.float32)]
        bottoms.append(priors.astype(np.float32).reshape(1, 2, -1))
        add("DetectionOutput", f"detection_output_param {{ {settings} }}", bottoms)
    rois = np.array([[0, 0, 0, 39, 35], [1, 6, 2, 22, 30], [1, 30, 30, 90, 90]], np.float32)
    settings = "roi_pooling_param { pooled_h: 3 pooled_w: 2 spatial_scale: 0.25 }"
    add("ROIPooling", settings, [normal(2, 5, 9, 10), rois])


@torch.no_grad()
def faster_rcnn(stem: Path, net: FasterRCNN, x: torch.Tensor, info: torch.Tensor) -> None:
    outputs = net(x, info)
    if net.fused:
        outputs = {name: y.unflatten(0, (len(x), -1)) for name, y in outputs.items()}
        outputs["rois"] = outputs["rois"][:, None, :, 1:]
    save(stem, {"data": x, "im_info": info} | outputs)


def small_detectors(folder: Path) -> None:
    torch.manual_seed(1)
    net, (x, info) = FasterRCNN(4), sample(2, 90, 120)
    info[1] = torch.tensor([80, 110, 4])  # a padded image, in which some boxes are too small
    net.seed(x, info, {"rpn_bbox_pred": 1.5})
    for spelling in ("python", "rproi", "iplugin"):
        stem, net.fused = folder / f"faster_rcnn_{spelling}", spelling != "python"
        Path(f"{stem}.prototxt").write_text(net.prototxt(spelling, 90, 120))
        net.save(Path(f"{stem}.caffemodel"))
        faster_rcnn(stem, net, x, info)


def full_detector(folder: Path, data: Path) -> None:
    entries = (data / "calibration/faster_rcnn_vgg16.table").read_text().split()
    peaks = {
        name.rstrip(":"): 127 * struct.unpack(">f", bytes.fromhex(scale))[0]
        for name, scale in zip(entries[::2], entries[1::2], strict=True)
    }
    photos = [picture(p) for p in sorted(data.glob("photos/faster_rcnn_demo/*.jpg"))]
    x = torch.from_numpy(cv2.dnn.blobFromImages(photos, 1, (500, 375), (104, 117, 123)))
    net, info = FasterRCNN(), sample(len(x))[1]
    net.seed(x[:1], info[:1], peaks)
    folder.mkdir()
    net.save(folder / "vgg16.caffemodel")
    faster_rcnn(folder / "rproi", net, x, info)
    net.fused = False
    faster_rcnn(folder / "python", net, x[:1], info[:1])


def trained(folder: Path, data: Path) -> None:
    photo = picture(data / "photos/faster_rcnn_demo/004545.jpg")
    code = cv2.resize(cv2.QRCodeEncoder.create().encode("Octane"), (150, 150))
    scene = cv2.cvtColor(cv2.resize(photo, (384, 384)), cv2.COLOR_BGR2GRAY)
    scene[40:190, 30:180] = scene[210:360, 200:350] = code
    digits = np.fromfile(next(data.glob("mnist/*images*")), np.uint8, 3 * 784, offset=16)

    def faces(width: int, height: int) -> Array:
        crops = [photo, photo[50:150, 100:200]]
        return cv2.dnn.blobFromImages(crops, 1 / 128, (width, height), (127.5,) * 3)

    for name, x in {
        "mnist": digits.reshape(3, 1, 28, 28).astype(np.float32),
        "mtcnn_det1": faces(45, 32),  # it is meant to be reshaped
        "mtcnn_det2": faces(24, 24),
        "mtcnn_det3": faces(48, 48),
        "wechat_qr_ssd": cv2.dnn.blobFromImage(scene, 1 / 255),
        "wechat_qr_sr": cv2.dnn.blobFromImage(code, 1 / 255, (50, 40)),
    }.items():
        stem = folder / f"trained_{name}"
        for extension in ("prototxt", "caffemodel"):
            shutil.copyfile(data / f"caffe/trained/{name}.{extension}", f"{stem}.{extension}")
        save(stem, {"data": x} | opencv(stem, {"data": x}, []))


def main(folder: str, data: str = "") -> None:
    cases = Cases(Path(folder) / "caffe")
    for family in (windows, neurons, learned, recurrent, arrangements, detection):
        family(cases.add)
    small_detectors(cases.folder)
    if data:
        trained(cases.folder, Path(data))
        full_detector(cases.folder / "faster_rcnn", Path(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
