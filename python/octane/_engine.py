"""Engines, and what describes them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from octane import _gpu
from octane._arrays import numpy_type
from octane._context import Context
from octane._library import Error, Handle, call, describe, encode, fetch

Shape = tuple[int, ...]


class Profile(NamedTuple):
    """The range of an input's shapes. The engine is tuned for opt."""

    min: Shape
    opt: Shape
    max: Shape


@dataclass(frozen=True)
class Port:
    """An input or an output. A dimension of -1 may differ from run to run."""

    name: str
    type: str
    shape: Shape
    profile: Profile | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_type(self.type)


def ports_of(described: list[dict[str, Any]]) -> tuple[Port, ...]:
    def profile(shapes: dict[str, list[int]] | None) -> Profile | None:
        return Profile(*(tuple(shapes[corner]) for corner in Profile._fields)) if shapes else None

    return tuple(
        Port(port["name"], port["type"], tuple(port["shape"]), profile(port.get("profile")))
        for port in described
    )


def devices() -> dict[str, str]:
    """Describes the CPU and each usable GPU, by name."""
    return {device["name"]: device["description"] for device in describe(0)["devices"]}


class _Stream(NamedTuple):
    owner: object  # keeps the CUstream alive
    handle: Handle
    idle: list[Context]


class Engine:
    """A network that is ready to run on one device, from build or load. Threads may share it."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.info: dict[str, Any] = describe(handle.id)
        """The ports, the operators, the labels and the build's report, as plain data."""
        self.inputs, self.outputs = ports_of(self.info["inputs"]), ports_of(self.info["outputs"])
        self.device: str = self.info["device"]["name"]
        self.precision: str = self.info["precision"]
        self.summary: str = self.info.get("summary", "")
        """The layers that the build kept wider, and the accuracy that it measured."""
        self._idle: list[Context] = []
        self._streams: dict[int, _Stream] = {}

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Computes the outputs. No input is converted to another type.

        Arrays in host memory give NumPy arrays. With a PyTorch or CuPy tensor on the GPU, the run
        is put on that library's current stream and gives its tensors, without copying or waiting.
        """
        if not isinstance(inputs, dict) and not isinstance(inputs, Mapping):
            raise TypeError(f"give the inputs by name: {[port.name for port in self.inputs]}")
        for value in inputs.values():
            if type(value) is not np.ndarray and (gpu := _gpu.library_of(value)):
                return self._enqueue(inputs, gpu)
        idle = self._idle
        context = self._take(idle)
        try:
            return context.run(inputs)
        finally:
            idle.append(context)

    def _take(self, idle: list[Context]) -> Context:
        try:
            return idle.pop()
        except IndexError:
            pass
        names = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return Context(self._handle, *names)

    def _enqueue(self, inputs: Mapping[str, Any], gpu: _gpu.Library) -> dict[str, Any]:
        if self.device != f"cuda:{gpu.index}":
            raise Error(f"an input is on cuda:{gpu.index}, but the engine runs on {self.device}")
        owner, address = gpu.stream()
        if (stream := self._streams.get(address)) is None:
            wrapped = Handle("wrap_stream", encode(self.device), address)
            stream = self._streams.setdefault(address, _Stream(owner, wrapped, []))
        context = self._take(stream.idle)
        try:
            return context.enqueue(inputs, gpu, stream.handle.id)
        finally:
            stream.idle.append(context)

    def synchronize(self) -> None:
        """Waits for the runs on GPU tensors, and raises what their data showed: a bad index."""
        for stream in list(self._streams.values()):
            call("synchronize", stream.handle.id)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that load reads on any device."""
        call("save", self._handle.id, encode(path))

    def serialize(self) -> bytes:
        """Returns what save writes."""
        return fetch("serialize", self._handle.id)

    def calibration_table(self) -> bytes:
        """Returns the ranges of an engine that was just calibrated, in TensorRT's format."""
        return fetch("calibration_table", self._handle.id)

    def close(self) -> None:
        """Frees the engine's memory now, and not when it is collected."""
        self._idle, self._streams = [], {}
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<octane.Engine {self.precision} on {self.device}: {inputs} -> {outputs}>"
