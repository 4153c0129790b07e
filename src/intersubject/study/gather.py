"""Turn whatever a caller passes as `subjects` into a `Study`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.io.electrodes import from_mne, is_mne
from intersubject.io.frames import from_frame
from intersubject.io.ledger import checksum
from intersubject.io.options import ReadOptions
from intersubject.io.read import read_recordings
from intersubject.io.recording import Recording, as_floats
from intersubject.study.assemble import assemble, checked_tr
from intersubject.study.naming import name_regions
from intersubject.study.pairing import pair_runs
from intersubject.study.read import read_study
from intersubject.study.study import Study
from intersubject.wording import first_few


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
    """Validate subjects' recordings and align them on stimulus time and on regions.

    A row of NaN is a censored time point. A region that is constant in a run, or missing at more
    than a tenth of its time points, is left out of that run; any other missing cell censors its
    row. `Study.dropped` records each of these. The caller's arrays are never changed, and clean
    ones are not copied.

    Args:
        subjects: A `Study`, or a sequence or a mapping by name with one item a subject: a time ×
            region array or DataFrame, a list of such runs, an epoch × time × region array, an MNE
            Raw or Epochs, or a path. Paths alone are read as by `read_study`.
        match_regions: Whether all subjects get the same columns, matched by name. If false, each
            keeps its own.
        mask: True for each time point to keep, counted before trimming. One for all, a list with
            one a run, or a list or mapping with one a subject.
        trim: Rows to drop from the start of each run.
        confounds: Time × confound tables to regress out of each run, given like `mask`.
        tr: Seconds between rows.
        region_info: A table, or its path, of the regions' names, `network`, `x`, `y` and `z`.
        names: The subjects' names.
        min_subjects: The fewest subjects to accept.

    Raises:
        InputError: If the recordings cannot be analysed together.
    """
    options = {"match_regions": match_regions, "mask": mask, "trim": trim, "confounds": confounds}
    if isinstance(subjects, Study):
        study = _revised(subjects, tr, options)
    elif isinstance(subjects, str | PathLike):
        study = read_study(subjects, tr=tr, **options)
    else:
        items, keys = _items(subjects)
        if keys is None and names is None and all(isinstance(i, str | PathLike) for i in items):
            study = read_study(items, tr=tr, **options)
        else:
            study = _from_items(
                items, _names(keys if names is None else names, len(items)), tr, options
            )
    if len(study.subjects) < min_subjects:
        raise InputError(
            f"at least {min_subjects} subjects are needed, but there is only "
            f"{first_few(study.subjects)}"
        )
    if names is not None:
        study = replace(study, subjects=_names(names, len(study.subjects)))
    return study if region_info is None else name_regions(study, region_info)


def _items(subjects: Any) -> tuple[list[Any], list[Any] | None]:
    # BrainIAK puts time first, and no study has fewer time points than subjects and regions.
    if getattr(subjects, "ndim", None) == 3 and len(subjects) >= min(subjects.shape[1:]):
        raise InputError(
            f"an array of shape {subjects.shape} does not say which axis is the subject; pass "
            "list(data) for subject × time × region, or list(np.moveaxis(data, 2, 0)) for "
            "BrainIAK's time × voxel × subject"
        )
    if (
        getattr(subjects, "ndim", None) == 2
        or is_mne(subjects)
        or not isinstance(subjects, Iterable)
    ):
        raise InputError("expected a list with one time × region recording for each subject")
    keys = list(subjects) if isinstance(subjects, Mapping) else None
    items = list(subjects.values() if isinstance(subjects, Mapping) else subjects)
    if not items:
        raise InputError("there are no subjects")
    return items, keys


def _names(names: Sequence[Any] | None, count: int) -> tuple[str, ...]:
    if names is None:
        return tuple(f"subject {index + 1}" for index in range(count))
    texts = tuple(map(str, names))
    if len(texts) != count or len(set(texts)) != count:
        raise InputError(
            f"{count} subjects need {count} different names, but got {first_few(texts)}"
        )
    return texts


def _from_items(
    items: list[Any], names: Sequence[str], tr: float | None, options: dict[str, Any]
) -> Study:
    files: list[Path] = []
    runs = {name: _runs(item, name, files) for name, item in zip(names, items, strict=True)}
    paired, unpaired = pair_runs(runs, may_drop_subjects=False)
    study = assemble(paired, tr=tr, **options)
    return replace(study, dropped=(*unpaired, *study.dropped), inputs=tuple(map(checksum, files)))


def _runs(item: Any, source: str, files: list[Path]) -> list[Recording]:
    if isinstance(item, str | PathLike):
        files.append(Path(item))
        runs = read_recordings(Path(item), ReadOptions())
    elif isinstance(item, pd.DataFrame):
        runs = from_frame(item, source)
    elif is_mne(item):
        runs = from_mne(item, source)
    elif _is_list_of_runs(item):
        runs = [
            replace(run, run=f"{index}: {run.run}") if run.run else run
            for index, part in enumerate(item, 1)
            for run in _runs(part, f"{source}, run {index}", files)
        ]
    else:
        values = as_floats(item, source)
        runs = [Recording(values[:, np.newaxis] if values.ndim == 1 else values, source)]
    if len({run.subject for run in runs}) > 1:
        raise InputError(
            f"{source} holds several subjects; give each its own item, or use read_study"
        )
    return runs


def _is_list_of_runs(item: Any) -> bool:
    if not isinstance(item, list | tuple):
        return getattr(item, "ndim", None) == 3 and len(item) > 0
    if not item:
        return False
    first = item[0]
    if isinstance(first, list | tuple):
        return bool(first) and isinstance(first[0], list | tuple | np.ndarray)
    return isinstance(first, str | PathLike) or is_mne(first) or getattr(first, "ndim", 0) >= 2


def _revised(study: Study, tr: float | None, options: dict[str, Any]) -> Study:
    """Apply options to a study that is already valid."""
    unmatched = options["match_regions"] and any(r != study.regions[0] for r in study.regions)
    cleaning = options["trim"] or options["mask"] is not None or options["confounds"] is not None
    if not unmatched and not cleaning:
        return study if tr is None else replace(study, tr=checked_tr(tr))
    joins = np.cumsum(study.run_lengths)[:-1]
    runs = {
        name: [
            Recording(values, name, regions, run=run, tr=study.tr)
            for run, values in zip(study.run_names, np.split(data, joins), strict=True)
        ]
        for name, regions, data in zip(study.subjects, study.regions, study.data, strict=True)
    }
    new = assemble(runs, tr=tr, **options)
    starts = [start + options["trim"] for start in study.run_starts]
    reported = {item.name for item in study.dropped if item.what == "region"}
    recounted = {item.name for item in new.dropped if item.what == "rows"} & set(study.subjects)
    return replace(
        new,
        run_starts=tuple(starts) or new.run_starts,
        region_info=study.region_info,
        dropped=(
            *(item for item in study.dropped if item.what != "rows" or item.name not in recounted),
            *(item for item in new.dropped if item.what != "region" or item.name not in reported),
        ),
        inputs=study.inputs,
    )
