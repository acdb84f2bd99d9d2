"""Engines and their execution contexts, addressed by binding (7 and 8) or by name (10)."""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Self, SupportsIndex

from octane._build import load
from octane._compatibility import StandIn
from octane._engine import Engine, Port
from octane._library import UNKNOWN, Error, Handle, Tensor, call, encode
from octane.pycuda import _device
from octane.pycuda._memory import Place
from octane.tensorrt._calibration import check_types
from octane.tensorrt._types import DataType, Dims, ILogger, TensorIOMode, volume

# The label of an engine whose bindings' shapes leave out the batch.
IMPLICIT_BATCH = "tensorrt.implicit_batch"

Binding = int | str


class IHostMemory(bytes):
    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Runtime(StandIn):
    def __init__(self, logger: ILogger) -> None:
        pass

    def deserialize_cuda_engine(self, serialized_engine: bytes) -> "ICudaEngine":
        return ICudaEngine(load(memoryview(serialized_engine), device=_device.current()))


class ICudaEngine(StandIn):
    _alternatives = {"inspector": "run `octane inspect ENGINE`", **StandIn._alternatives}
    num_optimization_profiles = 1

    def __init__(self, engine: Engine) -> None:
        self._engine, self._ports = engine, engine.inputs + engine.outputs
        self._names = [port.name for port in engine.inputs]
        # A model may pass an input through under the same name.
        self._names += [p.name + ":output" * (p.name in self._names) for p in engine.outputs]
        self._implicit: bool = IMPLICIT_BATCH in engine.info.get("labels", {})

    def _index(self, binding: Binding) -> int:
        index = self.get_binding_index(binding) if isinstance(binding, str) else binding
        if not 0 <= index < len(self):
            raise Error(f"there is no binding {binding!r}; the bindings are {self._names}")
        return index

    def _port(self, binding: Binding) -> Port:
        return self._ports[self._index(binding)]

    def _visible(self, shape: Sequence[int]) -> Dims:
        return Dims(shape[self._implicit :])

    def __len__(self) -> int:
        return len(self._ports)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, binding: Binding) -> Binding:
        return self._index(binding) if isinstance(binding, str) else self._names[binding]

    num_bindings = num_io_tensors = property(__len__)

    @property
    def has_implicit_batch_dimension(self) -> bool:
        return self._implicit

    @property
    def max_batch_size(self) -> int:
        if not self._implicit:
            return 1
        port = self._ports[0]
        return port.profile.max[0] if port.profile else port.shape[0]

    def get_binding_index(self, name: str) -> int:
        return self._names.index(name) if name in self._names else -1

    def get_binding_name(self, index: int) -> str:
        return self._names[self._index(index)]

    def get_binding_shape(self, binding: Binding) -> Dims:
        return self._visible(self._port(binding).shape)

    def get_binding_dtype(self, binding: Binding) -> DataType:
        return DataType(self._port(binding).type)

    def binding_is_input(self, binding: Binding) -> bool:
        return self._index(binding) < len(self._engine.inputs)

    get_tensor_name = get_binding_name
    get_tensor_shape = get_binding_shape
    get_tensor_dtype = get_binding_dtype

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        return TensorIOMode.INPUT if self.binding_is_input(name) else TensorIOMode.OUTPUT

    def get_tensor_profile_shape(self, name: Binding, profile_index: int) -> list[Dims]:
        port = self._port(name)
        return [self._visible(shape) for shape in port.profile or [port.shape] * 3]

    def get_profile_shape(self, profile_index: int, binding: Binding) -> list[Dims]:
        return self.get_tensor_profile_shape(binding, profile_index)

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._engine.serialize())

    def create_execution_context(self) -> "IExecutionContext":
        return IExecutionContext(self)


class IExecutionContext(StandIn):
    _alternatives = {
        "profiler": "run `octane bench ENGINE --layers`",
        "allocator": "bind a buffer for the most that you expect, or use Engine.run",
        **StandIn._alternatives,
    }
    active_optimization_profile = 0
    debug_sync = False

    def __init__(self, engine: ICudaEngine) -> None:
        self._engine, self._device = engine, engine._engine.device
        self._handle = Handle("context_create", engine._engine._handle.id)
        self._shapes = [port.shape for port in engine._engine.inputs]
        self._addresses: list[SupportsIndex | None] = [None] * len(engine)
        self._buffers: list[Handle] = []

    @property
    def engine(self) -> ICudaEngine:
        return self._engine

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        if profile_index != 0:
            raise Error("an engine has one profile, which any number of contexts may use: pass 0")
        return True

    def set_binding_shape(self, binding: Binding, shape: Sequence[int]) -> bool:
        index = self._engine._index(binding)
        tensor = Tensor(name=encode(self._engine._names[index]))
        tensor.dimensions = shape
        call("set_shapes", self._handle.id, ctypes.byref(tensor), 1)
        self._shapes[index] = tuple(shape)
        return True

    set_input_shape = set_binding_shape

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self.infer_shapes()

    all_shape_inputs_specified = True

    def infer_shapes(self) -> list[str]:
        """Names the inputs whose shapes are still to be set."""
        shapes = zip(self._engine, self._shapes, strict=False)
        return [name for name, shape in shapes if UNKNOWN in self._engine._visible(shape)]

    def _all_shapes(self) -> list[tuple[int, ...]]:
        outputs = (Tensor * len(self._engine._engine.outputs))()
        call("get_shapes", self._handle.id, outputs, len(outputs))
        return self._shapes + [tensor.dimensions for tensor in outputs]

    def get_binding_shape(self, binding: Binding) -> Dims:
        index = self._engine._index(binding)
        if index < len(self._shapes):
            return self._engine._visible(self._shapes[index])
        if any(UNKNOWN in shape for shape in self._shapes):
            return self._engine.get_binding_shape(index)
        return self._engine._visible(self._all_shapes()[index])

    get_tensor_shape = get_binding_shape

    def set_tensor_address(self, name: str, memory: SupportsIndex) -> bool:
        self._addresses[self._engine._index(name)] = memory
        return True

    def get_tensor_address(self, name: str) -> int:
        return int(self._addresses[self._engine._index(name)] or 0)

    def _set_batch(self, batch_size: int) -> None:
        for index, port in enumerate(self._engine._engine.inputs):
            is_open = port.shape[:1] == (UNKNOWN,)
            # TensorRT ignores the batch size of an explicit engine, and so scripts pass 1.
            if batch_size != 1 or is_open and (self._engine._implicit or self.infer_shapes()):
                self.set_binding_shape(index, (batch_size, *self._shapes[index][1:]))

    def _enqueue(self, addresses: Sequence[SupportsIndex | None], stream_handle: int) -> int:
        engine, count = self._engine, len(self._shapes)
        if len(addresses) != len(engine):
            raise Error(f"{len(addresses)} addresses are given for the bindings {engine._names}")
        places = [
            Place(address, self._device, f"{'input' if index < count else 'output'} {name!r}")
            for index, (name, address) in enumerate(zip(engine, addresses, strict=True))
        ]
        check_types(engine._ports[:count], places[:count])
        self._buffers = [
            place.buffer(port.type, max(volume(shape), 0) * port.dtype.itemsize, rest=True)
            for port, place, shape in zip(engine._ports, places, self._all_shapes(), strict=True)
        ]
        for name, buffer in zip(engine, self._buffers, strict=True):
            call("bind", self._handle.id, encode(name), buffer.id)
        stream = _device.stream_id(stream_handle, self._device)
        call("enqueue", self._handle.id, stream)
        for port, place in zip(engine._ports[count:], places[count:], strict=True):
            place.note(port.type, place.what)
        return stream

    def execute_async_v3(self, stream_handle: int) -> bool:
        self._enqueue(self._addresses, stream_handle)
        return True

    def execute_async_v2(self, bindings: Sequence[SupportsIndex], stream_handle: int) -> bool:
        self._enqueue(bindings, stream_handle)
        return True

    def execute_v2(self, bindings: Sequence[SupportsIndex]) -> bool:
        call("synchronize", self._enqueue(bindings, 0))
        return True

    def execute_async(
        self, batch_size: int = 1, bindings: Sequence[SupportsIndex] = (), stream_handle: int = 0
    ) -> bool:
        self._set_batch(batch_size)
        return self.execute_async_v2(bindings, stream_handle)

    def execute(self, batch_size: int = 1, bindings: Sequence[SupportsIndex] = ()) -> bool:
        self._set_batch(batch_size)
        return self.execute_v2(bindings)
