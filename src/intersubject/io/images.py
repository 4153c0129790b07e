"""Time series in NIfTI images and parcellated CIFTI files."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.io.bids import companion, entities
from intersubject.io.options import ReadOptions
from intersubject.io.parcels import Parcels
from intersubject.io.recording import Recording, as_floats
from intersubject.wording import one_line

_STRATEGIES = ("simple", "scrubbing", "compcor", "ica_aroma")
_OWN_SPACES = ("T1w", "T2w", "anat", "func", "boldref", "individual")
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_SKIMMED_VOLUMES = 16
_VALUES_AT_ONCE = 2**23


def read_cifti(path: Path, options: ReadOptions) -> list[Recording]:
    """Read a `.ptseries.nii` file, whose axes say what they are."""
    image: Any = nib.load(path, mmap=False)
    axes = {type(axis): (i, axis) for i in (0, 1) for axis in [image.header.get_axis(i)]}
    if axes.keys() != {nib.cifti2.SeriesAxis, nib.cifti2.ParcelsAxis}:
        raise InputError(f"{path}: the file does not hold a time series for each parcel")
    (time, series), (_, parcels) = axes[nib.cifti2.SeriesAxis], axes[nib.cifti2.ParcelsAxis]
    values = as_floats(np.moveaxis(np.asanyarray(image.dataobj), time, 0), str(path))
    tr = float(series.step) if series.unit == "SECOND" else None
    return [Recording(values, str(path), tuple(map(str, parcels.name)), tr=tr)]


def read_nifti(path: Path, options: ReadOptions) -> list[Recording]:
    """Average a 4D image within regions, a few volumes at a time."""
    image, parcels = _open(path, options)
    volumes = image.shape[3]
    if options.skim and volumes > _SKIMMED_VOLUMES:
        order = np.random.default_rng(0).integers(_SKIMMED_VOLUMES, size=volumes)
        values = _means(image, parcels, _SKIMMED_VOLUMES)[order]
    else:
        values = _means(image, parcels, volumes)
    confounds, kept = _confounds(path, options.denoise, volumes)
    values[~kept] = np.nan
    unit = _SECONDS.get(image.header.get_xyzt_units()[1], 0)
    tr = float(f"{image.header.get_zooms()[3] * unit:.6g}") or None
    return [
        Recording(
            values, str(path), parcels.names, tr=tr, confounds=confounds, region_info=parcels.info
        )
    ]


def nifti_bytes(path: Path, options: ReadOptions) -> int:
    """The size of an image's time series."""
    image, parcels = _open(path, options)
    return 4 * image.shape[3] * len(parcels.names)


def _open(path: Path, options: ReadOptions) -> tuple[Any, Parcels]:
    image: Any = nib.load(path, mmap=False, keep_file_open=True)
    if len(image.shape) != 4:
        raise InputError(f"{path}: expected a 4D image, but its shape is {image.shape}")
    if options.parcellation is None:
        raise InputError(
            f"{path}: an image needs regions; give a label image with --atlas (atlas=), or "
            "--brain-mask (brain_mask=) for single voxels"
        )
    if (space := entities(path).get("space")) in _OWN_SPACES:
        raise InputError(
            f"{path}: space-{space} differs from subject to subject, so one atlas or mask cannot "
            "fit all; use images in a standard space"
        )
    return image, options.parcellation.on_grid(image, str(path))


def _means(image: Any, parcels: Parcels, volumes: int) -> Floats:
    voxels = parcels.means.shape[1]
    step = max(1, _VALUES_AT_ONCE // voxels)
    values = np.empty((volumes, len(parcels.names)), np.float32)
    for start in range(0, volumes, step):
        block = image.dataobj[..., start : min(start + step, volumes)]
        for row, volume in enumerate(block.reshape(voxels, -1, order="F").T, start):
            values[row] = parcels.means @ volume
            if np.isnan(values[row]).any():
                # Some pipelines write NaN outside the brain: average the rest of such a region.
                known = ~np.isnan(volume)
                with np.errstate(invalid="ignore"):
                    values[row] = (
                        parcels.means @ np.where(known, volume, 0) / (parcels.means @ known)
                    )
    values[:, np.diff(parcels.means.indptr) == 0] = np.nan
    return values


def _confounds(path: Path, strategy: str | None, volumes: int) -> tuple[Floats | None, np.ndarray]:
    """fMRIPrep's confounds under a nilearn strategy, and the volumes that it keeps."""
    kept = np.ones(volumes, bool)
    table = companion(path, "desc-confounds_timeseries.tsv") or companion(
        path, "desc-confounds_regressors.tsv"
    )
    raw = table is not None or entities(path).get("desc") == "preproc"
    if strategy == "none" or (strategy is None and not raw):
        return None, kept
    name, plus, extra = (strategy or "simple").partition("+")
    if name not in _STRATEGIES or (plus and extra != "gsr"):
        raise InputError(
            f"{strategy!r} is not a way to denoise images; choose none or one of "
            f"{', '.join(_STRATEGIES)}, with +gsr to remove the global signal too"
        )
    if table is None:
        raise InputError(
            f"{path}: there is no fMRIPrep confounds file beside the image; put it there, or pass "
            "--denoise none (denoise='none')"
        )
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    try:
        confounds, rows = load_confounds_strategy(
            str(path), name, **({"global_signal": "basic"} if plus else {})
        )
    except (ValueError, KeyError, OSError) as error:
        raise InputError(f"{table}: cannot denoise by {name!r} ({one_line(error)})") from error
    if len(confounds) != volumes:
        raise InputError(f"{table} has {len(confounds)} rows but {path} has {volumes} volumes")
    if rows is not None:
        kept = np.isin(np.arange(volumes), rows)
    return confounds.to_numpy(float), kept
