"""NVIDIA's own client against a real process. OCTANE names the binary; without it, one is built."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

ROOT = Path(__file__).parent.parent
DIGITS = ROOT / "examples/digits"
IMAGES = np.load(DIGITS / "test.npz")["image"]


def token():
    return {"authorization": "Bearer sesame"}  # a new one each time, as the client adds to it


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    binary = os.environ.get("OCTANE", folder / "octane")
    if "OCTANE" not in os.environ:
        subprocess.run(["go", "build", "-o", binary, "./cmd/octane"], cwd=ROOT, check=True)
    engine, direct = folder / "models/digits/1/model.engine", folder / "direct.npz"
    engine.parent.mkdir(parents=True)
    (folder / "models/float/1").mkdir(parents=True)
    shutil.copy(DIGITS / "model.onnx", folder / "models/float/1")
    build = ["build", DIGITS / "model.onnx", "-o", engine, "--calib", DIGITS / "calib.npz"]
    for args in (build, ["run", engine, DIGITS / "test.npz", "-o", direct]):
        subprocess.run([binary, *args], check=True)
    return SimpleNamespace(binary=binary, models=folder / "models", want=np.load(direct)["scores"])


@pytest.fixture
def server(built, request):
    line = [built.binary, "serve", built.models, "--http=127.0.0.1:0", "--grpc=127.0.0.1:0"]
    line += getattr(request, "param", [])
    environment = os.environ | {"OCTANE_TOKEN": "sesame"}
    with subprocess.Popen(line, stderr=subprocess.PIPE, env=environment) as process:
        addresses = []
        while (entry := json.loads(process.stderr.readline()))["msg"] != "ready":
            addresses += [entry["address"]] if entry["msg"] == "listening" else []
        yield SimpleNamespace(process=process, http=addresses[0], grpc=addresses[1])
        process.kill()


def connect(server, protocol):
    module = getattr(tritonclient, protocol)
    return module, module.InferenceServerClient(getattr(server, protocol))


def tensors(module, images, **options):
    x = module.InferInput("image", list(images.shape), "FP32")
    x.set_data_from_numpy(images, **options)
    return [x]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_health_and_metadata(server, protocol):
    _, client = connect(server, protocol)
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("digits", "1", headers=token())
    assert not client.is_model_ready("absent", headers=token())
    options = {"as_json": True} if protocol == "grpc" else {}
    assert client.get_server_metadata(headers=token(), **options)["name"] == "octane"
    (image,) = client.get_model_metadata("digits", headers=token(), **options)["inputs"]
    assert (image["name"], image["datatype"]) == ("image", "FP32")
    assert list(map(int, image["shape"])) == [-1, 1, 16, 16]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_results_equal_direct_calls(built, server, protocol):
    def classify(first):
        module, client = connect(server, protocol)
        rows = IMAGES[first : first + 1 + first % 3]
        got = client.infer("digits", tensors(module, rows), headers=token()).as_numpy("scores")
        np.testing.assert_array_equal(got, built.want[first : first + len(rows)])

    with ThreadPoolExecutor(16) as clients:
        list(clients.map(classify, range(120)))


def test_json_tensors_and_an_onnx_model(server):
    module, client = connect(server, "http")
    wanted = [module.InferRequestedOutput("scores", binary_data=False)]
    x = tensors(module, IMAGES[:5], binary_data=False)
    result = client.infer("float", x, outputs=wanted, request_id="7", headers=token())
    want = np.load(DIGITS / "onnxruntime.npz")["scores"][:5]
    np.testing.assert_allclose(result.as_numpy("scores"), want, atol=1e-4)
    assert result.get_response()["id"] == "7"


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_errors_reach_the_client(server, protocol):
    module, client = connect(server, protocol)
    with pytest.raises(InferenceServerException, match='"image" has shape 1x1x16x8'):
        client.infer("digits", tensors(module, IMAGES[:1, :, :, :8]), headers=token())
    with pytest.raises(InferenceServerException, match="token"):
        client.infer("digits", tensors(module, IMAGES[:1]))


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize("server", [["--max-delay=2s", "--max-batch=64"]], indirect=True)
def test_sigterm_loses_no_accepted_request(built, server, protocol):
    def classify(i):
        module, client = connect(server, protocol)
        result = client.infer("digits", tensors(module, IMAGES[i : i + 1]), headers=token())
        return result.as_numpy("scores")[0]

    def held():
        request = urllib.request.Request(f"http://{server.http}/metrics", headers=token())
        with urllib.request.urlopen(request) as metrics:
            return float(re.search(rb"^octane_held_bytes (.*)", metrics.read(), re.M)[1])

    with ThreadPoolExecutor(1) as clients:
        answer = clients.submit(classify, 3)
        while not answer.done() and held() < IMAGES[0].nbytes:
            pass
        server.process.send_signal(signal.SIGTERM)
        np.testing.assert_array_equal(answer.result(), built.want[3])
    assert server.process.wait(30) == 0
