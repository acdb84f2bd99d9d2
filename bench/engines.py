"""Drives a built octane binary for the benchmarks, and checks what it computes."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The error above which a result is wrong, whatever its speed. The networks have random weights,
# so these only catch faults; docs/accuracy.md measures trained ones.
LIMITS = {"fp32": 1e-3, "fp16": 0.03, "int8": 0.3}


def error(got: NDArray[Any], want: NDArray[Any]) -> float:
    """The root mean square of the difference, over the standard deviation of what was wanted."""
    if got.shape != want.shape:
        return float("inf")
    return float(np.sqrt(np.mean(np.square(got.astype(np.float32) - want))) / want.std())


class OctaneError(Exception):
    pass


@dataclass(frozen=True)
class Octane:
    binary: Path
    flags: tuple[str, ...] = ()

    def call(self, command: str, *args: object, timeout: float = 240) -> str:
        """Returns the standard output. A flag among args overrides one of self.flags."""
        line = [str(self.binary.resolve()), command, *self.flags, *map(str, args)]
        try:
            done = subprocess.run(line, capture_output=True, text=True, timeout=timeout)
        except subprocess.TimeoutExpired as late:
            raise OctaneError(f"octane {command} took over {timeout} s") from late
        if done.returncode != 0:
            raise OctaneError(done.stderr.strip()[-2000:])
        return done.stdout

    def bench(self, *args: object) -> dict[str, Any]:
        result: dict[str, Any] = json.loads(self.call("bench", *args, "--json"))
        return result
