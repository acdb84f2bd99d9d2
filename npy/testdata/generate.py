"""Writes the files beside this script with NumPy. Every array counts up from 0, row by row."""

from pathlib import Path
from typing import Any

import numpy as np

folder = Path(__file__).parent
counting = np.arange(24).reshape(2, 3, 4)
types = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
arrays: dict[str, Any] = {name: counting.astype(name) for name in types.split()}
np.savez(folder / "types.npz", **arrays)
arrays = {
    "big-endian": counting.astype(">f4"),
    "column-major": np.asfortranarray(counting),
    "both": np.asfortranarray(counting.astype(">i2")),
    "/scalar:0": np.float32(0),
    "empty": np.zeros((0, 3)),
}
np.savez_compressed(folder / "odd.npz", **arrays)
np.save(folder / "plain.npy", counting.astype("float32"))
np.save(folder / "vector.npy", np.arange(3, dtype="uint8"))
np.save(folder / "objects.npy", np.array([{}]))
with open(folder / "version3.npy", "wb") as file:
    np.lib.format.write_array(file, counting, version=(3, 0))
