"""Runs the example on a private Ray with two workers."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import octane
import pytest

DIGITS = Path(__file__).parent.parent / "digits"


@pytest.fixture
def ray(tmp_path, monkeypatch):
    """A Ray that keeps to loopback. Without this file, it asks the clouds' metadata services."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", os.fspath(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray  # it reads the environment on import

    ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=200_000_000)
    yield ray
    ray.shutdown()


def test_two_workers_agree_with_a_direct_call(ray, tmp_path, monkeypatch):
    images = np.load(DIGITS / "test.npz")["image"]
    engine = octane.build(DIGITS / "model.onnx", precision="int8", calib=DIGITS / "calib.npz")
    paths = [os.fspath(tmp_path / name) for name in ("digits.engine", "in", "out")]
    engine.save(paths[0])
    rows = [{"id": i, "image": image} for i, image in enumerate(images)]
    ray.data.from_items(rows, override_num_blocks=6).write_parquet(paths[1])

    monkeypatch.setattr(sys, "argv", ["batch_inference.py", *paths, "--workers=2"])
    runpy.run_path(Path(__file__).with_name("batch_inference.py"), run_name="__main__")

    got = sorted(ray.data.read_parquet(paths[2]).take_all(), key=lambda row: row["id"])
    want = engine.run({"image": images})["scores"]
    np.testing.assert_array_equal([row["scores"] for row in got], want)
