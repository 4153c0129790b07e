"""Time series in HDF5 files."""

from pathlib import Path
from typing import Any

from intersubject.io.matrices import from_variables
from intersubject.io.options import ReadOptions
from intersubject.io.recording import Recording


def read_hdf5(path: Path, options: ReadOptions) -> list[Recording]:
    """Read the dataset of time series. Names and the TR may be datasets or attributes."""
    import h5py

    with h5py.File(path, "r") as file:
        datasets = _datasets(file)
        attributes = {
            name: value for item in (file, *datasets.values()) for name, value in item.attrs.items()
        }
        labels = {
            name: value for name, value in attributes.items() if getattr(value, "ndim", 0) < 2
        }
        return from_variables(labels | datasets, str(path), options, conventional=True)


def hdf5_bytes(path: Path, options: ReadOptions) -> int:
    """The size of the datasets once they are decompressed, or of the one that is chosen."""
    import h5py

    with h5py.File(path, "r") as file:
        sizes = {name: dataset.nbytes for name, dataset in _datasets(file).items()}
    return sizes.get(options.variable or "", sum(sizes.values()))


def _datasets(file: Any) -> dict[str, Any]:
    items: dict[str, Any] = {}
    file.visititems(items.__setitem__)
    return {name: item for name, item in items.items() if hasattr(item, "dtype")}
