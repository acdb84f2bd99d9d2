"""Times Octane on a GPU beside cuDNN and torch.compile, checks the outputs, and prints the ratios.

usage: gpu.py BINARY [CASE...]      A case is NETWORK, NETWORK:BATCH,BATCH, "tuned" or "untuned".

All set-up runs at once, on every core. Then the contenders take turns on an idle GPU.
"""

import argparse
import multiprocessing
import shlex
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
import torch_peer
from engines import LIMITS, Octane, OctaneError, error
from networks import NETWORKS
from torch_peer import Peer, PeerError

SUITES = {
    "tuned": {
        "resnet50": [1, 8, 128],
        "resnet18": [1, 128],
        "vgg16": [1, 32],
        "mobilenet_v2": [1, 128],
        "vit_b_16": [1, 64],
        "bert": [1, 64],
    },
    "untuned": {
        "densenet121": [32],
        "regnet_y_1_6gf": [32],
        "efficientnet_b0": [32],
        "unet": [8],
        "yolo": [8],
    },
}
CALIBRATION_SAMPLES = 16
BEGAN = time.monotonic()


def note(text: str) -> None:
    print(f"[{time.monotonic() - BEGAN:3.0f} s] {text}", file=sys.stderr, flush=True)


def parse_cases(words: list[str]) -> dict[str, list[int]]:
    usual = SUITES["tuned"] | SUITES["untuned"]
    cases: dict[str, list[int]] = {}
    for word in words:
        name, _, batches = word.partition(":")
        if name in SUITES:
            cases |= SUITES[name]
        elif name in NETWORKS:
            cases[name] = list(map(int, batches.split(","))) if batches else usual.get(name, [1])
        else:
            sys.exit(f"unknown network {name}; use one of {', '.join([*SUITES, *NETWORKS])}")
    return cases


def export(name: str, batches: list[int], folder: Path, device: str) -> None:
    """Writes the model, calibration samples, and each batch's input and float32 output."""
    torch.set_num_threads(4)
    network = NETWORKS[name]
    net = network.load()
    network.export(net, folder / "model.onnx")
    np.save(folder / "calib.npy", network.samples(CALIBRATION_SAMPLES, seed=2).numpy())
    for batch in batches:
        x = network.samples(batch)
        np.save(folder / f"input{batch}.npy", x.numpy())
        np.save(folder / f"want{batch}.npy", torch_peer.reference(net, x, device).numpy())


@dataclass
class Contender:
    """One column of one row."""

    times: list[float] = field(default_factory=list)
    error: float = 0
    failure: str = ""

    def add(self, milliseconds: float, error: float, precision: str) -> None:
        self.times.append(milliseconds)
        self.error = max(self.error, error)
        if not error <= LIMITS[precision]:
            self.failure = f"the output is wrong, with an error of {error:.3g}"

    @property
    def milliseconds(self) -> float | None:
        return statistics.median(self.times) if self.times and not self.failure else None


@dataclass
class Case:
    name: str
    batch: int
    folder: Path
    contenders: dict[str, Contender]
    peer: Peer | None = None

    def ask_peer(self, timed: bool) -> None:
        if self.peer is None:
            return
        try:
            for name, timing in (self.peer.time() if timed else self.peer.answer()).items():
                self.contenders[name].add(*timing, "fp16")
        except PeerError as failure:
            self.peer = None
            for name in torch_peer.NAMES:
                self.contenders[name].failure = str(failure)

    def time_octane(self, octane: Octane, precision: str, tables: Path | None) -> None:
        contender, got = self.contenders[precision], self.folder / "got.npz"
        if contender.failure:
            return
        files = self.folder / f"{precision}.engine", self.folder / f"input{self.batch}.npy"
        try:
            result = octane.bench(*files, "-o", got, "--warmup=100ms", "--duration=300ms")
            want = np.load(self.folder / f"want{self.batch}.npy")
            contender.add(result["median_ms"], error(np.load(got)["output"], want), precision)
            if tables:
                table = octane.call("bench", *files, "--layers", "--warmup=50ms", "--runs=20")
                (tables / f"{self.name}-{self.batch}-{precision}.txt").write_text(table)
        except OctaneError as failure:
            contender.failure = str(failure)

    def row(self) -> str:
        peers = [c.milliseconds for n, c in self.contenders.items() if n in torch_peer.NAMES]
        best = min(filter(None, peers), default=None)
        cells = [self.name, str(self.batch)]
        for name, contender in self.contenders.items():
            ms = contender.milliseconds
            cells.append(f"{ms:.3f}" if ms else "failed")
            if name not in torch_peer.NAMES:
                cells += [f"{best / ms:.2f}x" if ms and best else "", f"{contender.error:.2g}"]
        return f"| {' | '.join(cells)} |"


def build(octane: Octane, precision: str, cases: list[Case]) -> None:
    """Builds one engine for all batches. It times no kernels, as the GPU is not idle yet."""
    folder = cases[0].folder
    flags: list[object] = ["--precision", precision, "--tolerance=off", "--effort=none"]
    if precision == "int8":
        flags += ["--calib", folder / "calib.npy"]
    try:
        octane.call("build", folder / "model.onnx", "-o", folder / f"{precision}.engine", *flags)
    except OctaneError as failure:
        for case in cases:
            case.contenders[precision].failure = str(failure)


def set_up(octane: Octane, cases: list[Case], args: argparse.Namespace) -> None:
    names = list(dict.fromkeys(case.name for case in cases))
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(len(names), context) as exporters, ThreadPoolExecutor(64) as threads:

        def prepare(name: str) -> None:
            own = [case for case in cases if case.name == name]
            batches = [case.batch for case in own]
            exporters.submit(export, name, batches, own[0].folder, args.device).result()
            list(threads.map(lambda precision: build(octane, precision, own), args.precisions))
            note(f"built {name}")

        list(threads.map(prepare, names))
    for case in cases:
        case.ask_peer(timed=False)
    note("set-up is done")


def measure(octane: Octane, cases: list[Case], args: argparse.Namespace) -> None:
    heading = ["Network", "Batch"]
    for name in cases[0].contenders:
        heading += [f"{name} ms"] if name in torch_peer.NAMES else [f"{name} ms", "Ratio", "Error"]
    print(f"| {' | '.join(heading)} |\n{'|---' * len(heading)}|", flush=True)
    for case in cases:
        for turn in range(args.rounds):
            case.ask_peer(timed=True)
            for precision in args.precisions:
                case.time_octane(octane, precision, args.layers if turn == 0 else None)
        print(case.row(), flush=True)
        for name, contender in case.contenders.items():
            if contender.failure:
                note(f"{case.name}:{case.batch} {name}: {contender.failure}")
        if case.peer:
            case.peer.close()
    note("done")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Time Octane beside cuDNN and torch.compile.")
    parser.add_argument("binary", type=Path)
    parser.add_argument("cases", nargs="*", default=list(SUITES), metavar="NETWORK[:BATCH,...]")
    parser.add_argument("--precisions", type=lambda s: s.split(","), default=["int8", "fp16"])
    parser.add_argument("--no-peers", action="store_true", help="time Octane alone")
    parser.add_argument("--layers", type=Path, metavar="FOLDER", help="save per-kernel tables")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each contender takes")
    parser.add_argument("--flags", type=shlex.split, default=[], help='as --flags="--kernels mma"')
    parser.add_argument("--device", default="cuda", help="cpu tries the script out without a GPU")
    return parser.parse_intermixed_args()


def main() -> int:
    args = parse_arguments()
    multiprocessing.set_forkserver_preload(["__main__"])
    octane = Octane(args.binary, ("--device", args.device, *args.flags))
    columns = [*(() if args.no_peers else torch_peer.NAMES), *args.precisions]
    if args.layers:
        args.layers.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        work, cases = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for name, batches in parse_cases(args.cases).items():
            (work / name).mkdir()
            for batch in batches:
                case = Case(name, batch, work / name, {column: Contender() for column in columns})
                if not args.no_peers:
                    case.peer = Peer(name, batch, args.device)
                    stack.callback(case.peer.close)
                cases.append(case)
        set_up(octane, cases, args)
        hardware = "CPU" if args.device == "cpu" else torch.cuda.get_device_name(args.device)
        print(f"{hardware}, PyTorch {torch.__version__}\n")
        measure(octane, cases, args)
    return any(contender.failure for case in cases for contender in case.contenders.values())


if __name__ == "__main__":
    sys.exit(main())
