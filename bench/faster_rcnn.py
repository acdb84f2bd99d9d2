"""VGG16 Faster R-CNN in PyTorch, its Caffe files, and a comparison of the two at 375x500.

usage: faster_rcnn.py BINARY [--batches 1 2 5] [--device cpu]

The weights are seeded. The PyTorch network follows Ren et al.'s description with torchvision's
operators, and shares no code with Octane. It is timed in FP16, each of its dense parts as a CUDA
graph; torchvision's suppression waits for the GPU, so it cannot be part of one.
"""

import argparse
import copy
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import networks
import numpy as np
import torch
import torch_peer
from caffe_files import Array, save_weights
from engines import LIMITS, Octane, error
from torch import Tensor, nn
from torch.nn import functional
from torchvision import ops

STAGES = (2, 2, 3, 3, 3)
STRIDE, ANCHORS, CLASSES, BINS = 16, 9, 21, 7
CANDIDATES, PROPOSALS, OVERLAP, LEAST_SIDE = 6000, 300, 0.7, 16
# The widths and heights of the anchors, as py-faster-rcnn's generate_anchors gives them.
SIZES = [(w * s, h * s) for w, h in ((23, 12), (16, 16), (11, 22)) for s in (8, 16, 32)]


class FasterRCNN(nn.Module):
    """The first layer has `width` channels. Layers are named after the blobs that they make."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.layers, source = nn.ModuleDict(), 3
        for stage, depth in enumerate(STAGES):
            for i in range(depth):
                channels = width << min(stage, 3)
                self.layers[f"conv{stage + 1}_{i + 1}"] = nn.Conv2d(source, channels, 3, padding=1)
                source = channels
        self.layers["rpn/output"] = nn.Conv2d(source, source, 3, padding=1)
        self.layers["rpn_cls_score"] = nn.Conv2d(source, 2 * ANCHORS, 1)
        self.layers["rpn_bbox_pred"] = nn.Conv2d(source, 4 * ANCHORS, 1)
        self.layers["fc6"] = nn.Linear(source * BINS * BINS, width * width)
        self.layers["fc7"] = nn.Linear(width * width, width * width)
        self.layers["cls_score"] = nn.Linear(width * width, CLASSES)
        self.layers["bbox_pred"] = nn.Linear(width * width, 4 * CLASSES)
        self.sizes = nn.Buffer(torch.tensor(SIZES, dtype=torch.float32))
        self.fused = True  # follow TensorRT's RPROI, and not py-faster-rcnn

    def candidates(self, x: Tensor, info: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The features, and the best boxes with their scores."""
        for stage, depth in enumerate(STAGES):
            x = functional.max_pool2d(x, 2, ceil_mode=True) if stage else x
            for i in range(depth):
                x = self.layers[f"conv{stage + 1}_{i + 1}"](x).relu()
        hidden = self.layers["rpn/output"](x).relu()
        logits = self.layers["rpn_cls_score"](hidden).float().unflatten(1, (2, ANCHORS))
        scores = logits.softmax(1)[:, 1].permute(0, 2, 3, 1).flatten(1)
        deltas = self.layers["rpn_bbox_pred"](hidden).float().permute(0, 2, 3, 1)
        deltas, sizes = deltas.unflatten(3, (ANCHORS, 4)), self.sizes.float()
        columns, rows = (torch.arange(x.shape[axis], device=x.device) for axis in (3, 2))
        cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2)[:, :, None]
        centres = cells * STRIDE + (7.5 if self.fused else 8.0) + deltas[..., :2] * sizes
        reach = deltas[..., 2:].exp() * sizes / 2
        boxes = torch.cat([centres - reach, centres + reach], 4).flatten(1, 3)
        boxes = boxes.minimum(info[:, None, :2].flip(2).repeat(1, 1, 2) - 1).clamp(min=0)
        large = (boxes[..., 2:] - boxes[..., :2] + 1).amin(2) >= LEAST_SIDE * info[:, 2:]
        scores, order = scores.where(large, -1).sort(descending=True, stable=True)
        return x, boxes.take_along_dim(order[:, :CANDIDATES, None], 1), scores[:, :CANDIDATES]

    def propose(self, boxes: Tensor, scores: Tensor) -> Tensor:
        """Rows of an image's number and a box."""
        rows = []
        for image, (own, score) in enumerate(zip(boxes, scores, strict=True)):
            if not self.fused:
                own, score = own[score >= 0], score[score >= 0]
            outer = torch.cat([own[:, :2], own[:, 2:] + 1], 1)  # Caffe's corners name pixels
            kept = own[ops.nms(outer, score, OVERLAP)[:PROPOSALS]]
            if self.fused:
                kept = functional.pad(kept, (0, 0, 0, PROPOSALS - len(kept)))
            rows.append(functional.pad(kept, (1, 0), value=image))
        return torch.cat(rows)

    def classify(self, features: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        x = ops.roi_pool(features, rois.to(features.dtype), (BINS, BINS), 1 / STRIDE).flatten(1)
        x = self.layers["fc7"](self.layers["fc6"](x).relu()).relu()
        return self.layers["bbox_pred"](x), self.layers["cls_score"](x).softmax(1)

    def forward(self, x: Tensor, info: Tensor) -> dict[str, Tensor]:
        features, boxes, scores = self.candidates(x, info)
        rois = self.propose(boxes, scores)
        offsets, probabilities = self.classify(features, rois)
        return {"rois": rois, "bbox_pred": offsets, "cls_prob": probabilities}

    @torch.no_grad()
    def seed(self, x: Tensor, info: Tensor, peaks: dict[str, float]) -> None:
        """Draws weights with which each layer reaches its peak on this input, by default 8."""
        torch.manual_seed(0)
        hooks = []
        for name, layer in self.layers.items():
            weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
            weight.copy_(torch.randn(weight.shape))
            bias.copy_(torch.randn(bias.shape))

            def scale(layer: nn.Module, _: object, y: Tensor, name: str = name) -> Tensor:
                factor = peaks.get(name, 1 if "bbox" in name else 8) / y.abs().max()
                for parameter in layer.parameters():
                    parameter.mul_(factor)
                return y * factor

            hooks.append(layer.register_forward_hook(scale))
        self(x, info)
        for hook in hooks:
            hook.remove()

    def save(self, path: Path) -> None:
        weights = {
            layer_name(top): [p.detach().cpu().numpy() for p in layer.parameters()]
            for top, layer in self.layers.items()
        }
        save_weights(path, weights)

    def prototxt(self, spelling: str, height: int, width: int) -> str:
        """The spelling is "python", "rproi" or "iplugin"."""
        lines = [
            f'input: "data" input_shape {{ dim: [1, 3, {height}, {width}] }}',
            'input: "im_info" input_shape { dim: [1, 3] }',
        ]

        def add(name: str, kind: str, bottoms: str, tops: str, rest: str = "") -> None:
            ends = f"bottom: {bottoms.split()} top: {tops.split()}"
            lines.append(f"layer {{ name: '{name}' type: '{kind}' {ends} {rest} }}")

        def learned(top: str, bottom: str, relu: bool = True) -> None:
            outputs, _, *kernel = self.layers[top].get_parameter("weight").shape
            if kernel:
                sizes = f"num_output: {outputs} kernel_size: {kernel[0]} pad: {kernel[0] // 2}"
                add(layer_name(top), "Convolution", bottom, top, f"convolution_param {{ {sizes} }}")
            else:
                add(
                    top,
                    "InnerProduct",
                    bottom,
                    top,
                    f"inner_product_param {{num_output: {outputs}}}",
                )
            if relu:
                add(f"relu_{top}", "ReLU", top, top)

        def reshape(bottom: str, channels: int) -> None:
            shape = f"reshape_param {{ shape {{ dim: [0, {channels}, -1, 0] }} }}"
            kind, rest = ("IPlugin", "") if spelling == "iplugin" else ("Reshape", shape)
            add(f"ReshapeCTo{channels}", kind, bottom, f"{bottom}_reshape", rest)

        x = "data"
        for stage, depth in enumerate(STAGES):
            if stage:
                add(f"pool{stage}", "Pooling", x, f"pool{stage}", POOLING)
                x = f"pool{stage}"
            for i in range(depth):
                learned(f"conv{stage + 1}_{i + 1}", x)
                x = f"conv{stage + 1}_{i + 1}"
        learned("rpn/output", x)
        learned("rpn_cls_score", "rpn/output", relu=False)
        learned("rpn_bbox_pred", "rpn/output", relu=False)
        reshape("rpn_cls_score", 2)
        add("rpn_cls_prob", "Softmax", "rpn_cls_score_reshape", "rpn_cls_prob")
        reshape("rpn_cls_prob", 2 * ANCHORS)
        rpn = "rpn_cls_prob_reshape rpn_bbox_pred"
        if spelling == "python":
            add("proposal", "Python", f"{rpn} im_info", "rois", PROPOSAL)
            add("roi_pool5", "ROIPooling", f"{x} rois", "pool5", ROI_POOLING)
        else:
            kind, rest = ("RPROI", RPROI) if spelling == "rproi" else ("IPlugin", "")
            add("RPROIFused", kind, f"{rpn} {x} im_info", "rois pool5", rest)
        learned("fc6", "pool5")
        learned("fc7", "fc6")
        learned("bbox_pred", "fc7", relu=False)
        learned("cls_score", "fc7", relu=False)
        add("cls_prob", "Softmax", "cls_score", "cls_prob")
        return "\n".join(lines) + "\n"


POOLING = "pooling_param { pool: MAX kernel_size: 2 stride: 2 }"
ROI_POOLING = f"roi_pooling_param {{ pooled_h: {BINS} pooled_w: {BINS} spatial_scale: 0.0625 }}"
PROPOSAL = """python_param {
  module: 'rpn.proposal_layer' layer: 'ProposalLayer' param_str: "'feat_stride': 16" }"""
RPROI = f"""{ROI_POOLING} region_proposal_param {{
  feature_stride: {STRIDE} prenms_top: {CANDIDATES} nms_max_out: {PROPOSALS}
  iou_threshold: {OVERLAP} min_box_size: {LEAST_SIDE}
  anchor_ratio: [0.5, 1, 2] anchor_scale: [8, 16, 32] }}"""


def layer_name(top: str) -> str:
    return {"rpn/output": "rpn_conv/3x3"}.get(top, top)


def sample(batch: int, height: int = 375, width: int = 500) -> tuple[Tensor, Tensor]:
    info = torch.tensor([height, width, 1.0]).repeat(batch, 1)
    return 50 * networks.images(height, width, batch), info


def time_peer(net: FasterRCNN, x: Tensor, info: Tensor, compiles: bool) -> float:
    if x.is_cuda:
        x = x.half().contiguous(memory_format=torch.channels_last)
        net = copy.deepcopy(net).to(dtype=torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
    candidates: Any = net.candidates
    if compiles:
        candidates = torch_peer.compiled(candidates, lambda: None)
    begin, (features, boxes, scores) = torch_peer.capture(lambda x: candidates(x, info), x)
    begin()
    rois = net.propose(boxes, scores)
    finish, _ = torch_peer.capture(lambda rois: net.classify(features, rois)[1], rois)
    times = []
    for _ in range(100 if x.is_cuda else 1):
        began = time.perf_counter()
        begin()
        rois.copy_(net.propose(boxes, scores))
        finish()
        if x.is_cuda:
            torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - began))
    return statistics.median(times)


def judge(net: FasterRCNN, x: Tensor, info: Tensor, got: dict[str, Array]) -> tuple[float, float]:
    """The part of the float proposals that Octane found, and its error on its own proposals."""
    features, boxes, scores = net.candidates(x, info)
    ours = torch.from_numpy(got["rois"][:, 0]).to(x.device)
    theirs = net.propose(boxes, scores)[:, 1:].view_as(ours)
    overlaps = torch.cat([ops.box_iou(a, b).amax(1) for a, b in zip(theirs, ours, strict=True)])
    rois = torch.cat([functional.pad(own, (1, 0), value=i) for i, own in enumerate(ours)])
    want = net.classify(features, rois)[0].cpu().numpy()
    found = float((overlaps.nan_to_num(1) > OVERLAP).float().mean())
    return found, error(got["bbox_pred"].reshape(want.shape), want)


@torch.no_grad()
def compare(args: argparse.Namespace, folder: Path) -> bool:
    octane, right = Octane(args.binary, ("--device", args.device)), True
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    net = FasterRCNN().to(args.device)
    torch.manual_seed(1)
    x, info = sample(max(*args.batches, 4))
    np.savez(folder / "calib.npz", data=x, im_info=info)
    x, info = x.to(args.device), info.to(args.device)
    net.seed(x[:1], info[:1], {})
    net.save(folder / "net.caffemodel")
    (folder / "net.prototxt").write_text(net.prototxt("rproi", *x.shape[2:]))
    for precision in args.precisions:
        flags = [f"--calib={folder / 'calib.npz'}"] * (precision == "int8") + args.flags
        flags += [f"--precision={precision}", "-o", folder / f"{precision}.engine"]
        octane.call("build", folder / "net.prototxt", *flags)
    for batch in args.batches:
        inputs = x[:batch], info[:batch]
        np.savez(folder / "in.npz", data=inputs[0].cpu(), im_info=inputs[1].cpu())
        theirs = min(time_peer(net, *inputs, c) for c in {False, args.device != "cpu"})
        row = f"batch {batch}: PyTorch {theirs:.3f} ms"
        for precision in args.precisions:
            files = folder / f"{precision}.engine", folder / "in.npz", "-o", folder / "got.npz"
            ours = octane.bench(*files, "--duration=300ms")["median_ms"]
            found, worst = judge(net, *inputs, dict(np.load(folder / "got.npz")))
            row += f"; {precision} {ours:.3f} ms, {theirs / ours:.2f}x"
            row += f", {found:.0%} of the proposals, error {worst:.2g}"
            right &= worst <= LIMITS[precision] and found > 0.5
        print(row, flush=True)
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description="Time Faster R-CNN beside PyTorch.")
    parser.add_argument("binary", type=Path)
    parser.add_argument("--batches", type=int, nargs="+", default=[1])
    parser.add_argument("--precisions", type=str.split, default="int8 fp16")
    parser.add_argument("--flags", type=str.split, default="", help='as --flags="--tolerance=off"')
    parser.add_argument("--device", default="cuda", help="cpu tries the script out without a GPU")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the files there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        return int(not compare(args, folder))


if __name__ == "__main__":
    sys.exit(main())
