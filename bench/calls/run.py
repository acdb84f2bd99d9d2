"""Times one small run from Go, from C and from Python, on the GPU if there is one.

go build -o calls ./bench/calls && python3 bench/calls/run.py ./calls
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import octane

REPOSITORY = Path(__file__).resolve().parents[2]
ROUNDS, CALLS, TURNS = 50, 200, 3


def main() -> None:
    library = os.environ.get("OCTANE_LIBRARY") or Path(octane.__file__).with_name("liboctane.so")
    inputs = {"image": np.zeros((1, 1, 16, 16), np.float32)}
    engine = octane.build(
        REPOSITORY / "examples/digits/model.onnx", shapes={"image": (1, 1, 16, 16)}
    )
    times: dict[str, list[float]] = {"Go": [], "C": [], "Python": []}
    with tempfile.TemporaryDirectory() as folder:
        engine.save(path := Path(folder, "digits.engine"))
        source, program = Path(__file__).parent / "c/calls.c", Path(folder, "calls")
        subprocess.check_call(
            ["cc", "-O2", "-I", REPOSITORY / "capi", source, library, "-o", program]
        )
        for _ in range(TURNS):
            times["Go"].append(float(subprocess.check_output([sys.argv[1], path])))
            times["C"].append(float(subprocess.check_output([program, path])))
            rounds = timeit.repeat(lambda: engine.run(inputs), repeat=ROUNDS, number=CALLS)
            times["Python"].append(min(rounds) * 1e6 / CALLS)
    for language, samples in times.items():
        extra = min(samples) - min(times["Go"])
        print(f"{engine.device:8}{language:8}{min(samples):7.2f} us {extra:+7.2f}")


if __name__ == "__main__":
    main()
