"""The confounds that fMRIPrep writes beside an image."""

from pathlib import Path

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.errors import InputError
from intersubject.io.bids import companion, entities, extension
from intersubject.wording import one_line

_STRATEGIES = ("simple", "scrubbing", "compcor", "ica_aroma")


def confounds_file(path: Path) -> Path | None:
    """Return the table of confounds that belongs to an image, if there is one."""
    return companion(path, "desc-confounds_timeseries.tsv") or companion(
        path, "desc-confounds_regressors.tsv"
    )


def image_confounds(path: Path, strategy: str | None, volumes: int) -> tuple[Floats | None, Flags]:
    """Return fMRIPrep's confounds under a nilearn strategy, and the volumes that it keeps."""
    kept = np.ones(volumes, bool)
    table = confounds_file(path)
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

    # nilearn finds the table from an image's name, and takes no single hemisphere's.
    start = table.name.partition("_desc-confounds")[0]
    volume = table.with_name(f"{start}_desc-preproc_bold.nii.gz")
    image = path if extension(path) == ".nii" else volume
    try:
        confounds, rows = load_confounds_strategy(
            str(image), name, **({"global_signal": "basic"} if plus else {})
        )
    except (ValueError, KeyError, OSError) as error:
        raise InputError(f"{table}: cannot denoise by {name!r} ({one_line(error)})") from error
    if len(confounds) != volumes:
        raise InputError(f"{table} has {len(confounds)} rows but {path} has {volumes} volumes")
    if rows is not None:
        kept = np.isin(np.arange(volumes), rows)
    return confounds.to_numpy(float), kept
