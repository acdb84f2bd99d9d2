"""Calibration data as mmdeploy writes it."""

import os
from collections.abc import Iterator

from octane._arrays import Array
from octane._library import Error, MissingFileError

SUFFIXES = (".h5", ".hdf5")


def hdf5_batches(path: str | os.PathLike[str], group: str = "/") -> Iterator[dict[str, Array]]:
    """Yields the batches of an HDF5 file in order, with the types that they were stored in.

    The datasets are named INPUT/NUMBER or NUMBER/INPUT, in the group or in its only descendant
    that has such, as mmdeploy's /calib_data/end2end does.
    """
    try:
        import h5py
    except ImportError:
        raise Error("reading HDF5 files needs h5py: pip install h5py") from None
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else Error
        raise kind(f"cannot read {path} as HDF5: {error}") from None
    with file:
        if not isinstance(root := file.get(group), h5py.Group):
            raise Error(f"{path} has no group {group!r}")
        datasets: list[str] = []
        root.visititems(
            lambda _, item: datasets.append(item.name) if isinstance(item, h5py.Dataset) else None
        )
        for names in _by_batch(datasets, os.fspath(path)):
            yield {name: file[dataset][...] for name, dataset in names.items()}


def _by_batch(datasets: list[str], path: str) -> list[dict[str, str]]:
    """Maps, for each batch, the names of the inputs to those of their datasets."""
    parts = [("/" + dataset).rsplit("/", 2) for dataset in datasets]
    if len(groups := sorted({group[1:] or "/" for group, _, _ in parts})) > 1:
        raise Error(f"{path} has data in {groups}; choose with octane.hdf5_batches(path, group)")
    # Inputs can have numbers for names too, but only the batches always start at zero.
    for position in (2, 1):
        numbers = {part[position] for part in parts}
        if "0" in numbers and all(number.isdecimal() for number in numbers):
            batches: dict[int, dict[str, str]] = {}
            for dataset, part in zip(datasets, parts, strict=True):
                batches.setdefault(int(part[position]), {})[part[3 - position]] = dataset
            return [batches[number] for number in sorted(batches)]
    raise Error(f"{path} has no datasets named INPUT/0, INPUT/1, ... or 0/INPUT, 1/INPUT, ...")
