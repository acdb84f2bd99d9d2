"""Times Octane on the CPU beside ONNX Runtime and OpenVINO, checks the outputs, and prints ratios.

usage: cpu.py BINARY [CASE...]

A case is a network of networks.py or an ONNX file, which runs in its own precision. Either may be
followed by the open dimensions of its inputs, in order: resnet50:16, yunet.onnx:1,320,320.
The contenders take turns, and each keeps the best of its medians.
"""

import argparse
import os
import shlex
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cpu_peers
import numpy as np
import onnx
from cpu_peers import PEERS, Tensors
from engines import LIMITS, Octane, error
from numpy.typing import NDArray

USUAL = ["resnet18", "resnet50", "vgg16", "mobilenet_v2", "minilm"]
CALIBRATION_SAMPLES = 16
WARMUP, DURATION = 0.1, 0.4  # seconds


@dataclass
class Case:
    name: str
    model: Path
    inputs: Tensors
    precision: str | None = None  # None is the file's own

    def forms(self) -> list[Path]:
        """The files that the peers may run."""
        if self.precision == "int8":
            return sorted(self.model.parent.glob("int8-*.onnx"))
        return [self.model]


def network_cases(name: str, sizes: list[int], args: argparse.Namespace) -> list[Case]:
    from networks import NETWORKS  # slow to import

    network, folder = NETWORKS[name], args.keep / name
    model = folder / "model.onnx"
    if not model.exists():
        folder.mkdir(parents=True, exist_ok=True)
        network.export(network.load(), model)
    inputs = {"input": network.samples(sizes[0] if sizes else 1).numpy()}
    cases = [Case(name, model, inputs, precision) for precision in args.precisions]
    if not all(case.forms() for case in cases):
        samples = network.samples(CALIBRATION_SAMPLES, seed=2).numpy()
        np.save(folder / "calib.npy", samples)
        cpu_peers.quantize(model, samples, folder)
    return cases


def file_case(model: Path, sizes: list[int]) -> Case:
    graph = onnx.load(model, load_external_data=False).graph
    weights, random, inputs = {t.name for t in graph.initializer}, np.random.default_rng(1), {}
    for port in graph.input:
        if port.name not in weights:
            kind = port.type.tensor_type
            shape = [
                d.dim_value if d.dim_value > 0 else sizes.pop(0) if sizes else 1
                for d in kind.shape.dim
            ]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            inputs[port.name] = np.asarray(random.random(shape), dtype)
    return Case(model.stem, model, inputs)


def time_octane(octane: Octane, work: Path, first: str) -> tuple[float, NDArray[Any]]:
    files = work / "engine", work / "inputs.npz", "-o", work / "got.npz"
    result = octane.bench(*files, f"--warmup={WARMUP}s", f"--duration={DURATION}s")
    return result["median_ms"], np.load(work / "got.npz")[first]


def time_peer(run: cpu_peers.Run) -> tuple[float, NDArray[Any]]:
    return cpu_peers.median_ms(run, WARMUP, DURATION), run()


def measure(case: Case, threads: int, args: argparse.Namespace, work: Path) -> bool:
    """Prints a row, and returns whether Octane's output was right."""
    octane = Octane(args.binary, ("--device=cpu", f"--threads={threads}", *args.flags))
    flags: list[object] = ["--precision", case.precision] if case.precision else []
    if case.precision == "int8":
        flags += ["--calib", case.model.with_name("calib.npy"), "--tolerance=off"]
    octane.call("build", case.model, "-o", work / "engine", *flags)
    np.savez(work / "inputs.npz", allow_pickle=False, **case.inputs)
    want = cpu_peers.onnx_runtime(case.model, case.inputs, 1)().astype(np.float32)

    first = onnx.load(case.model, load_external_data=False).graph.output[0].name
    turns: list[tuple[str, Callable[[], tuple[float, NDArray[Any]]]]]
    turns = [("Octane", partial(time_octane, octane, work, first))]
    for name in args.peers:
        for form in case.forms():
            turns.append((name, partial(time_peer, PEERS[name](form, case.inputs, threads))))
    times, errors = dict[str, float](), dict[str, float]()
    for name, turn in turns * args.rounds:
        ms, got = turn()
        if ms < times.get(name, np.inf):
            times[name], errors[name] = ms, error(got, want) if want.size > 1 else 0

    shape = "x".join(map(str, next(iter(case.inputs.values())).shape))
    best = min(args.peers, key=times.__getitem__)
    cells = [case.name, shape, case.precision or "own", str(threads)]
    cells += [f"{times[name]:.3g}" for name in (*args.peers, "Octane")]
    cells += [f"{times[best] / times['Octane']:.2f}x"]
    cells += [f"{errors[name]:.2g}" for name in ("Octane", best)]
    print(f"| {' | '.join(cells)} |", flush=True)
    return errors["Octane"] <= LIMITS[case.precision or "int8"]


def parse_arguments() -> argparse.Namespace:
    words, numbers = (lambda s: s.split(",")), (lambda s: list(map(int, s.split(","))))
    parser = argparse.ArgumentParser(description="Time Octane beside ONNX Runtime and OpenVINO.")
    parser.add_argument("binary", type=Path)
    parser.add_argument("cases", nargs="*", default=USUAL, metavar="NETWORK|FILE[:SIZE,...]")
    parser.add_argument("--precisions", type=words, default=["fp32", "int8"])
    parser.add_argument("--threads", type=numbers, default=[os.cpu_count()], metavar="N,...")
    parser.add_argument("--peers", type=words, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contender takes")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="reuse exported networks")
    parser.add_argument("--flags", type=shlex.split, default=[], help='as --flags="--kernels avx2"')
    return parser.parse_intermixed_args()


def main() -> int:
    args, right = parse_arguments(), True
    heading = ["Network", "Input", "Precision", "Threads"]
    heading += [f"{name} ms" for name in (*args.peers, "Octane")]
    heading += ["Ratio", "Octane's error", "Faster peer's error"]
    print(f"| {' | '.join(heading)} |\n{'|---' * len(heading)}|", flush=True)
    with tempfile.TemporaryDirectory() as work:
        args.keep = args.keep or Path(work)
        for word in args.cases:
            name, _, rest = word.partition(":")
            sizes = [int(size) for size in rest.split(",") if size]
            is_file = Path(name).suffix.lower() == ".onnx"
            cases = [file_case(Path(name), sizes)] if is_file else network_cases(name, sizes, args)
            for case in cases:
                for threads in args.threads:
                    right &= measure(case, threads, args, Path(work))
    return not right


if __name__ == "__main__":
    sys.exit(main())
