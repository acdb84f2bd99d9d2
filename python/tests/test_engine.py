import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import octane
import pytest
from conftest import DIGITS, relative_error, save_model


def test_int8_engine_survives_a_file(digits, tmp_path):
    built = octane.build(digits.path, precision="int8", calib=digits.batches, labels={"v": "a=1"})
    built.save(tmp_path / "digits.engine")
    batch = digits.batches[0]
    scores = built.run(batch)["scores"]
    assert 0 < relative_error(scores, digits.reference(batch)["scores"]) < 0.05
    for source in (tmp_path / "digits.engine", bytearray(built.serialize())):
        loaded = octane.load(source)
        assert (loaded.precision, loaded.info["labels"]) == ("int8", {"v": "a=1"})
        assert loaded.inputs == (octane.Port("image", "float32", (-1, 1, 16, 16)),)
        np.testing.assert_array_equal(loaded.run(batch)["scores"], scores)


def test_every_form_of_calibration_data_gives_the_same_table(digits, tmp_path):
    arrays = [batch["image"] for batch in digits.batches]
    np.save(tmp_path / "all.npy", np.concatenate(arrays))

    def reusing_one_array():
        buffer = np.empty_like(arrays[0])
        for buffer[:] in arrays:
            yield buffer

    forms = [
        arrays,
        reusing_one_array(),
        [(array, "labels") for array in arrays],
        [{"image": array, "label": 1} for array in arrays],
        np.concatenate(arrays),
        {"image": np.concatenate(arrays)},
        tmp_path / "all.npy",
    ]
    options = {"calib_method": "minmax", "device": "cpu"}
    tables = {octane.build(digits.path, calib=f, **options).calibration_table() for f in forms}
    assert len(tables) == 1


def test_calibration_cache_is_written_and_read(digits, tmp_path):
    cache, batch = tmp_path / "digits.cache", digits.batches[0]
    written = octane.build(digits.path, calib=digits.batches, calib_cache=cache)
    read = octane.build(digits.path.read_bytes(), calib_cache=cache)
    with pytest.raises(octane.Error, match="holds INT8 ranges"):
        octane.build(digits.path, calib_cache=cache, precision="fp16")
    assert cache.read_bytes() == written.calibration_table() and read.precision == "int8"
    assert relative_error(read.run(batch)["scores"], digits.reference(batch)["scores"]) < 0.05


@pytest.mark.parametrize("pattern", ["calib_data/end2end/{name}/{number}", "{number}/{name}"])
def test_hdf5_keeps_order_and_types(pillars, tmp_path, pattern):
    with h5py.File(path := tmp_path / "calib_data.H5", "w") as file:
        for number, batch in enumerate(pillars.batches):
            for name, array in batch.items():
                key = pattern.format(name=name, number=number)
                file.create_dataset(key, data=array, compression="gzip")
    for got, want in zip(octane.hdf5_batches(path), pillars.batches, strict=True):
        for name in want:
            np.testing.assert_array_equal(got[name], want[name], strict=True)
    scores = octane.build(pillars.path, calib=path).run(batch)["scores"]
    assert relative_error(scores, pillars.reference(batch)["scores"]) < 0.05


def test_hdf5_partitions_must_be_chosen(tmp_path):
    with h5py.File(path := tmp_path / "parts.h5", "w") as file:
        file["calib_data/partition0/x/0"], file["calib_data/partition1/y/0"] = [1], [2]
    with pytest.raises(octane.Error, match="partition0.*partition1"):
        next(octane.hdf5_batches(path))
    assert list(octane.hdf5_batches(path, "calib_data/partition1")) == [{"y": 2}]


def test_arrays_in_any_layout(engine, digits):
    images = digits.batches[0]["image"]
    misaligned = np.frombuffer(b"?" + images.tobytes(), np.float32, offset=1).reshape(images.shape)
    views = [images[::2], images[..., ::-1], np.asfortranarray(images), images.astype(">f4")]
    for view in [*views, misaligned, np.broadcast_to(images[:1], images.shape), images[:1]]:
        want = digits.reference({"image": np.array(view, np.float32)})["scores"]
        assert relative_error(engine.run({"image": view})["scores"], want) < 1e-5


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "'image' is missing"),
        ({"data": np.zeros(1)}, r"no input 'data'.*\['image'\]"),
        ({"image": np.zeros((1, 1, 16, 16))}, '"image".*float64'),
        ({"image": np.zeros((1, 16, 16), np.float32)}, '"image".*1x16x16'),
        ({"image": np.zeros((1,) * 20, np.float32)}, '"image".*rank of 20'),
        ({"image": "seven.png"}, "'image' has the type"),
    ],
)
def test_wrong_inputs_are_named_and_harm_nothing(engine, digits, inputs, message):
    before = engine.run(digits.batches[0])["scores"]
    with pytest.raises(octane.Error, match=message):
        engine.run(inputs)
    np.testing.assert_array_equal(engine.run(digits.batches[0])["scores"], before)


def test_profile_limits_the_shapes(digits):
    shapes = [(size, 1, 16, 16) for size in (1, 2, 4)]
    with octane.build(digits.path, shapes={"image": shapes}) as engine:
        assert engine.inputs[0].profile == octane.Profile(*shapes)
        with pytest.raises(octane.Error, match="built for 1x1x16x16 to 4x1x16x16"):
            engine.run(digits.batches[0])
    with pytest.raises(octane.ClosedError):
        engine.run(digits.batches[0])
    assert octane.build(digits.path, max_batch=4).inputs[0].profile.max == shapes[-1]


def test_shapes_that_depend_on_the_data(tmp_path):
    text = "(int32[N] x) => (int64[1,M] y, int32 z) { y = NonZero(x) z = ReduceMax<keepdims=0>(x) }"
    engine = octane.build(save_model(tmp_path / "m.onnx", text))
    for x in np.array([[0, 3, 4], [0, 0, 0], [1, 0, 0]], np.int32):
        outputs = engine.run({"x": x})
        np.testing.assert_array_equal(outputs["y"], np.stack(x.nonzero()), strict=True)
        np.testing.assert_array_equal(outputs["z"], x.max(), strict=True)


def test_torch_tensors_on_the_host(tmp_path):
    torch = pytest.importorskip("torch")
    text = "(bfloat16[2,2] x) => (float[2,2] y) { y = Cast<to=1>(x) }"
    x = torch.tensor([[1.5, -2], [3, 0.25]], dtype=torch.bfloat16, requires_grad=True)
    outputs = octane.build(save_model(tmp_path / "m.onnx", text)).run({"x": x.T})
    assert outputs["y"].tolist() == x.T.tolist()


def test_files_that_are_not_engines():
    with pytest.raises(FileNotFoundError, match="absent.engine"):
        octane.load("absent.engine")
    with pytest.raises(octane.Error, match="model.onnx"):
        octane.load(DIGITS / "model.onnx")


def test_threads_share_an_engine(engine, digits):
    batches = [{"image": batch["image"][: i + 1]} for i, batch in enumerate(digits.batches)]
    want = [digits.reference(batch)["scores"] for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        for i, outputs in enumerate(pool.map(engine.run, batches * 20)):
            assert relative_error(outputs["scores"], want[i % len(want)]) < 1e-5


def test_exceptions_cross_the_build(digits):
    def batches():
        yield digits.batches[0]
        raise KeyError("the loader's")

    with pytest.raises(KeyError, match="the loader's"):
        octane.build(digits.path, calib=batches())


def test_ctrl_c_stops_a_build(tmp_path):
    """The signal comes from another thread, which can run only if the call released the GIL."""
    layers = " ".join(f"x{i + 1} = Conv<pads=[1,1,1,1]>(x{i}, w)" for i in range(24))
    text = f"(float[1,32,64,64] x0) => (float[1,32,64,64] x24) {{ {layers} }}"
    path = save_model(tmp_path / "slow.onnx", text, w=np.full((32, 32, 3, 3), 1 / 288, np.float32))

    def endless():
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            yield np.ones((1, 32, 64, 64), np.float32)
        pytest.fail("the build went on")

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        octane.build(path, calib=endless())
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_an_error(engine, digits):
    if (child := os.fork()) == 0:
        try:
            engine.run(digits.batches[0])
        except octane.Error as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
