"""Runs an engine over a data set with Ray Data, on one machine or on a cluster.

usage: batch_inference.py ENGINE INPUT OUTPUT [--workers N] [--gpus N]

INPUT is Parquet with a tensor column for each of the engine's inputs. OUTPUT gets its other
columns, and one for each output. RAY_ADDRESS names the cluster; without it, Ray starts here.
"""

import argparse
from pathlib import Path
from typing import Any

import octane
import ray


class Infer:
    """Each worker loads the engine once. One file suits them all, whatever their hardware."""

    def __init__(self, engine: "ray.ObjectRef[bytes]") -> None:
        self.engine = octane.load(ray.get(engine))

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        inputs = {port.name: batch.pop(port.name) for port in self.engine.inputs}
        return {**batch, **self.engine.run(inputs)}


def infer(data: ray.data.Dataset, engine: Path, workers: int, gpus: float = 0) -> ray.data.Dataset:
    return data.map_batches(
        Infer,
        fn_constructor_args=(ray.put(engine.read_bytes()),),  # workers need not share a disk
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=64,
        num_gpus=gpus,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run an engine over Parquet files with Ray.")
    parser.add_argument("engine", type=Path)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpus", type=float, default=0, help="for each worker")
    args = parser.parse_args()
    data = ray.data.read_parquet(args.input, override_num_blocks=4 * args.workers)
    infer(data, args.engine, args.workers, args.gpus).write_parquet(args.output)
