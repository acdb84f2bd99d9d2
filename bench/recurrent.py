"""Writes recurrent layers as ONNX files, which cpu.py can time.

usage: recurrent.py FOLDER [BINARY]

With a binary, it times them on a GPU in FP32 beside cuDNN in FP32 and FP16, and checks the outputs.
"""

import statistics
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import torch_peer
from engines import LIMITS, Octane, error
from torch import Tensor, nn

LAYERS = [  # kind, units, turns, batch, directions
    (nn.GRU, 64, 1000, 1, 1),
    (nn.GRU, 128, 1000, 1, 1),
    (nn.GRU, 256, 500, 1, 1),
    (nn.LSTM, 100, 77, 3, 2),
    (nn.LSTM, 128, 200, 8, 1),
    (nn.LSTM, 256, 40, 1, 2),
    (nn.LSTM, 256, 40, 32, 2),
    (nn.LSTM, 256, 40, 256, 2),
    (nn.LSTM, 512, 100, 16, 1),
]


class Sequence(nn.Module):
    def __init__(self, layer: nn.RNNBase) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layer(x)[0]
        return y


def time_peer(net: Sequence, x: Tensor) -> float:
    net.to(x).layer.flatten_parameters()
    replay, _ = torch_peer.capture(net, x)
    times = [torch_peer.milliseconds(replay, x.is_cuda) for _ in range(torch_peer.GROUPS)]
    return statistics.median(times)


def time_octane(octane: Octane, net: Sequence, x: Tensor, model: Path) -> float:
    samples, got = model.with_suffix(".npy"), model.with_suffix(".npz")
    np.save(samples, x.numpy())
    flags = "--precision=fp32", "--warmup=100ms", "--duration=300ms"
    result = octane.bench(model, samples, "-o", got, *flags)
    if not (wrong := error(np.load(got)["y"], net(x).numpy())) <= LIMITS["fp32"]:
        sys.exit(f"the output is wrong, with an error of {wrong:.3g}")
    return float(result["median_ms"])


def compare(octane: Octane, net: Sequence, x: Tensor, model: Path) -> None:
    ours = time_octane(octane, net, x, model)
    cells = [model.stem, f"{ours:.3f}"]
    for dtype in torch.float32, torch.float16:
        theirs = time_peer(net, x.to("cuda", dtype))
        cells += [f"{theirs:.3f}", f"{theirs / ours:.2f}x"]
    print(f"| {' | '.join(cells)} |", flush=True)


def main(folder: str, binary: str = "") -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    Path(folder).mkdir(parents=True, exist_ok=True)
    if binary:
        print(f"| Layer | Octane | cuDNN FP32 | Ratio | cuDNN FP16 | Ratio |\n{'|---' * 6}|")
    for kind, units, turns, batch, directions in LAYERS:
        net = Sequence(kind(units, units, bidirectional=directions == 2)).eval()
        x = torch.randn(turns, batch, units)
        name = f"{'Bi' * (directions - 1)}{kind.__name__}{units}-turns{turns}-batch{batch}"
        model = Path(folder, f"{name}.onnx")
        torch.onnx.export(net, (x,), model, output_names=["y"], opset_version=17, dynamo=False)
        if binary:
            compare(Octane(Path(binary), ("--device", "cuda")), net, x, model)


if __name__ == "__main__":
    main(*sys.argv[1:])
