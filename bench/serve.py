"""Times octane serve on ResNet-50 INT8 with uint8 images, beside octane bench.

usage: serve.py BINARY LOAD [--device cpu]      LOAD is built from ./bench/load.
"""

import argparse
import json
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from engines import Octane
from networks import NETWORKS

SETTINGS = ["64 --max-batch=1", "64", "256 --max-batch=1", "256", "2560"]


def prepare(octane: Octane, folder: Path) -> float:
    """Writes the repository, one request and its answer. Returns octane bench's throughput."""
    network, engine = NETWORKS["resnet50_uint8"], folder / "models/resnet/1/model.engine"
    model, calib, image, out = (folder / n for n in ("m.onnx", "calib.npy", "x.npy", "y.npz"))
    engine.parent.mkdir(parents=True)
    network.export(network.load(), model)
    np.save(calib, network.samples(8, seed=2).numpy())
    np.save(image, x := network.samples(1).numpy())
    octane.call("build", model, "-o", engine, "--calib", calib, "--tolerance=off")
    throughput = float(octane.bench(engine, image, "-o", out)["samples_per_s"])
    (folder / "want").write_bytes(np.load(out)["output"].tobytes())
    tensor = {"name": "input", "datatype": "UINT8", "shape": x.shape}
    text = json.dumps(
        {
            "inputs": [tensor | {"parameters": {"binary_data_size": x.nbytes}}],
            "parameters": {"binary_data_output": True},
        }
    )
    head = "POST /v2/models/resnet/infer HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Length: {len(text) + x.nbytes}\r\n"
    head += f"Inference-Header-Content-Length: {len(text)}\r\n\r\n"
    (folder / "request").write_bytes((head + text).encode() + x.tobytes())
    return throughput


@contextmanager
def serving(octane: Octane, models: Path, flags: list[str]) -> Iterator[tuple[str, int]]:
    """Yields the server's address and process."""
    line = [str(octane.binary.resolve()), "serve", str(models), "--http=127.0.0.1:0", "--grpc=off"]
    with subprocess.Popen([*line, *octane.flags, *flags], stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr
            log = map(json.loads, server.stderr)
            address = next(entry["address"] for entry in log if entry["msg"] == "listening")
            next(entry for entry in log if entry["msg"] == "ready")
            yield address, server.pid
        finally:
            server.terminate()


def peak_megabytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1000


def main() -> None:
    parser = argparse.ArgumentParser(description="Time octane serve beside octane bench.")
    parser.add_argument("binary", type=Path)
    parser.add_argument("load", type=Path)
    parser.add_argument("settings", nargs="*", default=SETTINGS, metavar='"CLIENTS FLAG..."')
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--duration", default="3s")
    args = parser.parse_intermixed_args()
    octane = Octane(args.binary, ("--device", args.device))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        print(f"octane bench, batch 1: {prepare(octane, folder):.0f} images/s\n")
        print("| Clients | Flags | Images/s | p50 ms | p99 ms | Refused | Wrong | Peak MB |")
        print("|---" * 8 + "|")
        for clients, *flags in map(shlex.split, args.settings):
            with serving(octane, folder / "models", flags) as (address, pid):
                load = [args.load.resolve(), "-address", address, "-clients", clients]
                load += ["-request", folder / "request", "-want", folder / "want"]
                for duration in ("500ms", args.duration):  # the first warms up
                    r = json.loads(subprocess.check_output([*load, "-duration", duration]))
                cells: list[object] = [
                    clients,
                    " ".join(flags),
                    f"{r['per_s']:.0f}",
                    f"{r['p50_ms']:.1f}",
                ]
                cells += [f"{r['p99_ms']:.1f}", r["refused"], r["wrong"], peak_megabytes(pid)]
                print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
