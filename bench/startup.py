"""Times how long ResNet-50 takes to build in INT8 from 128 images, and to give its first result.

usage: startup.py BINARY [DEVICE]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from engines import Octane
from networks import NETWORKS
from torchvision.utils import save_image


def main(binary: str, device: str = "cuda") -> None:
    octane, network = Octane(Path(binary), ("--device", device)), NETWORKS["resnet50"]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model, engine, images = folder / "model.onnx", folder / "model.engine", folder / "images"
        network.export(network.load(), model)
        images.mkdir()
        for i, image in enumerate(network.samples(128)):
            save_image(image / 4 + 0.45, images / f"{i}.jpg")
        # Octane's cache and the driver's both start empty.
        os.environ["OCTANE_CACHE"] = os.environ["CUDA_CACHE_PATH"] = str(folder / "cache")
        build = ("build", model, "-o", engine, "--calib", images, "--shape=input=1x3x224x224")
        for step, (command, *args) in {
            "build, cold cache": build,
            "build, warm cache": build,
            "process start to first result": ("run", engine, images / "0.jpg"),
        }.items():
            began = time.monotonic()
            octane.call(str(command), *args)
            print(f"{step}: {time.monotonic() - began:.2f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
