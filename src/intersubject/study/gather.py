"""Turn whatever a caller passes as `subjects` into a `Study`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.io.bids import entities
from intersubject.io.electrodes import from_mne, is_mne
from intersubject.io.frames import from_frame
from intersubject.io.ledger import checksum
from intersubject.io.options import ReadOptions
from intersubject.io.orientation import (
    column_a_subject,
    parse_orientation,
    refuse_transposed,
    split_axes,
)
from intersubject.io.read import read_recordings
from intersubject.io.recording import Recording, as_floats
from intersubject.study.assemble import Assembly, assemble, checked_tr
from intersubject.study.naming import name_regions
from intersubject.study.plan import plan_study
from intersubject.study.runs import pair_runs
from intersubject.study.study import Study
from intersubject.wording import first_few

Axes = tuple[str, ...] | None


def as_study(
    subjects: Any,
    *,
    match_regions: bool = True,
    match_rows: str | None = None,
    orientation: str | None = None,
    allow_similar: bool = False,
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
    row. Frozen rows are censored, and clocks and triggers are left out. `Study.dropped` records
    each of these. The caller's arrays are never changed, and clean ones are not copied.

    Args:
        subjects: A `Study`, or a sequence or a mapping by name with one item a subject: a time ×
            region array or DataFrame, a list of such runs, an epoch × time × region array, an MNE
            Raw or Epochs, or a path. Paths alone are read as by `read_study`.
        match_regions: Whether all subjects get the same columns, matched by name. If false, each
            keeps its own.
        match_rows: Where time columns, indexes or epochs' onsets differ between subjects, "time"
            pairs rows by them and "order" ignores them. By default they are used where they
            leave no doubt, and refused where they do.
        orientation: The arrays' axes, if not time × region: "region-by-time",
            "epoch-by-channel-by-time" or, for one array that holds everyone, "time-by-subject",
            "time-by-region-by-subject" and the like.
        allow_similar: Accept subjects so alike that they seem to be one person's recording.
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

    Examples:
        >>> import numpy as np, intersubject as isa
        >>> data = np.random.default_rng(0).normal(size=(3, 100, 4))
        >>> data[1, 90:] = 0
        >>> study = isa.as_study(list(data), names=["ann", "bo", "cy"], tr=2)
        >>> study.dropped[0].name, study.dropped[0].reason[:22]
        ('bo', '10 of 100 are censored')
    """
    how = Assembly(match_regions, match_rows, mask, trim, confounds, tr, allow_similar)
    axes = None if orientation is None else parse_orientation(orientation)
    subjects = list(subjects) if isinstance(subjects, Iterator) else subjects
    if isinstance(subjects, Study):
        study = _revised(subjects, how)
    elif isinstance(subjects, str | PathLike) or (names is None and _are_paths(subjects)):
        study = plan_study(subjects, orientation=orientation, **vars(how)).read()
    else:
        runs, files = _recordings(subjects, axes, names)
        paired, unpaired = pair_runs(runs, match_rows, may_drop_subjects=False)
        study = assemble(paired, how)
        inputs = (*map(checksum, files), *study.inputs)
        study = replace(study, dropped=(*unpaired, *study.dropped), inputs=inputs)
    if len(study.subjects) < min_subjects:
        raise InputError(
            f"at least {min_subjects} subjects are needed, but there is only "
            f"{first_few(study.subjects)}"
        )
    if names is not None:
        renamed, table = _names(names, len(study.subjects)), study.participants
        table = None if table is None else table.set_axis(list(renamed))
        study = replace(study, subjects=renamed, participants=table)
    return study if region_info is None else name_regions(study, region_info)


def _are_paths(subjects: Any) -> bool:
    if not isinstance(subjects, Collection) or isinstance(subjects, Mapping | pd.DataFrame):
        return False
    return (
        not is_mne(subjects)
        and bool(len(subjects))
        and all(isinstance(item, str | PathLike) for item in subjects)
    )


def _recordings(
    subjects: Any, axes: Axes, names: Sequence[str] | None
) -> tuple[dict[str, list[Recording]], list[Path]]:
    """Each subject's runs, and the files among them."""
    files: list[Path] = []
    if axes and "subject" in axes:
        if isinstance(subjects, pd.DataFrame):
            tables = from_frame(subjects if axes[0] == "time" else subjects.T, "the table")
            stack = [one for table in tables for one in column_a_subject(table)]
        else:
            stack = split_axes(as_floats(subjects, "the array"), axes, "the array")
        runs: dict[str, list[Recording]] = {}
        for run in stack:
            runs.setdefault(str(run.subject), []).append(run)
        return dict(
            zip(
                _names(list(runs) if names is None else names, len(runs)),
                runs.values(),
                strict=True,
            )
        ), files
    items, keys = _items(subjects)
    named = zip(_names(keys if names is None else names, len(items)), items, strict=True)
    runs = {name: _runs(item, name, axes, files) for name, item in named}
    first = next(iter(runs.values()))
    if axes is None and not files and first[0].regions is None:
        # A few epochs together show more than one does.
        alike = [run.values for run in first[:8] if run.values.shape == first[0].values.shape]
        refuse_transposed(alike, first[0].source)
    return runs, files


def _items(subjects: Any) -> tuple[list[Any], list[Any] | None]:
    # BrainIAK puts time first, and no study has fewer time points than subjects and regions.
    if getattr(subjects, "ndim", None) == 3 and len(subjects) >= min(subjects.shape[1:]):
        raise InputError(
            f"an array of shape {subjects.shape} does not say which axis is the subject; pass "
            "list(data) for subject × time × region, or list(np.moveaxis(data, 2, 0)) for "
            "BrainIAK's time × voxel × subject, or name the axes with as_study's orientation="
        )
    if (
        getattr(subjects, "ndim", None) == 2
        or is_mne(subjects)
        or not isinstance(subjects, Iterable)
    ):
        raise InputError(
            "expected a list with one time × region recording for each subject; for one signal "
            "with a column a subject, use as_study(table, orientation='time-by-subject')"
        )
    keys = list(subjects) if isinstance(subjects, Mapping) else None
    items = list(subjects.values() if isinstance(subjects, Mapping) else subjects)
    if not items:
        raise InputError("there are no subjects")
    if all(isinstance(item, tuple) and len(item) == 2 and _is_list_of_runs(item) for item in items):
        raise InputError(
            "each item is a tuple of two recordings, which is how dyads are given, but subjects "
            "are expected here; use the functions for dyads, or put a subject's runs in a list"
        )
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


def _runs(item: Any, source: str, axes: Axes, files: list[Path]) -> list[Recording]:
    if isinstance(item, str | PathLike):
        runs = read_recordings(Path(item), ReadOptions(axes))
        runs = [replace(run, entities=entities(Path(item))) for run in runs]
        files += [Path(item), *runs[0].companions]
    elif isinstance(item, pd.DataFrame):
        runs = from_frame(item.T if axes == ("region", "time") else item, source)
    elif is_mne(item):
        runs = from_mne(item, source)
    elif axes and getattr(item, "ndim", None) == len(axes) == 3:
        runs = split_axes(as_floats(item, source), axes, source)
    elif _is_list_of_runs(item):
        whole = getattr(item[0], "ndim", None) == 3
        within = axes and tuple(axis for axis in axes if whole or axis != "run")
        runs = [
            replace(run, run=f"{index}: {run.run}") if run.run else run
            for index, part in enumerate(item, 1)
            for run in _runs(part, f"{source}, run {index}", within, files)
        ]
    else:
        values = as_floats(item, source)
        values = values[:, np.newaxis] if values.ndim == 1 else values
        runs = split_axes(values, axes, source) if axes else [Recording(values, source)]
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


def _revised(study: Study, how: Assembly) -> Study:
    """Apply options to a study that is already valid."""
    unmatched = how.match_regions and any(r != study.regions[0] for r in study.regions)
    if not (unmatched or how.trim or how.mask is not None or how.confounds is not None):
        return study if how.tr is None else replace(study, tr=checked_tr(how.tr))
    joins = np.cumsum(study.run_lengths)[:-1]
    runs = {
        name: [
            Recording(values, name, regions, run=run, tr=study.tr, entities=study.entities)
            for run, values in zip(study.run_names, np.split(data, joins), strict=True)
        ]
        for name, regions, data in zip(study.subjects, study.regions, study.data, strict=True)
    }
    new = assemble(runs, replace(how, inspect=False))
    reported = {item.name for item in study.dropped if item.what == "region"}
    recounted = {item.name for item in new.dropped if item.what == "rows"} & set(study.subjects)
    return replace(
        study,
        data=new.data,
        regions=new.regions,
        run_lengths=new.run_lengths,
        tr=new.tr,
        run_starts=tuple(start + how.trim for start in study.run_starts) or new.run_starts,
        dropped=(
            *(item for item in study.dropped if item.what != "rows" or item.name not in recounted),
            *(item for item in new.dropped if item.what != "region" or item.name not in reported),
        ),
        inputs=(*study.inputs, *new.inputs),
    )
