"""Networks, and the parsers that fill them."""

from collections.abc import Iterable

from octane._build import FilePath, Model, Source
from octane._compatibility import StandIn, UnsupportedError
from octane._engine import Port
from octane._library import Error
from octane.tensorrt._types import DataType, Dims, ILogger


class ITensor(StandIn):
    """An input or an output. An input's open dimensions can be fixed by setting its shape."""

    _alternatives = {
        "range": "use octane.build(ranges=...)",
        "": "a tensor has the name and the type that the model gives it; change the model",
    }

    def __init__(self, port: Port) -> None:
        self._port, self._shape = port, Dims(port.shape)

    @property
    def name(self) -> str:
        return self._port.name

    @property
    def dtype(self) -> DataType:
        return DataType(self._port.type)

    @dtype.setter
    def dtype(self, dtype: DataType) -> None:
        if dtype != self.dtype:
            raise UnsupportedError(f"{self.name!r} is {self._port.type}; change it in the model")

    @property
    def shape(self) -> Dims:
        return self._shape

    @shape.setter
    def shape(self, shape: Iterable[int]) -> None:
        self._shape = Dims(shape)


class INetworkDefinition(StandIn):
    _alternatives = {
        "add_": "define the network in ONNX, and read it with OnnxParser",
        "layer": "a model's outputs are marked already; for other tensors and for pinning"
        " precisions, use octane.build(outputs=..., layer_precisions=...)",
        **StandIn._alternatives,
    }
    name = ""

    def __init__(self, explicit_batch: bool) -> None:
        self._explicit_batch = explicit_batch
        self._model: Model | None = None
        self._caffe: tuple[FilePath, FilePath] | None = None
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []

    def _fill(self, model: Model) -> None:
        self._model = model
        self._inputs = [ITensor(port) for port in model.inputs]
        self._outputs = [ITensor(port) for port in model.outputs]

    def _finished(self) -> Model:
        """The model, with the outputs that are marked."""
        if self._model is None:
            raise Error("the network is empty; see whether parse returned False, and get_error(0)")
        names = [tensor.name for tensor in self._outputs]
        if names in ([], [port.name for port in self._model.outputs]):
            return self._model
        if self._caffe is None:
            raise UnsupportedError("choose an ONNX model's outputs with octane.build(outputs=...)")
        return Model(*self._caffe, names)

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def num_layers(self) -> int:
        return 0 if self._model is None else sum(self._model.info["operators"].values())

    def get_input(self, index: int) -> ITensor:
        return self._inputs[index]

    def get_output(self, index: int) -> ITensor:
        return self._outputs[index]

    def mark_output(self, tensor: ITensor) -> None:
        if all(output.name != tensor.name for output in self._outputs):
            self._outputs.append(tensor)

    def unmark_output(self, tensor: ITensor) -> None:
        self._outputs = [output for output in self._outputs if output.name != tensor.name]


class ParserError(str):
    def desc(self) -> str:
        return str(self)


class OnnxParser(StandIn):
    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network, self._logger = network, logger
        self._errors: list[ParserError] = []

    def parse(self, model: Source, path: FilePath | None = None) -> bool:
        """The path is that of the same model, which external weights lie beside."""
        try:
            self._network._fill(Model(path or model))
        except Error as error:
            self._errors.append(ParserError(error))
            self._logger.log(ILogger.ERROR, str(error))
            return False
        return True

    def parse_from_file(self, model: FilePath) -> bool:
        return self.parse(model)

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()


class IBlobNameToTensor(StandIn):
    def __init__(self, files: tuple[FilePath, FilePath]) -> None:
        self._files = files

    def find(self, name: str) -> ITensor:
        return ITensor(Model(*self._files, [name]).outputs[0])


class CaffeParser(StandIn):
    _alternatives = {"plugin": "RPROI is built in", **StandIn._alternatives}

    def parse(
        self,
        deploy: FilePath,
        model: FilePath,
        network: INetworkDefinition,
        dtype: DataType = DataType.FLOAT,
    ) -> IBlobNameToTensor:
        """The weights are read as they are stored, whatever the type."""
        network._fill(Model(deploy, model))
        network._caffe, network._outputs = (deploy, model), []
        return IBlobNameToTensor(network._caffe)
