"""Times entropy calibration of SqueezeNet beside ONNX Runtime's, and measures Octane's memory.

usage: calibration.py BINARY WORK

WORK is the folder that accuracy.py has filled for squeezenet.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from accuracy import Reader
from onnxruntime import quantization

ROUNDS = 3


def build(binary: str, model: Path, samples: Path, folder: Path) -> list[str]:
    flags = ["--device=cpu", "--calib-method=entropy", "--tolerance=off", f"--calib={samples}"]
    return [binary, "build", str(model), *flags, "-o", str(folder / "engine")]


def seconds(command: list[str]) -> float:
    start = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - start


def peak_megabytes(command: list[str]) -> float:
    """A child inherits its parent's peak, so it is read from the running program."""
    peak = 0.0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peak = int(line.split()[1]) / 1e3
            time.sleep(0.02)
    return peak


def onnxruntime(model: Path, samples: Path, folder: Path) -> float:
    start = time.monotonic()
    quantization.quantize_static(
        model,
        folder / "q.onnx",
        Reader([{"data_0": np.load(path)} for path in samples.iterdir()]),
        per_channel=True,
        calibrate_method=quantization.CalibrationMethod.Entropy,
        extra_options={"CalibStridedMinMax": 8},  # far quicker than its default of all at once
    )
    return time.monotonic() - start


def main(binary: str, work: str) -> None:
    model, samples = Path(work, "squeezenet/float.onnx"), Path(work, "caffe/calib").resolve()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rounds = [
            (seconds(build(binary, model, samples, folder)), onnxruntime(model, samples, folder))
            for _ in range(ROUNDS)
        ]
        ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"Octane {ours:.2f} s, ONNX Runtime {theirs:.2f} s: {theirs / ours:.1f} times")
        tenfold = folder / "tenfold"
        tenfold.mkdir()
        for copy in range(10):
            for path in samples.iterdir():
                os.symlink(path, tenfold / f"{copy}-{path.name}")
        for data in samples, tenfold:
            megabytes = peak_megabytes(build(binary, model, data, folder))
            print(f"{len(list(data.iterdir()))} samples: {megabytes:.0f} MB at the most")


if __name__ == "__main__":
    main(*sys.argv[1:])
