"""Records what ONNX Runtime makes of whole models, in FOLDER/model-cases/NAME.zip.

usage: models.py FOLDER [--data DATA] [--untrained] [NAME...]

With --data, it takes every model in DATA/onnx and DATA/pointpillars. The names are those of
trained networks on Hugging Face, which it exports to FOLDER with open dimensions first.
"""

import argparse
import warnings
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from archive import write_case
from numpy.typing import NDArray
from PIL import Image

Inputs = dict[str, NDArray[Any]]
random = np.random.default_rng(0)


def noise(*shape: int, scale: float = 1) -> NDArray[np.float32]:
    """Numbers from zero to scale. They repeat, so that large inputs compress well."""
    return np.resize(random.random(4481, np.float32) * np.float32(scale), shape)


def text(batch: int, length: int) -> Inputs:
    mask = np.arange(length) < np.linspace(length, length // 2, batch)[:, None]
    ids = random.integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def pixels(batch: int, height: int, width: int) -> Inputs:
    return {"pixel_values": noise(batch, 3, height, width, scale=4) - 2}


# The repository, its class, and inputs for the export and for the test, which differ in size.
NETWORKS: dict[str, tuple[str, str, Callable[[], list[Inputs]]]] = {
    "all-MiniLM-L6-v2": (
        "sentence-transformers/all-MiniLM-L6-v2",
        "BertModel",
        lambda: [text(2, 16), text(3, 45)],
    ),
    "bert-base": ("google-bert/bert-base-uncased", "BertModel", lambda: [text(2, 16), text(3, 45)]),
    "vit-base": (
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        lambda: [pixels(2, 224, 224), pixels(1, 224, 224)],
    ),
    "detr": (
        "facebook/detr-resnet-50",
        "DetrForObjectDetection",
        lambda: [pixels(2, 256, 256), pixels(1, 300, 500)],
    ),
}

# The sizes to use where a model in DATA leaves them open.
SHAPES = {
    "ppocr_cls": [(3, 3, 48, 192)],
    "silero_vad_16k": [(2, 576), (2, 2, 128), ()],
    "yunet_dynamic": [(2, 3, 160, 224)],
}


def export(name: str, example: Inputs, path: Path, trained: bool) -> None:
    import torch  # slow to import
    import transformers

    repository, family, _ = NETWORKS[name]
    create = getattr(transformers, family)
    net = create.from_pretrained(repository) if trained else create(create.config_class())

    class FirstTwo(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = net

        def forward(self, *inputs: torch.Tensor) -> Any:  # noqa: ANN401
            return self.net(**dict(zip(example, inputs, strict=True))).to_tuple()[:2]

    axes = {"vit-base": [0], "detr": [0, 2, 3]}.get(name, [0, 1])
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            FirstTwo().eval(),
            tuple(map(torch.from_numpy, example.values())),
            path,
            input_names=list(example),
            dynamic_axes={key: {axis: f"size{axis}" for axis in axes} for key in example},
            opset_version=17,
            dynamo=False,
        )


def faces(data: Path, shape: Sequence[int]) -> NDArray[np.float32]:
    """Detectors find nothing in noise, and then their outputs have no range to judge by."""
    image = Image.open(data / "photos" / "faces.jpg").resize((shape[3], shape[2]))
    return np.resize(np.asarray(image, np.float32).transpose(2, 0, 1), shape)


def draw(name: str, session: onnxruntime.InferenceSession, data: Path) -> Inputs:
    inputs: Inputs = {}
    for i, port in enumerate(session.get_inputs()):
        declared = [size if isinstance(size, int) else 2 for size in port.shape]
        shape = SHAPES[name][i] if name in SHAPES else declared
        x = noise(*shape, scale=255 if name.startswith(("squeezenet", "resnet8")) else 1)
        if name.startswith(("yunet", "retinaface")):
            x = faces(data, shape)
        if name.startswith("pfe"):  # a few pillars, repeated, make an output that compresses too
            x = np.resize(x[:7], shape)
        inputs[port.name] = x.astype(np.float16) if port.type == "tensor(float16)" else x
    return inputs | ({"sr": np.array(16000)} if "sr" in inputs else {})


def record(folder: Path, root: Path, path: Path, inputs: Inputs | None = None) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    inputs = inputs or draw(path.stem, session, root)
    outputs = session.run(None, inputs)
    target = folder / "model-cases" / f"{path.stem}.zip"
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("path", path.relative_to(root).as_posix())
        write_case(archive, "case", None, (list(inputs.values()), outputs), 0, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description="Record ONNX Runtime's outputs for whole models.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NETWORKS))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--untrained", action="store_true", help="download no weights")
    args = parser.parse_intermixed_args()
    (args.folder / "model-cases").mkdir(parents=True, exist_ok=True)
    for part in ("onnx", "pointpillars") if args.data else ():
        for path in sorted((args.data / part).rglob("*.onnx")):
            record(args.folder, args.data, path)
    for name in args.names:
        (example, inputs), path = NETWORKS[name][2](), args.folder / f"{name}.onnx"
        export(name, example, path, not args.untrained)
        record(args.folder, args.folder, path, inputs)


if __name__ == "__main__":
    main()
