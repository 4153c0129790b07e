"""Denoise an image's time series by the confounds that fMRIPrep wrote beside it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from intersubject.errors import InputError
from intersubject.io.bids import entities
from intersubject.io.companions import Companions
from intersubject.io.recording import Recording
from intersubject.wording import one_line

_STRATEGIES = ("simple", "scrubbing", "compcor", "ica_aroma")
_AROMA = "smoothAROMAnonaggr"


def confounds_file(path: Path) -> Path | None:
    """The table of confounds that belongs to an image, if there is one."""
    return Companions(path).of_scan(
        "desc-confounds_timeseries.tsv", "desc-confounds_regressors.tsv"
    )


def image_for(denoise: str | None) -> str:
    """The `desc` of the image that a value of `--denoise` starts from, or names."""
    name = (denoise or "simple").partition("+")[0]
    if name == "ica_aroma":
        return _AROMA
    return "preproc" if name in (*_STRATEGIES, "none") else str(denoise)


def with_confounds(recording: Recording, path: Path, strategy: str | None) -> Recording:
    """Give a recording its confounds under a nilearn strategy, and censor what that scrubs."""
    described = entities(path).get("desc")
    if strategy == "none" or (strategy or "").lower() == (described or "?").lower() != "preproc":
        return recording
    table = confounds_file(path)
    if strategy is None and table is None and described != "preproc":
        return recording
    strategy = strategy or ("ica_aroma" if described == _AROMA else "simple")
    name, plus, extra = strategy.partition("+")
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
    if name == "ica_aroma" and described != _AROMA:
        raise InputError(f"{path}: ica_aroma starts from fMRIPrep's desc-{_AROMA} images")
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    # nilearn takes only an image's name, so it gets one that leads to this very table.
    image = table.with_name(
        f"{table.name.partition('desc-confounds')[0]}desc-{image_for(name)}_bold.nii.gz"
    )
    try:
        confounds, rows = load_confounds_strategy(
            str(image), name, **({"global_signal": "basic"} if plus else {})
        )
    except (ValueError, KeyError, OSError) as error:
        raise InputError(f"{table}: cannot denoise by {name!r} ({one_line(error)})") from error
    values = recording.values
    if len(confounds) != len(values):
        raise InputError(f"{table} has {len(confounds)} rows but {path} has {len(values)} volumes")
    if rows is not None:
        values[~np.isin(np.arange(len(values)), rows)] = np.nan
    return replace(
        recording,
        confounds=confounds.to_numpy(float),
        companions=(*recording.companions, table),
        steps=(f"fMRIPrep's confounds were regressed out under nilearn's {strategy} strategy.",),
    )
