"""Validate subjects' runs and join them into a `Study`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Flags, Floats
from intersubject.errors import InputError
from intersubject.io.recording import Recording
from intersubject.memory import require_memory
from intersubject.study.clean import CleanRun, clean_run
from intersubject.study.covariates import confounds_by_run, masks_by_run
from intersubject.study.duplicates import refuse_duplicates
from intersubject.study.pairing import Runs, pair_rows
from intersubject.study.regions import Names, all_regions, in_order, natural_key, one_spelling
from intersubject.study.study import Dropped, Study
from intersubject.wording import first_few

MIN_ROWS = 10


def assemble(
    subjects: Runs,
    *,
    match_regions: bool = True,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
) -> Study:
    """Build a study from each subject's runs, which are already in the same order."""
    tr = _repetition_time([run for runs in subjects.values() for run in runs], tr)
    subjects, unmatched = pair_rows(_respelled(subjects) if match_regions else subjects)
    names = tuple(subjects)
    everyone = [run for runs in subjects.values() for run in runs]
    lengths = tuple(len(run.values) for run in subjects[names[0]])
    run_names = tuple(run.run or str(i + 1) for i, run in enumerate(subjects[names[0]]))
    if not isinstance(trim, Integral) or not 0 <= int(trim) < min(lengths):
        raise InputError(
            f"trim must be a whole number of rows below the shortest run's {min(lengths)}, "
            f"not {trim!r}"
        )
    if match_regions:
        regions = (all_regions(everyone),) * len(names)
    else:
        regions = tuple(all_regions(runs) for runs in subjects.values())
    masks = masks_by_run(mask, names, lengths)
    nuisance = confounds_by_run(confounds, names, lengths)
    if len(lengths) > 1 or mask is not None or confounds is not None:
        require_memory(sum(run.values.nbytes for run in everyone), "Aligning the recordings")

    data, cleaned = [], {}
    for index, (name, runs) in enumerate(subjects.items()):
        parts = [
            _clean(run, regions[index], kept, design, int(trim))
            for run, kept, design in zip(runs, masks[index], nuisance[index], strict=True)
        ]
        _require_rows(parts, runs)
        data.append(_join(parts))
        cleaned[name] = [(part.kept, part.unusable, part.gappy_rows) for part in parts]
    refuse_duplicates(everyone)

    dropped = [
        *unmatched,
        *_ignored_columns(everyone),
        *_unusable_regions(cleaned, regions, run_names),
        *_censored_rows(cleaned, trim),
    ]
    return Study(
        data=tuple(data),
        subjects=names,
        regions=regions,
        run_lengths=tuple(length - trim for length in lengths),
        run_names=run_names,
        tr=tr,
        run_starts=(int(trim),) * len(lengths) if trim else (),
        region_info=_region_info(everyone),
        geometry=next((run.geometry for run in everyone if run.geometry), None),
        dropped=tuple(dropped),
    )


def _join(parts: list[CleanRun]) -> Floats:
    return parts[0].values if len(parts) == 1 else np.concatenate([part.values for part in parts])


def _respelled(subjects: Runs) -> Runs:
    spelling = one_spelling([run for runs in subjects.values() for run in runs])
    if not spelling:
        return subjects
    return {
        name: [replace(run, regions=spelling.get(run.regions or ())) for run in runs]
        for name, runs in subjects.items()
    }


def _clean(
    run: Recording, regions: Names, kept: Flags, confounds: Floats | None, trim: int
) -> CleanRun:
    values = in_order(run, regions)
    # One joint regression: a second would bring back part of what the first took out.
    tables = [table[trim:] for table in (run.confounds, confounds) if table is not None]
    design = np.hstack(tables) if tables else None
    return clean_run(values[trim:] if trim else values, kept[trim:], design, regions, run.source)


def _require_rows(parts: list[CleanRun], runs: Sequence[Recording]) -> None:
    usable = sum(int(part.kept.sum()) for part in parts)
    if usable >= MIN_ROWS:
        return
    sources = first_few((run.source for run in runs), 2)
    if not usable and sum(len(part.kept) for part in parts) >= MIN_ROWS:
        raise InputError(f"{sources}: every region is constant, missing or censored; leave it out")
    raise InputError(
        f"{sources}: too few rows; {usable} time points are usable and at least {MIN_ROWS} are "
        "needed"
    )


def checked_tr(tr: float) -> float:
    """A repetition time that a user gave."""
    if not isinstance(tr, Real) or not 0 < float(tr) < np.inf:
        raise InputError(f"tr must be a positive number of seconds, not {tr!r}")
    return float(tr)


def _repetition_time(runs: Sequence[Recording], given: float | None) -> float | None:
    if given is not None:
        return checked_tr(given)
    known = sorted((run.tr, run.source) for run in runs if run.tr)
    if known and known[-1][0] > 1.001 * known[0][0]:
        raise InputError(
            f"{known[0][1]} has a row every {known[0][0]:g} s but {known[-1][1]} every "
            f"{known[-1][0]:g} s; resample them to one rate, or give the true one with --tr"
        )
    return known[0][0] if known else None


def _region_info(runs: Sequence[Recording]) -> pd.DataFrame | None:
    tables = {id(run.region_info): run.region_info for run in runs if run.region_info is not None}
    if not tables:
        return None
    table = pd.concat(tables.values())
    return table[~table.index.duplicated()]


def _ignored_columns(runs: Sequence[Recording]) -> list[Dropped]:
    return [Dropped("column", *pair) for pair in sorted({p for run in runs for p in run.ignored})]


_Cleaned = Mapping[str, list[tuple[np.ndarray, dict[int, str], int]]]


def _unusable_regions(
    cleaned: _Cleaned, regions: tuple[Names, ...], run_names: Names
) -> list[Dropped]:
    """One entry a region, which says in whom it is unusable and why."""
    where: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (subject, parts), names in zip(cleaned.items(), regions, strict=True):
        runs = defaultdict(list)
        for run, (_, unusable, _) in zip(run_names, parts, strict=True):
            for column, reason in unusable.items():
                runs[names[column], reason].append(run)
        for (region, reason), affected in runs.items():
            partly = "" if len(affected) == len(parts) else f" (in {first_few(affected, 4)})"
            where[region][reason].append(subject + partly)
    return [
        Dropped(
            "region",
            region,
            "; ".join(
                f"{reason} in {first_few(sorted(who))}"
                for reason, who in sorted(where[region].items())
            ),
        )
        for region in sorted(where, key=natural_key)
    ]


def _censored_rows(cleaned: _Cleaned, trim: int) -> list[Dropped]:
    dropped = []
    if trim:
        dropped.append(Dropped("rows", "all subjects", f"the first {trim} of each run are trimmed"))
    for subject, parts in sorted(cleaned.items()):
        total = sum(len(kept) for kept, _, _ in parts)
        censored = total - sum(int(kept.sum()) for kept, _, _ in parts)
        gappy = sum(count for _, _, count in parts)
        if censored:
            why = f", {gappy} of them because some cells are missing" if gappy else ""
            dropped.append(Dropped("rows", subject, f"{censored} of {total} are censored{why}"))
    return dropped
