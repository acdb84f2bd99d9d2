"""Scripts in the style of TensorRT's samples, with and without the mistakes that crash TensorRT."""

import numpy as np
import octane
import octane.pycuda.autoinit
import octane.pycuda.driver as cuda
import octane.tensorrt as trt
import pytest
from conftest import relative_error
from octane.pycuda.tools import DeviceMemoryPool

LOGGER = trt.Logger(trt.Logger.WARNING)
EXPLICIT_BATCH = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)


class Calibrator(trt.IInt8EntropyCalibrator2):
    def __init__(self, batches, cast=None, cache=None):
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.batches, self.cast, self.cache, self.memory = list(batches), cast, cache, {}

    def get_batch_size(self):
        return 8

    def get_batch(self, names, **kwargs):
        if not self.batches:
            return None
        batch = self.batches.pop()
        for name in names:
            array = batch[name].astype(self.cast or batch[name].dtype)
            self.memory[name] = cuda.mem_alloc(array.nbytes)
            cuda.memcpy_htod(self.memory[name], np.ascontiguousarray(array))
        return [int(self.memory[name]) for name in names]

    def read_calibration_cache(self):
        return self.cache

    def write_calibration_cache(self, cache):
        self.cache = bytes(cache)


def implicit_batch_engine(path, calibrator=None):
    with trt.Builder(LOGGER) as builder, builder.create_network() as network:
        builder.max_batch_size, builder.max_workspace_size = 8, 1 << 30
        builder.int8_mode, builder.int8_calibrator = calibrator is not None, calibrator
        with trt.OnnxParser(network, LOGGER) as parser:
            assert parser.parse(path.read_bytes())
        with trt.Runtime(LOGGER) as runtime:
            return runtime.deserialize_cuda_engine(builder.build_cuda_engine(network).serialize())


def infer(engine, images, room_for, allocate=cuda.mem_alloc):
    """Runs the images in buffers that have room for some number of them."""
    stream, pairs = cuda.Stream(), {True: [], False: []}
    for binding in engine:
        count = trt.volume(engine.get_binding_shape(binding)) * room_for
        host = cuda.pagelocked_empty(count, trt.nptype(engine.get_binding_dtype(binding)))
        pairs[engine.binding_is_input(binding)].append((host, allocate(host.nbytes)))
    (host_in, device_in), (host_out, device_out) = *pairs[True], *pairs[False]
    host_in[: images.size] = images.ravel()[: host_in.size]
    with engine.create_execution_context() as context:
        cuda.memcpy_htod_async(device_in, host_in, stream)
        bindings = [int(device_in), int(device_out)]
        context.execute_async(
            batch_size=len(images), bindings=bindings, stream_handle=stream.handle
        )
        cuda.memcpy_dtoh_async(host_out, device_out, stream)
        stream.synchronize()
    return host_out.reshape(room_for, -1)[: len(images)]


def test_int8_buffers_sized_by_the_call_and_not_the_engine(digits):
    engine = implicit_batch_engine(digits.path, Calibrator(digits.batches))
    images = digits.batches[0]["image"][:3]
    assert engine.max_batch_size == 8 and engine.get_binding_shape(0) == [1, 16, 16]
    for room_for in (len(images), engine.max_batch_size):
        scores = infer(engine, images, room_for)
        assert 0 < relative_error(scores, digits.reference({"image": images})["scores"]) < 0.05


def test_pooled_buffers_without_the_batch_factor(digits):
    engine, pool = implicit_batch_engine(digits.path), DeviceMemoryPool()
    images = digits.batches[0]["image"][:4]
    with pytest.raises(octane.Error, match='input "image" has 1024 bytes.*4096.*batch included'):
        infer(engine, images, 1, pool.allocate)
    with pytest.raises(octane.Error, match='"image" has shape 9x1x16x16.*to 8x1x16x16'):
        infer(engine, np.zeros((9, 1, 16, 16)), 9, pool.allocate)
    scores = infer(engine, images, 4, pool.allocate)
    assert relative_error(scores, digits.reference({"image": images})["scores"]) < 1e-5
    pool.free_held()


def pillars_plan(pillars, calibrator):
    builder = trt.Builder(LOGGER)
    network, config = builder.create_network(EXPLICIT_BATCH), builder.create_builder_config()
    assert trt.OnnxParser(network, LOGGER).parse_from_file(str(pillars.path))
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        profile.set_shape(tensor.name, *((count, *tensor.shape[1:]) for count in (2, 20, 64)))
    config.add_optimization_profile(profile)
    config.set_calibration_profile(profile)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = calibrator
    return builder.build_serialized_network(network, config)


def run_by_name(engine, batch):
    context, stream = engine.create_execution_context(), cuda.Stream()
    memory = {name: cuda.to_device(array) for name, array in batch.items()}
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
            context.set_input_shape(name, batch[name].shape)
        else:
            dtype = trt.nptype(engine.get_tensor_dtype(name))
            result = np.empty(context.get_tensor_shape(name), dtype)
            memory[name] = cuda.mem_alloc(result.nbytes)
        context.set_tensor_address(name, int(memory[name]))
    start = cuda.Event().record(stream)
    context.execute_async_v3(stream_handle=stream.handle)
    end = cuda.Event().record(stream)
    stream.synchronize()
    assert end.query() and end.time_since(start) >= 0
    cuda.memcpy_dtoh(result, memory[name])
    return result


def test_calibrator_that_casts_coordinates_to_float(pillars):
    with pytest.raises(octane.Error, match="input 'coors' is int32 in the model, but.*float32"):
        pillars_plan(pillars, Calibrator(pillars.batches, cast=np.float32))
    calibrator, batch = Calibrator(pillars.batches), pillars.batches[0]
    calibrated = pillars_plan(pillars, calibrator)
    assert calibrator.cache.startswith(b"TRT-")
    for plan in (calibrated, pillars_plan(pillars, Calibrator([], cache=calibrator.cache))):
        engine = trt.Runtime(LOGGER).deserialize_cuda_engine(plan)
        assert engine.get_tensor_profile_shape("coors", 0) == [(2, 2), (20, 2), (64, 2)]
        assert relative_error(run_by_name(engine, batch), pillars.reference(batch)["scores"]) < 0.05
    with pytest.raises(octane.Error, match="index 1065353216"):
        run_by_name(engine, batch | {"coors": np.ones((20, 2), np.float32).view(np.int32)})


def test_mistakes_with_addresses(engine):
    engine = trt.Runtime(LOGGER).deserialize_cuda_engine(engine.serialize())
    context, scores = engine.create_execution_context(), cuda.mem_alloc(40)
    with pytest.raises(octane.Error, match="open dimension"):
        cuda.pagelocked_empty(trt.volume(engine.get_binding_shape(0)), np.float32)
    images = cuda.to_device(np.zeros(256, np.float32))
    with pytest.raises(octane.Error, match='"image" has the open shape'):
        context.execute_v2([images, scores])
    context.set_binding_shape(0, (1, 1, 16, 16))
    with pytest.raises(octane.Error, match="input 'image'.*(in no allocation|it was freed)"):
        context.execute_v2([int(cuda.mem_alloc(4 << 20)), scores])
    with pytest.raises(octane.Error, match="1 addresses are given"):
        context.execute_v2([images])
    with pytest.raises(octane.Error, match="the destination.*1024 bytes"):
        cuda.memcpy_htod(scores, np.zeros(256, np.float32))
    assert context.execute_v2([images, scores])
    with pytest.raises(octane.Error, match="output 'scores' is float32, but the array is float16"):
        cuda.memcpy_dtoh(np.empty(10, np.float16), scores)
    scores.free()
    with pytest.raises(octane.ClosedError, match="output 'scores'"):
        context.execute_v2([images, scores])


def test_caffe_parser_marks_outputs(caffe):
    builder = trt.Builder(LOGGER)
    network, builder.max_batch_size = builder.create_network(), 4
    blobs = trt.CaffeParser().parse(caffe.deploy, caffe.weights, network, trt.float32)
    network.mark_output(blobs.find("hidden"))
    engine = builder.build_engine(network, builder.create_builder_config())
    assert list(engine) == ["data", "hidden"]
    assert relative_error(infer(engine, caffe.samples[:4], 4), caffe.hidden[:4]) < 1e-5


def test_parser_reports_its_errors():
    parser = trt.OnnxParser(trt.Builder(LOGGER).create_network(EXPLICIT_BATCH), LOGGER)
    assert not parser.parse(b"\xff\xff")
    assert parser.num_errors == 1 and "ONNX" in parser.get_error(0).desc()


def test_what_is_missing_names_the_alternative():
    builder = trt.Builder(LOGGER)
    for use, alternative in [
        (lambda: trt.UffParser, "tf2onnx"),
        (lambda: builder.create_network().add_convolution_nd, "OnnxParser"),
        (lambda: setattr(builder.create_builder_config(), "DLA_core", 0), "GPU or a CPU"),
        (lambda: trt.BuilderFlag.REFIT, "rebuild"),
        (lambda: cuda.module_from_file, "CuPy"),
    ]:
        with pytest.raises(trt.UnsupportedError, match=alternative):
            use()
    assert not hasattr(trt, "Refitter")
