"""PointPillars for KITTI, with the inputs, outputs and operators that mmdeploy exports.

usage: pointpillars.py FOLDER [SCAN...] [--time BINARY]

Writes FOLDER/pointpillars.onnx, which has seeded random weights. With --time it also builds
engines, calibrated on the scans, and times them beside PyTorch's FP16 paths. A scan is a KITTI
.bin file; without any, a made-up street stands in.
"""

import argparse
import statistics
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch_peer
from engines import LIMITS, Octane, error
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

LOW, CELL, GRID = (0.0, -39.68, -3.0), (0.16, 0.16, 4.0), (432, 496, 1)  # x, y, z
POINTS, CHANNELS = 32, 64
PILLAR_COUNTS = (2000, 5000, 9000)
INPUTS = {"voxels": f"x{POINTS}x4", "num_points": "", "coors": "x4"}  # with their trailing axes
OUTPUTS = {"cls_score0": 18, "bbox_pred0": 42, "dir_cls_pred0": 12}
ENGINES = {  # with their precisions and further flags
    "int8": ("int8", []),
    "int8-unguarded": ("int8", ["--tolerance=off"]),
    "fp16": ("fp16", []),
}

Scan = NDArray[np.float32]
Frame = tuple[Tensor, ...]


def layer(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels, eps=1e-3), nn.ReLU())


def block(source: int, width: int, depth: int) -> nn.Sequential:
    first = layer(nn.Conv2d(source, width, 3, 2, 1, bias=False))
    return nn.Sequential(
        first, *(layer(nn.Conv2d(width, width, 3, 1, 1, bias=False)) for _ in range(depth))
    )


class PointPillars(nn.Module):
    cell: Tensor
    centre: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("cell", torch.tensor(CELL[::-1]))
        self.register_buffer("centre", torch.tensor(LOW[::-1]) + self.cell / 2)
        self.linear = nn.Linear(10, CHANNELS, bias=False)
        self.norm = nn.BatchNorm1d(CHANNELS, eps=1e-3)
        self.blocks = nn.ModuleList([block(64, 64, 3), block(64, 128, 5), block(128, 256, 5)])
        self.neck = nn.ModuleList(
            layer(nn.ConvTranspose2d(64 * s, 128, s, s, bias=False)) for s in (1, 2, 4)
        )
        self.heads = nn.ModuleList(nn.Conv2d(384, width, 1) for width in OUTPUTS.values())

    def encode(self, voxels: Tensor, counts: Tensor, coors: Tensor) -> Tensor:
        xyz = voxels[..., :3]
        from_mean = xyz - xyz.sum(1, keepdim=True) / counts.type_as(voxels).view(-1, 1, 1)
        from_centre = xyz - (coors[:, 1:] * self.cell + self.centre).unsqueeze(1).flip(2)
        x = torch.cat([from_centre, voxels[..., 3:], from_mean, from_centre], 2)
        present = counts.unsqueeze(1) > torch.arange(POINTS, dtype=torch.int32, device=x.device)
        x = self.linear((x * present.unsqueeze(2).type_as(x)).type_as(self.linear.weight))
        x = self.norm(x.permute(0, 2, 1)).permute(0, 2, 1).relu()
        pillars: Tensor = x.max(1, keepdim=True)[0].squeeze(1)
        return pillars

    def scatter(self, pillars: Tensor, places: Tensor) -> Tensor:
        canvas = pillars.new_zeros(CHANNELS, GRID[0] * GRID[1])
        canvas.scatter_(1, places.expand(CHANNELS, -1), pillars.t())
        return canvas.view(1, CHANNELS, GRID[1], GRID[0])

    def forward(self, voxels: Tensor, counts: Tensor, coors: Tensor) -> Frame:
        places = (coors[:, 2] * GRID[0] + coors[:, 3]).long()
        x, maps = self.scatter(self.encode(voxels, counts, coors), places), []
        for down, up in zip(self.blocks, self.neck, strict=True):
            x = down(x)
            maps.append(up(x))
        x = torch.cat(maps, 1)
        return tuple(head(x) for head in self.heads)


class Peer(PointPillars):
    """The same network as PyTorch runs it fastest: FP16, channels last, batch norm folded."""

    def __init__(self, net: PointPillars, device: str) -> None:
        super().__init__()
        self.load_state_dict(net.state_dict())
        for m in list(self.eval().modules()):
            if isinstance(m, nn.Sequential) and isinstance(norm := m[1], nn.BatchNorm2d):
                conv: Any = m[0]
                m[0] = fuse_conv_bn_eval(conv, norm, isinstance(conv, nn.ConvTranspose2d))
                del m[1]
        for part in self.to(device).children():  # the geometry stays float32
            if device != "cpu":
                part.half()
            part.to(memory_format=torch.channels_last)

    def scatter(self, pillars: Tensor, places: Tensor) -> Tensor:
        canvas = pillars.new_zeros(GRID[0] * GRID[1], CHANNELS).index_copy_(0, places, pillars)
        return canvas.view(1, GRID[1], GRID[0], CHANNELS).permute(0, 3, 1, 2)


def street(seed: int) -> Scan:
    """Ground that thins out with distance, and upright clusters on it."""
    random = np.random.default_rng(seed)
    distance, angle = 4 + random.exponential(10, 12000), random.uniform(-0.7, 0.7, 12000)
    ground = np.stack([distance * np.cos(angle), distance * np.sin(angle), 0 * angle - 1.7], 1)
    things = ground[:60, None] + random.normal((0, 0, 1), (0.3, 0.3, 0.4), (60, 100, 3))
    xyz = np.concatenate([ground, things.reshape(-1, 3)])
    return np.column_stack([xyz, random.random(len(xyz))]).astype(np.float32)


def voxelise(points: Scan, limit: int) -> Frame:
    """The first pillars that the points fall into, with the first points of each."""
    low, cell = np.array([LOW, CELL], np.float32)
    cells = np.floor((points[:, :3] - low) / cell).astype(int)
    inside = ((cells >= 0) & (cells < GRID)).all(1)
    pillars: dict[tuple[int, ...], list[Scan]] = {}
    for point, (x, y, z) in zip(points[inside], cells[inside], strict=True):
        pillars.setdefault((0, z, y, x), []).append(point)
    coors = list(pillars)[:limit]
    voxels = np.zeros((len(coors), POINTS, 4), np.float32)
    counts = np.array([min(len(pillars[at]), POINTS) for at in coors], np.int32)
    for voxel, count, at in zip(voxels, counts, coors, strict=True):
        voxel[:count] = pillars[at][:count]
    return tuple(map(torch.from_numpy, (voxels, counts, np.array(coors, np.int32))))


@torch.no_grad()
def create(frame: Frame) -> PointPillars:
    torch.manual_seed(0)
    net = PointPillars()
    for norm in net.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            norm.weight.uniform_(0.4, 0.8)
            norm.bias.uniform_(0.2, 0.8)
            norm.momentum = 1.0
    net(*frame)  # this frame's statistics keep activations in range
    return net.eval()


def export(net: PointPillars, frame: Frame, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            net,
            frame,
            path,
            input_names=list(INPUTS),
            output_names=list(OUTPUTS),
            dynamic_axes={name: {0: "pillars"} for name in INPUTS},
            opset_version=11,
            dynamo=False,
        )


def save(frame: Frame, path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    np.savez(path, allow_pickle=False, **dict(zip(INPUTS, (t.numpy() for t in frame), strict=True)))
    return path


def capture_peers(net: nn.Module, frame: Frame, device: str) -> list[Callable[[], object]]:
    """cuDNN and torch.compile, each as one CUDA graph."""
    torch.backends.cudnn.benchmark = True
    voxels, *rest = (t.to(device) for t in frame)

    def first_output(run: Callable[..., Any], x: Tensor) -> Tensor:
        y: Tensor = run(x, *rest)[0]
        return y

    def capture(run: Callable[..., Any]) -> Callable[[], object]:
        replay, y = torch_peer.capture(partial(first_output, run), voxels)
        return lambda: (replay(), voxels, rest, y)  # a graph does not keep its tensors alive

    contenders: list[Callable[..., Any]] = [net]
    if device != "cpu":
        contenders.append(torch_peer.compiled(net, lambda: None))
    return [capture(run) for run in contenders]


def build_engines(octane: Octane, scans: list[Scan], folder: Path) -> None:
    for i, scan in enumerate(scans):
        save(voxelise(scan, PILLAR_COUNTS[-1]), folder / "pillars" / f"{i}.npz")
    shapes = [
        f"--shape={name}={':'.join(f'{count}{rest}' for count in PILLAR_COUNTS)}"
        for name, rest in INPUTS.items()
    ]
    for name, (precision, flags) in ENGINES.items():
        calibration = [f"--calib={folder / 'pillars'}"] if precision == "int8" else []
        files = folder / "pointpillars.onnx", "-o", folder / f"{name}.engine"
        octane.call("build", *files, "--precision", precision, *shapes, *flags, *calibration)


@torch.no_grad()
def compare(net: PointPillars, scans: list[Scan], args: argparse.Namespace) -> bool:
    """Prints a row for each number of pillars, and says whether every output was right."""
    octane, folder, right = Octane(args.time, ("--device", args.device)), args.folder, True
    # Scans have too few pillars for the largest size, so they are joined and mirrored.
    mirror = np.array([1, -1, 1, 1], np.float32)
    points = np.concatenate([*scans, *(scan * mirror for scan in scans)])
    frames, peer = [voxelise(points, count) for count in args.pillars], Peer(net, args.device)
    peers = [capture_peers(peer, frame, args.device) for frame in frames]
    wanted = [net(*frame) for frame in frames]
    if args.pause:
        input("set-up is done; press Enter once the GPU is idle\n")
    build_engines(octane, scans, folder)
    for frame, replays, want in zip(frames, peers, wanted, strict=True):
        inputs, got = save(frame, folder / "frame.npz"), folder / "got.npz"
        theirs = [
            statistics.median(
                torch_peer.milliseconds(replay, args.device != "cpu")
                for _ in range(torch_peer.GROUPS)
            )
            for replay in replays
        ]
        row = f"{len(frame[0])} pillars: PyTorch {' and '.join(f'{ms:.3f}' for ms in theirs)} ms"
        for name, (precision, _) in ENGINES.items():
            engine = folder / f"{name}.engine"
            ours = octane.bench(engine, inputs, "-o", got, "--duration=300ms")["median_ms"]
            pairs = zip(OUTPUTS, want, strict=True)
            worst = max(error(np.load(got)[output], y.numpy()) for output, y in pairs)
            row += f"; {name} {ours:.3f} ms, {min(theirs) / ours:.2f}x, error {worst:.2g}"
            right &= worst <= LIMITS[precision]
        print(row, flush=True)
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description="Export PointPillars, and time it.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("scans", nargs="*", type=Path)
    parser.add_argument("--time", type=Path, metavar="BINARY")
    parser.add_argument("--pillars", type=int, nargs="+", default=PILLAR_COUNTS)
    parser.add_argument("--pause", action="store_true", help="wait between set-up and timing")
    parser.add_argument("--device", default="cuda", help="cpu tries the script out without a GPU")
    args = parser.parse_intermixed_args()
    scans = [np.fromfile(path, "<f4").reshape(-1, 4) for path in args.scans]
    scans = scans or [street(0), street(1)]
    args.folder.mkdir(parents=True, exist_ok=True)
    frame = voxelise(scans[0], PILLAR_COUNTS[-1])
    net = create(frame)
    export(net, frame, args.folder / "pointpillars.onnx")
    return int(bool(args.time) and not compare(net, scans, args))


if __name__ == "__main__":
    sys.exit(main())
