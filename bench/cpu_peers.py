"""ONNX Runtime and OpenVINO, set up as their own guides advise for latency."""

import importlib.util
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process

Tensors = dict[str, NDArray[Any]]
Run = Callable[[], NDArray[Any]]

onnxruntime.set_default_logger_severity(3)


def onnx_runtime(model: Path, inputs: Tensors, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0]


def openvino(model: Path, inputs: Tensors, threads: int) -> Run:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(x.shape) for name, x in inputs.items()})
    # Its default would be bfloat16 wherever the processor has that.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


PEERS = {"ONNX Runtime": onnx_runtime}
if importlib.util.find_spec("openvino"):
    PEERS["OpenVINO"] = openvino


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: NDArray[Any]) -> None:
        self.batches: Iterator[Tensors] = ({"input": x[None]} for x in samples)

    def get_next(self) -> Tensors | None:
        return next(self.batches, None)


def quantize(model: Path, samples: NDArray[Any], folder: Path) -> None:
    """Writes the INT8 forms of a model, of which each peer gets the one that it runs fastest."""
    prepared, is_text = folder / "prepared.onnx", np.issubdtype(samples.dtype, np.integer)
    quant_pre_process(model, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        folder / "int8-static.onnx",
        Samples(samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["MatMul"] if is_text else None,
        extra_options={"MatMulConstBOnly": True}
        | ({"OpTypesToExcludeOutputQuantization": ["MatMul"]} if is_text else {}),
    )
    if is_text:
        quantization.quantize_dynamic(
            prepared, folder / "int8-dynamic.onnx", ["MatMul"], per_channel=True
        )
    prepared.unlink()


def median_ms(run: Run, warmup: float, duration: float) -> float:
    def times(seconds: float) -> list[float]:
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < seconds or len(marks) < 4:
            run()
            marks.append(time.perf_counter())
        return list(np.diff(marks))

    times(warmup)
    median = statistics.median(times(duration))
    time.sleep(0.1)  # until its threads have stopped spinning
    return 1000 * median
