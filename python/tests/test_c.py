"""The C library that the package wraps, from C and C++."""

import os
import subprocess
from pathlib import Path

import numpy as np
import octane
import pytest
from conftest import REPOSITORY


@pytest.fixture(scope="module")
def library():
    return Path(os.environ.get("OCTANE_LIBRARY") or Path(octane.__file__).with_name("liboctane.so"))


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_mistakes_in_c_are_errors(library, digits, tmp_path):
    flags = ["-std=c23", "-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread"]
    sources = [REPOSITORY / "capi/testdata/mistakes.c", library]
    run("cc", *flags, "-I", REPOSITORY / "capi", *sources, "-o", tmp_path / "mistakes")
    run(tmp_path / "mistakes", digits.path)


def test_cpp_example_builds_a_caffe_int8_engine(library, caffe, tmp_path):
    run("cmake", "-S", REPOSITORY / "examples/cpp", "-B", tmp_path, f"-DOCTANE_LIBRARY={library}")
    run("cmake", "--build", tmp_path)
    samples, engine = tmp_path / "samples", tmp_path / "net.engine"
    caffe.samples.tofile(samples)
    printed = run(tmp_path / "classify", caffe.deploy, caffe.weights, samples, engine)
    assert np.mean(np.array(printed.split(), int) == caffe.scores.argmax(1)) > 0.95
    assert octane.load(engine).info["report"]["int8_share"] > 0.5
