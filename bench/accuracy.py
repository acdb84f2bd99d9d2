"""INT8 accuracy of trained networks: Octane's defaults beside ONNX Runtime's static quantisation.

usage: accuracy.py IMAGES WORK [NAME...] [--octane PROGRAM] [--squeezenet FILE] [--orders N]

IMAGES holds calib/, val/, and val.txt with "FILE CLASS" lines. Both engines get the same
tensors. Models (from Hugging Face), tensors and ONNX Runtime's results are kept in WORK, so a
second run only repeats Octane's part. The result is a Markdown table.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from engines import Octane
from networks import Network, trained
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image
from torch import Tensor, nn

Array = NDArray[Any]
Feed = dict[str, Array]

CALIBRATION_SAMPLES = 128
TOKENS = 32
BATCH = 50
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class VisionTransformer(nn.Module):
    def __init__(self) -> None:
        from transformers import AutoModelForImageClassification  # slow to import

        super().__init__()
        self.vit = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.vit(x).logits
        return logits


class SentenceEncoder(nn.Module):
    def __init__(self) -> None:
        from transformers import AutoModel  # slow to import

        super().__init__()
        self.bert = AutoModel.from_pretrained(ENCODER)

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.normalize(self.bert(input_ids=ids).last_hidden_state.mean(1))


def export_classifier(create: Callable[[], nn.Module], path: Path) -> None:
    network = Network(create, is_trained=True)
    network.export(network.load(), path)


def export_encoder(path: Path) -> None:
    torch.onnx.export(
        SentenceEncoder().eval(),
        (torch.randint(1000, (2, 16)),),
        path,
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={"input": {0: "batch", 1: "tokens"}, "output": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def widen(source: Path, path: Path) -> None:
    """ONNX Runtime quantises only float32 models of a recent operator set."""
    model = onnx.load(source)
    graph = model.graph
    for weight in graph.initializer:
        values = onnx.numpy_helper.to_array(weight).astype(np.float32)
        weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    for port in [*graph.input, *graph.output, *graph.value_info]:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    model = onnx.version_converter.convert_version(model, 13)
    weights = {weight.name for weight in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    model.graph.ClearField("value_info")
    for port in [*model.graph.input, *model.graph.output]:
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.ir_version = 8
    onnx.save(model, path)


@dataclass(frozen=True)
class Pictures:
    """The centre 224x224 of each image, as (pixel - mean) / deviation."""

    name: str
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    order: int = 1

    def __call__(self, images: Path, split: str) -> list[Array]:
        return [self.load(path) for path in sorted((images / split).iterdir())]

    def load(self, path: Path) -> Array:
        pixels = np.asarray(Image.open(path).convert("RGB").resize((256, 256)))
        x = (pixels[16:240, 16:240, :: self.order] - np.array(self.mean)) / self.deviation
        return np.ascontiguousarray(x.transpose(2, 0, 1)[None], np.float32)


@dataclass(frozen=True)
class Sentences:
    """The starts of paragraphs of Python's manual, which every installation has."""

    name: str = "sentences"

    def __call__(self, _: Path, split: str) -> list[Array]:
        from transformers import AutoTokenizer  # slow to import

        tokenizer = AutoTokenizer.from_pretrained(ENCODER)
        paragraphs = sorted({p for topic in topics.values() for p in topic.split("\n\n")})
        tokens = tokenizer(paragraphs, truncation=True, max_length=TOKENS).input_ids
        ids = np.random.default_rng(0).permutation([t for t in tokens if len(t) == TOKENS])
        chosen = ids[:CALIBRATION_SAMPLES] if split == "calib" else ids[CALIBRATION_SAMPLES:][:300]
        return list(chosen[:, None])


@dataclass(frozen=True)
class Subject:
    export: Callable[[Path], None]
    samples: Pictures | Sentences
    # ONNX Runtime does far better on transformers if it leaves the rest in float.
    operators: tuple[str, ...] = ()


def subjects(squeezenet: Path) -> dict[str, Subject]:
    imagenet = Pictures("imagenet", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
    products = ("Conv", "Gemm", "MatMul")

    def timm(name: str) -> Subject:
        return Subject(partial(export_classifier, partial(trained, name)), imagenet)

    return {
        "squeezenet": Subject(
            partial(widen, squeezenet), Pictures("caffe", (104, 117, 123), (1,), -1)
        ),
        "resnet18": timm("resnet18.a1_in1k"),
        "resnet50": timm("resnet50.a1_in1k"),
        "mobilenet_v2": timm("mobilenetv2_100.ra_in1k"),
        "efficientnet_b0": timm("efficientnet_b0.ra_in1k"),
        "vit_b_16": Subject(
            partial(export_classifier, VisionTransformer),
            Pictures("centred", (127.5,), (127.5,)),
            products,
        ),
        "minilm": Subject(export_encoder, Sentences(), products),
    }


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    """ONNX Runtime keeps every activation until it asks for the next range, so ranges are short."""

    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = feeds
        self.rest = iter(feeds)

    def __len__(self) -> int:
        return len(self.feeds)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.rest = iter(self.feeds[start_index:end_index])

    def get_next(self) -> Feed | None:
        return next(self.rest, None)


class Experiment:
    def __init__(self, name: str, subject: Subject, images: Path, work: Path) -> None:
        self.subject, self.folder = subject, work / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model = self.folder / "float.onnx"
        if not self.model.exists():
            subject.export(self.model)
        self.input = onnx.load(self.model).graph.input[0].name
        self.calib, self.val = (work / subject.samples.name / split for split in ("calib", "val"))
        for folder in self.calib, self.val:
            if not folder.exists():
                samples = subject.samples(images, folder.name)
                folder.mkdir(parents=True)
                for i, sample in enumerate(samples):
                    np.save(folder / f"{i:04}.npy", sample)

    def feeds(self, folder: Path) -> list[Feed]:
        return [{self.input: np.load(path)} for path in sorted(folder.iterdir())]

    def onnxruntime(self, method: str) -> Array:
        """The outputs in "float", or after one of the calibration methods."""
        model, results = self.folder / f"{method}.onnx", self.folder / f"{method}.npy"
        if not results.exists():
            if method != "float":
                self.quantize(method, model)
            options = onnxruntime.SessionOptions()
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            options.add_session_config_entry("session.x64quantprecision", "1")  # exact on AVX2
            session = onnxruntime.InferenceSession(model, options)
            np.save(results, [session.run(None, feed)[0].ravel() for feed in self.feeds(self.val)])
        outputs: Array = np.load(results)
        return outputs

    def quantize(self, method: str, path: Path) -> None:
        quantization.quant_pre_process(self.model, path, skip_symbolic_shape=True)
        quantization.quantize_static(
            path,
            path,
            Reader(self.feeds(self.calib)),
            op_types_to_quantize=list(self.subject.operators),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method=quantization.CalibrationMethod[method],
            extra_options={
                "CalibStridedMinMax": 8,
                "MatMulConstBOnly": True,
            },
        )

    def reordered(self, octane: Octane, seed: int) -> Array:
        """The outputs after calibration on the same samples in another order."""
        paths = sorted(self.calib.iterdir())
        with tempfile.TemporaryDirectory() as temporary:
            for place, i in enumerate(np.random.default_rng(seed).permutation(len(paths))):
                Path(temporary, paths[place].name).symlink_to(paths[i].resolve())
            return self.octane(octane, Path(temporary))[0]

    def octane(self, octane: Octane, calib: Path) -> tuple[Array, float]:
        """The outputs, and the share of the multiply-adds in INT8."""
        engine, batch, results = (self.folder / name for name in ("int8.engine", "x.npy", "y.npz"))
        octane.call("build", self.model, "--calib", calib, "-o", engine, timeout=1800)
        report = json.loads(Octane(octane.binary).call("inspect", engine, "--json"))["report"]
        samples, outputs = [feed[self.input] for feed in self.feeds(self.val)], []
        for start in range(0, len(samples), BATCH):
            np.save(batch, np.concatenate(samples[start : start + BATCH]))
            octane.call("run", engine, f"{self.input}={batch}", "-o", results, timeout=1800)
            (output,) = np.load(results).values()
            outputs.append(output.reshape(len(output), -1))
        return np.concatenate(outputs), report["int8_share"]


def score(outputs: Array, exact: Array, labels: Array | None) -> tuple[float, str]:
    """How close outputs are to the float ones, and that as three cells of the table."""
    error = np.sqrt(np.mean(np.var(outputs - exact, 1))) / exact.std()
    if labels is None:
        cosine = float(np.mean(np.sum(outputs * exact, 1)))  # the embeddings have length one
        return cosine, f" | cosine {cosine:.4f} | {error:.3f}"
    top = outputs.argmax(1)
    same = float(np.mean(top == exact.argmax(1)))
    return same, f"{np.mean(top == labels):.1%} | {same:.1%} | {error:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Print the table of INT8 accuracy.")
    parser.add_argument("images", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*", help="all the networks by default")
    parser.add_argument("--octane", type=Path, default=Path("octane"), help="the program")
    parser.add_argument("--squeezenet", type=Path, default=Path("squeezenet_fp16.onnx"))
    parser.add_argument("--methods", nargs="+", default=["MinMax", "Entropy", "Percentile"])
    parser.add_argument("--orders", type=int, default=0, help="further orders of the samples")
    args = parser.parse_intermixed_args()
    lines = sorted(line.split() for line in (args.images / "val.txt").read_text().splitlines())
    classes = np.array([int(label) for _, label in lines])
    known = subjects(args.squeezenet)
    print("| Network | FP32 | Octane | agrees | error | INT8 | Peer | agrees | error | by |")
    print("|---" * 10 + "|")
    for name in args.names or known:
        experiment = Experiment(name, known[name], args.images, args.work)
        labels = classes if isinstance(known[name].samples, Pictures) else None
        exact = experiment.onnxruntime("float")
        (_, theirs), method = max(
            (score(experiment.onnxruntime(method), exact, labels), method)
            for method in args.methods
        )
        outputs, share = experiment.octane(Octane(args.octane), experiment.calib)
        top1 = score(exact, exact, labels)[1].partition(" |")[0]
        ours = score(outputs, exact, labels)[1]
        print(f"| {name} | {top1} | {ours} | {share:.1%} | {theirs} | {method} |", flush=True)
        for seed in range(args.orders):
            reordered = experiment.reordered(Octane(args.octane), seed)
            print(f"| order {seed + 1} | | {score(reordered, exact, labels)[1]} |", flush=True)


if __name__ == "__main__":
    main()
