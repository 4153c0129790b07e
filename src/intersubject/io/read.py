"""Read one file of time series, whatever its format."""

import zipfile
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.io.bids import extension
from intersubject.io.cells import is_evenly_spaced
from intersubject.io.derivatives import Sidecars
from intersubject.io.electrodes import read_fif
from intersubject.io.matrices import read_matlab, read_numpy
from intersubject.io.options import ReadOptions
from intersubject.io.orientation import TIME_BY_REGION, parse_orientation
from intersubject.io.recording import Recording, reading
from intersubject.io.tables import read_table
from intersubject.memory import require_memory

PathName = str | PathLike[str]
TEXT = (".csv", ".tsv", ".txt", ".dat", ".tab", ".1d", ".netts")
FORMATS = (*TEXT, ".npy", ".npz", ".mat", ".ptseries.nii", ".nii", ".fif")


def read_timeseries(
    path: PathName,
    *,
    orientation: str | None = None,
    header: bool | None = None,
    variable: str | None = None,
    id_column: str | None = None,
    atlas: PathName | None = None,
    brain_mask: PathName | None = None,
) -> pd.DataFrame:
    """Read one subject's file as a time × region table.

    Index and time columns are left out, IDs become the index, and time points that a pipeline
    deleted come back as rows of NaN. A file's runs follow one another, and images are not
    denoised: use `read_study` to keep runs apart, to denoise, or for a stack of subjects.

    Args:
        path: CSV, TSV, `.1D`, `.netts`, `.npy`, `.npz`, `.mat`, `.ptseries.nii`, NIfTI or `.fif`.
        orientation: "time-by-region" or "region-by-time", where the file does not show it.
        header: Whether a text file's first row names the regions, where that is ambiguous.
        variable: The variable to read from a `.mat` or `.npz` file that holds several.
        id_column: The column that identifies samples.
        atlas: For an image, the label image to average within.
        brain_mask: For an image, the voxels to use.

    Raises:
        InputError: If the file is damaged, or could be read in more than one way.
    """
    path = Path(path)
    options = read_options(orientation, header, variable, id_column, atlas, brain_mask)
    options = replace(options, denoise="none")
    require_memory(sum(bytes_needed(path, options)), f"Reading {path}")
    runs = read_recordings(path, options)
    if (subjects := len({run.subject for run in runs})) > 1:
        raise InputError(f"{path}: the file holds {subjects} subjects; read it with read_study")
    return _as_frame(runs)


def _as_frame(runs: list[Recording]) -> pd.DataFrame:
    first = runs[0]
    values = np.concatenate([run.values for run in runs])
    frame = pd.DataFrame(values, columns=first.regions, copy=False)
    if len(runs) > 1:
        return frame
    if first.ids is not None:
        frame.index = pd.Index(first.ids)
    elif first.clock is not None and not is_evenly_spaced(first.clock):
        frame.index = pd.Index(first.clock)  # Shows `as_study` where rows were deleted.
    elif first.blank_rows and first.blank_rows[0] + len(first.blank_rows) == len(frame):
        return frame.iloc[: first.blank_rows[0]]  # A spreadsheet's empty rows below the table
    return frame


def read_options(
    orientation: str | None,
    header: bool | None,
    variable: str | None,
    id_column: str | None,
    atlas: PathName | None,
    brain_mask: PathName | None,
) -> ReadOptions:
    """Check the options that users give, and load the atlas and mask."""
    parcellation = None
    if atlas is not None or brain_mask is not None:
        from intersubject.io.parcels import Parcellation

        parcellation = Parcellation(*(None if p is None else Path(p) for p in (atlas, brain_mask)))
    axes = None if orientation is None else parse_orientation(orientation)
    return ReadOptions(axes, header, variable, id_column, parcellation)


def read_recordings(path: Path, options: ReadOptions) -> list[Recording]:
    """Every run of every subject in a file."""
    with reading(path):
        sidecars = Sidecars(path)
        if sidecars.from_pipeline and extension(path) == ".tsv":
            options = replace(options, axes=options.axes or TIME_BY_REGION, header=True)
        return [sidecars.apply(recording) for recording in _reader(path)(path, options)]


def bytes_needed(path: Path, options: ReadOptions) -> tuple[int, int]:
    """Estimates of the memory that a file's time series take, and of the extra while reading it."""
    with reading(path):
        size, kind = path.stat().st_size, extension(path)
        if kind == ".nii":
            from intersubject.io.images import nifti_bytes

            return nifti_bytes(path, options), 2**28
        if kind == ".npz" and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        elif not kind.endswith(path.suffix.lower()):
            size *= 3  # Compressed digits
        return size, size * (4 if kind in TEXT else 1)


def _reader(path: Path) -> Callable[[Path, ReadOptions], list[Recording]]:
    kind = extension(path)
    if kind in (".nii", ".ptseries.nii"):
        from intersubject.io.images import read_cifti, read_nifti

        return read_nifti if kind == ".nii" else read_cifti
    if kind == ".dtseries.nii":
        raise InputError(f"{path}: parcellate it first (wb_command -cifti-parcellate)")
    readers = {".npy": read_numpy, ".npz": read_numpy, ".mat": read_matlab, ".fif": read_fif}
    if kind not in FORMATS:
        raise InputError(f"{path}: this format is not read; save it as one of {' '.join(FORMATS)}")
    return readers.get(kind, read_table)
