"""Validate subjects' runs and join them into a `Study`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.files.recording import Recording, some
from intersubject.recordings.clean import CleanRun, clean_run
from intersubject.recordings.covariates import confounds_by_run, masks_by_run
from intersubject.recordings.duplicates import refuse_duplicates
from intersubject.recordings.regions import Names, all_regions, in_order
from intersubject.recordings.study import Dropped, Study

MIN_ROWS = 10
Runs = Mapping[str, Sequence[Recording]]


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
    names = tuple(subjects)
    lengths = _run_lengths(subjects)
    everyone = [run for runs in subjects.values() for run in runs]
    run_names = tuple(run.run or str(i + 1) for i, run in enumerate(subjects[names[0]]))
    if not isinstance(trim, Integral) or not 0 <= trim < min(lengths):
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

    data, cleaned = [], {}
    for index, (name, runs) in enumerate(subjects.items()):
        parts = [
            clean_run(
                in_order(run, regions[index])[trim:] if trim else in_order(run, regions[index]),
                kept[trim:],
                None if design is None else design[trim:],
                regions[index],
                run.source,
            )
            for run, kept, design in zip(runs, masks[index], nuisance[index], strict=True)
        ]
        _require_rows(parts, runs)
        data.append(_join(parts))
        cleaned[name] = [(part.kept, part.unusable, part.gappy_rows) for part in parts]
    refuse_duplicates(everyone)

    dropped = [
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
        tr=_repetition_time(everyone, tr),
        run_starts=(int(trim),) * len(lengths) if trim else (),
        region_info=_region_info(everyone),
        dropped=tuple(dropped),
    )


def _join(parts: list[CleanRun]) -> Floats:
    return parts[0].values if len(parts) == 1 else np.concatenate([part.values for part in parts])


def _run_lengths(subjects: Runs) -> tuple[int, ...]:
    shapes = {name: tuple(len(run.values) for run in runs) for name, runs in subjects.items()}
    usual = Counter(shapes.values()).most_common(1)[0][0]
    model = next(name for name, shape in shapes.items() if shape == usual)
    for name, runs in subjects.items():
        if len(runs) != len(usual):
            raise InputError(
                f"{name} has {len(runs)} run(s) but {model} has {len(usual)}; give every subject "
                "the same runs"
            )
        for run, other in zip(runs, subjects[model], strict=True):
            if len(run.values) != len(other.values):
                fix = (
                    "one of them seems transposed: rows must be time points (see --orientation)"
                    if run.values.shape == other.values.shape[::-1]
                    else "rows must be the same moments for everyone, so keep censored time points "
                    "as rows of NaN and cut all to the same stretch of the stimulus"
                )
                raise InputError(
                    f"unequal lengths: {run.source} has {len(run.values)} rows but {other.source} "
                    f"has {len(other.values)}; {fix}"
                )
    return usual


def _require_rows(parts: list[CleanRun], runs: Sequence[Recording]) -> None:
    usable = sum(int(part.kept.sum()) for part in parts)
    if usable >= MIN_ROWS:
        return
    sources = some((run.source for run in runs), 2)
    if not usable and sum(len(part.kept) for part in parts) >= MIN_ROWS:
        raise InputError(f"{sources}: every region is constant, missing or censored; leave it out")
    raise InputError(
        f"{sources}: too few rows; {usable} time points are usable and at least {MIN_ROWS} are "
        "needed"
    )


def _repetition_time(runs: Sequence[Recording], given: float | None) -> float | None:
    if given is not None:
        if not isinstance(given, Real) or not 0 < given < np.inf:
            raise InputError(f"tr must be a positive number of seconds, not {given!r}")
        return float(given)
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
            partly = "" if len(affected) == len(parts) else f" (in {some(affected, 4)})"
            where[region][reason].append(subject + partly)
    return [
        Dropped(
            "region",
            region,
            "; ".join(
                f"{reason} in {some(sorted(who))}" for reason, who in sorted(where[region].items())
            ),
        )
        for region in (dict.fromkeys(n for names in set(regions) for n in names) if where else ())
        if region in where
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
