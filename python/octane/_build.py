"""Making engines, from models and from files."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from octane import _hdf5
from octane._arrays import to_host
from octane._engine import Engine, ports_of
from octane._job import Job, ProgressFunction
from octane._library import Error, Handle, describe, encode, strings

FilePath = str | os.PathLike[str]
Source = FilePath | bytes | bytearray | memoryview
Precision = Literal["fp32", "fp16", "int8"]
Effort = Literal["none", "default", "exhaustive"]
Shapes = Mapping[str, Sequence[int] | Sequence[Sequence[int]]]


def options(**values: object) -> list[str]:
    """Spells keywords as the library's options. A mapping or a list gives one for each item."""
    spelled = []
    for keyword, value in values.items():
        if isinstance(value, Mapping):
            value = [f"{name}={item}" for name, item in value.items()]
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        items = value if isinstance(value, list) else [] if value is None else [value]
        spelled += [f"{keyword.replace('_', '-')}={item}" for item in items]
    return spelled


def _source(source: Source, from_file: str, from_memory: str) -> tuple[Any, ...]:
    """The library's function for a source, and its first arguments."""
    if isinstance(source, str | os.PathLike):
        return from_file, encode(source)
    if not isinstance(source, bytes | bytearray | memoryview):
        raise TypeError(f"give a path or a file's contents, not a {type(source).__name__}")
    contents = source if isinstance(source, bytes) else bytes(source)
    return from_memory, contents, len(contents)


class Model:
    """A trained network, as read from its file."""

    def __init__(
        self,
        source: Source,
        weights: FilePath | None = None,
        outputs: Sequence[str] = (),
        mean_file: FilePath | None = None,
    ) -> None:
        names = [outputs] if isinstance(outputs, str) else list(outputs)
        spelled = options(weights=weights, output=names, mean_file=mean_file)
        function, *arguments = _source(source, "model_open", "model_parse")
        self.handle = Handle(function, *arguments, strings(spelled))
        self.info = describe(self.handle.id)
        self.inputs, self.outputs = ports_of(self.info["inputs"]), ports_of(self.info["outputs"])

    def build(
        self,
        spelled: list[str],
        batches: Iterable[Any] | None,
        progress: ProgressFunction | None = None,
    ) -> Engine:
        job = Job(None if batches is None else self._by_name(batches), progress)
        return Engine(job.run("build", self.handle.id, strings(spelled)))

    def _by_name(self, batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """Leaves out what is no input, such as labels."""
        names = [port.name for port in self.inputs]
        for number, batch in enumerate(batches, 1):
            if not isinstance(batch, Mapping):
                values = batch if isinstance(batch, tuple | list) else [batch]
                batch = dict(zip(names, values, strict=False))
            if missing := [name for name in names if name not in batch]:
                raise Error(f"calibration batch {number} lacks {missing}; it has {list(batch)}")
            yield {name: batch[name] for name in names}


def spell_shapes(shapes: Shapes) -> dict[str, str]:
    def spell(shape: Sequence[Any]) -> str:
        if len(shape) > 0 and np.ndim(shape[0]) > 0:
            return ":".join(map(spell, shape))
        return "x".join(map(str, shape)) or "scalar"

    return {
        name: shape if isinstance(shape, str) else spell(shape) for name, shape in shapes.items()
    }


@contextlib.contextmanager
def _calibration(calib: Any) -> Iterator[tuple[str | None, Iterable[Any] | None]]:  # noqa: ANN401
    """Gives data either as a path for the library to read, or as batches."""
    if isinstance(calib, str | os.PathLike):
        path = os.fspath(calib)
        is_hdf5 = path.lower().endswith(_hdf5.SUFFIXES)
        yield (None, _hdf5.hdf5_batches(path)) if is_hdf5 else (path, None)
    elif isinstance(calib, Mapping) or hasattr(calib, "shape"):
        with tempfile.TemporaryDirectory() as folder:  # the library cuts a file's samples to size
            if isinstance(calib, Mapping):
                arrays: dict[str, Any] = {name: to_host(value) for name, value in calib.items()}
                np.savez(file := Path(folder, "calib.npz"), **arrays)
            else:
                np.save(file := Path(folder, "calib.npy"), to_host(calib))
            yield str(file), None
    else:
        yield None, calib


def build(
    model: Source,
    *,
    precision: Precision | None = None,
    calib: Iterable[Any] | FilePath | None = None,
    calib_cache: FilePath | None = None,
    calib_method: Literal["error", "entropy", "minmax", "percentile"] | None = None,
    percentile: float | None = None,
    tolerance: float | Literal["off"] | None = None,
    shapes: Shapes | None = None,
    max_batch: int | None = None,
    layer_precisions: Mapping[str, Precision] | None = None,
    ranges: Mapping[str, float] | None = None,
    signed: bool | None = None,
    weights: FilePath | None = None,
    mean_file: FilePath | None = None,
    outputs: Sequence[str] = (),
    preprocess: Literal["torchvision", "caffe", "unit", "raw"] | None = None,
    labels: Mapping[str, str] | None = None,
    device: str = "auto",
    threads: int | None = None,
    kernels: str | None = None,
    effort: Effort | None = None,
    timing_rounds: int | None = None,
    workspace: int | None = None,
    progress: ProgressFunction | None = None,
) -> Engine:
    """Builds an engine from an ONNX file, its contents, or a Caffe .prototxt file.

    The keywords are the flags of `octane build`. These differ:

    calib: an iterable of batches, each an array, a sequence in the order of the inputs, or a dict
        by name; or all samples in one array or dict; or a path, also of mmdeploy's HDF5 files.
    shapes: for an input, one shape, or three as (min, opt, max).
    progress: is called with a phase, and how much of it is done of a total that may be zero.
    """
    opened = Model(model, weights, outputs, mean_file)
    with _calibration(calib) as (path, batches):
        spelled = options(
            precision=precision,
            calib=path,
            calib_cache=calib_cache,
            calib_method=calib_method,
            percentile=percentile,
            tolerance=tolerance,
            shape=spell_shapes(shapes or {}),
            max_batch=max_batch,
            signed=signed,
            layer_precision=layer_precisions,
            range=ranges,
            preprocess=preprocess,
            label=labels,
            device=device,
            threads=threads,
            kernels=kernels,
            effort=effort,
            timing_rounds=timing_rounds,
            workspace=workspace,
        )
        return opened.build(spelled, batches, progress)


def load(
    engine: Source,
    *,
    device: str = "auto",
    threads: int | None = None,
    kernels: str | None = None,
    effort: Effort | None = None,
    timing_rounds: int | None = None,
    workspace: int | None = None,
) -> Engine:
    """Reads an engine file, or its contents, and prepares it to run on a device."""
    spelled = options(
        device=device,
        threads=threads,
        kernels=kernels,
        effort=effort,
        timing_rounds=timing_rounds,
        workspace=workspace,
    )
    function, *arguments = _source(engine, "load", "deserialize")
    return Engine(Job(None, None).run(function, *arguments, strings(spelled)))
