"""Turn whatever a caller passes as `subjects` into a `Study`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.files.frames import from_frame
from intersubject.files.read import read_recordings
from intersubject.files.recording import Recording, as_floats
from intersubject.recordings.assemble import assemble
from intersubject.recordings.study import Study


def as_study(
    subjects: Any,
    *,
    match_regions: bool = True,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    min_subjects: int = 2,
) -> Study:
    """Validate subjects' recordings and align them."""
    if isinstance(subjects, Study):
        return subjects
    if isinstance(subjects, Mapping):
        names, subjects = [str(name) for name in subjects], list(subjects.values())
    if isinstance(subjects, np.ndarray | pd.DataFrame) or not isinstance(subjects, Iterable):
        raise InputError("pass a list with one time × region array a subject")
    subjects = list(subjects)
    if len(subjects) < min_subjects:
        raise InputError(f"at least {min_subjects} subjects are needed, but got {len(subjects)}")
    names = names or [f"subject {i + 1}" for i in range(len(subjects))]
    runs = {name: _runs(item, name) for name, item in zip(names, subjects, strict=True)}
    study = assemble(
        runs, match_regions=match_regions, mask=mask, trim=trim, confounds=confounds, tr=tr
    )
    return study if region_info is None else replace(study, region_info=region_info)


def _runs(item: Any, source: str) -> list[Recording]:
    if isinstance(item, str | PathLike):
        return read_recordings(Path(item))
    if isinstance(item, pd.DataFrame):
        return [from_frame(item, source)]
    if isinstance(item, list | tuple) or np.ndim(item) == 3:
        return [r for i, run in enumerate(item) for r in _runs(run, f"{source}, run {i + 1}")]
    return [Recording(as_floats(item, source), source)]
