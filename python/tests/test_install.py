"""The ways to install, each into a clean environment. They compile everything, and so are slow."""

import os
import subprocess
import sys

import pytest
from conftest import DIGITS, REPOSITORY

pytestmark = pytest.mark.skipif(
    not os.environ.get("OCTANE_TEST_INSTALL"), reason="OCTANE_TEST_INSTALL is not set"
)

MAIN_JOB = """
import sys, numpy, octane, octane.tensorrt
folder = sys.argv[1]
images = numpy.load(folder + "/calib.npz")["image"]
octane.build(folder + "/model.onnx", precision="int8", calib=images).save("digits.engine")
outputs = octane.load("digits.engine").run(dict(numpy.load(folder + "/test.npz")))
print((outputs["scores"].argmax(1) == numpy.loadtxt(folder + "/labels.txt")).mean())
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_does_the_main_job(source, tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in ("OCTANE_LIBRARY", "PYTHONPATH")}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    run(sys.executable, "-m", "venv", "venv")
    python, octane = tmp_path / "venv/bin/python", tmp_path / "venv/bin/octane"
    requirement = f"git+{REPOSITORY.as_uri()}#subdirectory=python"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", REPOSITORY / "python")
        (requirement,) = tmp_path.glob("*.whl")
    run(python, "-m", "pip", "install", requirement)
    assert float(run(python, "-c", MAIN_JOB, DIGITS)) > 0.95
    assert "int8" in run(octane, "inspect", "digits.engine")
