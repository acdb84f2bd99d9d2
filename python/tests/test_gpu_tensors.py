import numpy as np
import octane
import pytest
from conftest import relative_error

pytestmark = pytest.mark.skipif(len(octane.devices()) == 1, reason="there is no GPU")


def test_torch_runs_are_ordered_on_the_current_stream(engine, digits):
    torch = pytest.importorskip("torch")
    batch = digits.batches[0]
    source, want = torch.tensor(batch["image"]).cuda(), digits.reference(batch)["scores"]
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            images = torch.zeros_like(source)
            torch.cuda._sleep(50_000_000)  # a run on any other stream would see the zeros
            images += source
            for view in (images, images.mT.contiguous().mT):
                scores = engine.run({"image": view})["scores"]
                assert scores.is_cuda and relative_error(scores.cpu().numpy(), want) < 1e-5
    with pytest.raises(octane.Error, match='"image".*float16'):
        engine.run({"image": source.half()})
    with pytest.raises(octane.Error, match="engine runs on cpu"):
        octane.build(digits.path, device="cpu").run({"image": source})


def test_cupy_with_a_host_input_and_a_bad_index(pillars):
    cupy = pytest.importorskip("cupy")
    engine, batch = octane.build(pillars.path), pillars.batches[0]
    with cupy.cuda.Stream(non_blocking=True):
        inputs = batch | {"voxels": cupy.asarray(batch["voxels"])}
        engine.run(inputs | {"coors": np.full_like(batch["coors"], 1 << 30)})
        with pytest.raises(octane.Error, match="index"):
            engine.synchronize()
        scores = engine.run(inputs)["scores"].get()
    assert relative_error(scores, pillars.reference(batch)["scores"]) < 1e-5


def test_calibration_from_gpu_tensors(digits):
    torch = pytest.importorskip("torch")
    tensors = [torch.tensor(batch["image"]).cuda() for batch in digits.batches]
    tables = [octane.build(digits.path, calib=data) for data in (tensors, digits.batches)]
    assert tables[0].calibration_table() == tables[1].calibration_table()
