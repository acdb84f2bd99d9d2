"""One caller's runs. What the last run's shapes needed is kept, so that the next does little."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from octane import _gpu
from octane._arrays import TYPE_NAMES, Array, numpy_type, to_host, type_code
from octane._library import UNKNOWN, Error, Handle, Tensor, call, take


class Context:
    def __init__(self, engine: Handle, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.handle = Handle("context_create", engine.id)
        given, wanted = (Tensor * len(inputs))(), (Tensor * len(outputs))()
        self._given, self._wanted = (given, len(inputs)), (wanted, len(outputs))
        self._inputs = list(zip(inputs, given, strict=True))
        self._outputs = list(zip(outputs, wanted, strict=True))
        self._signature: list[object] | None = None  # the inputs' types and shapes
        self._results: list[tuple[tuple[int, ...], str]] = []  # the outputs' shapes and types
        self._open = False  # a result's shape depends on the data

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        names = [name for name, _ in self._inputs]
        for name in inputs:
            if name not in names:
                raise Error(f"there is no input {name!r}; the inputs are {names}")
        if len(inputs) < len(names):
            raise Error(f"input {next(name for name in names if name not in inputs)!r} is missing")
        return [inputs[name] for name in names]

    def _prepare(self, values: Sequence[Any]) -> None:
        signature: list[object] = [(value.dtype, value.shape) for value in values]
        if signature == self._signature:
            return
        self._signature = None
        for (name, tensor), value in zip(self._inputs, values, strict=True):
            tensor.type = type_code(str(value.dtype).removeprefix("torch."), f"input {name!r}")
            tensor.dimensions, tensor.bytes = value.shape, value.nbytes
        call("set_shapes", self.handle.id, *self._given)
        call("get_shapes", self.handle.id, *self._wanted)
        self._results = [(t.dimensions, TYPE_NAMES[t.type]) for _, t in self._outputs]
        self._open = any(UNKNOWN in shape for shape, _ in self._results)
        self._signature = signature

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        arrays = self._in_order(inputs)
        for i, array in enumerate(arrays):
            if type(array) is not np.ndarray or not (array.flags.carray and array.dtype.isnative):
                array = arrays[i] = to_host(array)
            self._inputs[i][1].data = array.ctypes.data
        self._prepare(arrays)
        if self._open:
            return self._run_open()
        results = {}
        for (name, tensor), (shape, type_name) in zip(self._outputs, self._results, strict=False):
            results[name] = array = np.empty(shape, numpy_type(type_name))
            tensor.data = array.ctypes.data
        call("run", self.handle.id, *self._given, *self._wanted)
        return results

    def _run_open(self) -> dict[str, Array]:
        """Lets the library allocate the results."""
        for _, tensor in self._outputs:
            tensor.data = None
        call("run", self.handle.id, *self._given, *self._wanted)
        contents = [bytearray(take(t.data, t.bytes)) for _, t in self._outputs]
        return {
            name: np.frombuffer(data, numpy_type(TYPE_NAMES[t.type])).reshape(t.dimensions)
            for (name, t), data in zip(self._outputs, contents, strict=True)
        }

    def enqueue(self, inputs: Mapping[str, Any], gpu: _gpu.Library, stream: int) -> dict[str, Any]:
        tensors = [gpu.dense(value) for value in self._in_order(inputs)]
        self._prepare(tensors)
        if self._open:  # the host has to see the data anyway
            return {name: gpu.dense(array) for name, array in self.run(inputs).items()}
        for (_, tensor), value in zip(self._inputs, tensors, strict=False):
            tensor.data = gpu.address(value)
        results = {}
        for (name, tensor), (shape, type_name) in zip(self._outputs, self._results, strict=False):
            results[name] = value = gpu.empty(shape, type_name)
            tensor.data = gpu.address(value)
        call("run_async", self.handle.id, stream, *self._given, *self._wanted)
        return results
