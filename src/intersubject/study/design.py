"""Tables that describe a study: its events, its participants' groups, and its dyads."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Flags
from intersubject.errors import InputError
from intersubject.io.bids import entities
from intersubject.io.recording import reading
from intersubject.io.text import read_labels
from intersubject.study.read import checksum
from intersubject.study.regions import natural_key
from intersubject.study.study import InputFile, Study
from intersubject.wording import first_few

_PARTICIPANT = ("participant_id", "participant", "subject", "subject_id", "sub", "id")
_DYAD = ("dyad", "dyad_id", "pair", "pair_id", "id", "name")


class _Table:
    """A table whose columns are found in any letter case, and which can say where it came from."""

    def __init__(self, given: Any, what: str) -> None:
        self.files: tuple[InputFile, ...] = ()
        if isinstance(given, pd.DataFrame):
            self.frame, self.source = given, f"the {what} table"
        elif isinstance(given, str | PathLike):
            with reading(Path(given)):
                self.frame, self.source = read_labels(Path(given)), str(given)
            self.files = (checksum(Path(given)),)
        else:
            raise InputError(f"{what} must be a DataFrame or a path, not {type(given).__name__}")

    def column(self, *names: str) -> pd.Series:
        columns = {str(column).strip().lower(): column for column in self.frame}
        for name in names:
            if name in self.frame or name.lower() in columns:
                return self.frame[name if name in self.frame else columns[name.lower()]]
        raise InputError(
            f"{self.source} has no column {names[0]!r}; its columns are {first_few(self.frame, 12)}"
        )


def label(value: Any) -> str:
    """Return a cell as text, which is empty if the cell is."""
    if pd.isna(value) or str(value).strip().lower() == "n/a":
        return ""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def two_levels(found: Sequence[str], chosen: Sequence[Any] | None, what: str) -> tuple[str, str]:
    """Return the two levels to compare: those chosen, or the only two, in alphabetical order."""
    if chosen is None and len(found) != 2:
        raise InputError(
            f"the {what} are {first_few(found, 12)}; name the two to compare (--between)"
        )
    spelling = {name.lower(): name for name in found}
    names = sorted(found, key=natural_key) if chosen is None else list(map(label, chosen))
    names = [spelling.get(name.lower(), name) for name in names]
    if len(names) != 2 or names[0] == names[1] or not set(names) <= set(found):
        raise InputError(
            f"cannot compare {first_few(names)}: name two of the {what} {first_few(found, 12)}"
        )
    return names[0], names[1]


def scene_moments(
    study: Study, events: Any, column: str, delay: float
) -> tuple[dict[str, Flags], tuple[InputFile, ...]]:
    """Return the time points of each level of an events column, and the files that were read."""
    if study.tr is None:
        raise InputError("events are in seconds, so give the seconds between rows (tr=, or --tr)")
    if not np.isfinite(delay):
        raise InputError(f"delay must be a number of seconds, not {delay}")
    moments: dict[str, Flags] = {}
    spelling: dict[str, str] = {}
    files: dict[InputFile, None] = {}
    first = 0
    for run, tables in enumerate(_by_run(events, study.run_names)):
        listed, *others = (_events(table, column) for table in tables)
        if unlike := [t for t, other in zip(tables[1:], others, strict=True) if other != listed]:
            raise InputError(
                f"{tables[0].source} and {unlike[0].source} give different events for one run; "
                "everyone must have had the same stimulus, so give one table a run"
            )
        files |= dict.fromkeys(file for table in tables for file in table.files)
        length, trimmed = study.run_lengths[run], study.run_starts[run] if study.run_starts else 0
        # A little late, so that rounding cannot move a row that falls on a boundary.
        seconds = (trimmed + np.arange(length) + 1e-6) * study.tr
        if 2 * sum(onset > seconds[-1] for onset, _, _ in listed) > len(listed):
            raise InputError(
                f"{tables[0].source}: most events begin after the run ends at {seconds[-1]:.0f} s; "
                "onsets must be seconds from the start of their run, and the TR must be right"
            )
        for onset, duration, name in listed:
            name = spelling.setdefault(name.lower(), name)
            if name not in moments:
                moments[name] = np.zeros(sum(study.run_lengths), bool)
            start, stop = first + np.searchsorted(seconds - delay, [onset, onset + duration])
            moments[name][start:stop] = True
        first += length
    if not moments:
        raise InputError(f"the events' column {column!r} is empty; choose another")
    return moments, tuple(files)


def _events(table: _Table, column: str) -> list[tuple[float, float, str]]:
    names = np.array([label(value) for value in table.column(column)], str)
    onsets, durations = (
        pd.to_numeric(table.column(name), errors="coerce").to_numpy(float)[names != ""]
        for name in ("onset", "duration")
    )
    names = names[names != ""]
    if (bad := ~np.isfinite(onsets + durations) | (durations < 0)).any():
        raise InputError(
            f"{table.source}: an event of {names[bad][0]} lacks an onset or a duration; give both "
            "in seconds"
        )
    return sorted(zip(onsets.tolist(), durations.tolist(), names.tolist(), strict=True))


def _by_run(events: Any, run_names: Sequence[str]) -> list[list[_Table]]:
    """Return each run's tables: by name if both runs and files have BIDS names, else in order."""
    items: list[Any] = []
    for item in events if isinstance(events, list | tuple) else [events]:
        if isinstance(item, str | PathLike) and Path(item).is_dir():
            items += sorted(Path(item).rglob("*events.tsv"), key=lambda p: natural_key(str(p)))
        else:
            items.append(item)
    runs, files = [_run_of(name) for name in run_names], [_run_of(item) for item in items]
    if items and all(runs) and all(files):
        matched = []
        for name, run in zip(run_names, runs, strict=True):
            own = [i for i, file in zip(items, files, strict=True) if _agree(run, file)]
            if not own:
                raise InputError(f"there is no events table for {name} among {first_few(items, 4)}")
            matched.append([_Table(item, "events") for item in own])
        return matched
    if len(items) != len(runs) > 1 or not items:
        raise InputError(f"{len(runs)} run(s) need one events table each, not {len(items)} in all")
    tables = [_Table(item, "events") for item in items]
    return [tables] if len(runs) == 1 else [[table] for table in tables]


def _run_of(name: Any) -> dict[str, str]:
    named = entities(Path(name)) if isinstance(name, str | PathLike) else {}
    return {key: named[key] for key in ("ses", "run", "acq", "dir") if key in named}


def _agree(run: dict[str, str], file: dict[str, str]) -> bool:
    keys = run.keys() & file.keys()
    return bool(keys) and all(run[key] == file[key] for key in keys)


def subject_groups(
    subjects: Sequence[str], groups: Any, column: str
) -> tuple[list[str], tuple[InputFile, ...]]:
    """Return each subject's group, or "" if it is blank, and the files that were read."""
    files: tuple[InputFile, ...] = ()
    source = "groups"
    if isinstance(groups, pd.DataFrame | str | PathLike):
        table = _Table(groups, "participants")
        files, source = table.files, table.source
        pairs = list(zip(table.column(*_PARTICIPANT), table.column(column), strict=True))
    elif isinstance(groups, Mapping) or (
        isinstance(groups, pd.Series) and groups.index.dtype.kind not in "iu"
    ):
        pairs = list(groups.items())
    elif np.shape(groups) == (len(subjects),):
        pairs = list(zip(subjects, groups, strict=True))
    else:
        raise InputError(f"{len(subjects)} subjects need as many group labels, or a table")
    spelling: dict[str, str] = {}
    exact: dict[str, set[str]] = {}
    loose: dict[str, set[str]] = {}
    for subject, value in pairs:
        name = spelling.setdefault(label(value).lower(), label(value))
        exact.setdefault(label(subject), set()).add(name)
        loose.setdefault(_person(label(subject)), set()).add(name)
    found = [exact.get(name) or loose.get(_person(name), set()) for name in subjects]
    if unclear := [name for name, own in zip(subjects, found, strict=True) if len(own) != 1]:
        raise InputError(f"{source} must give one group for {first_few(unclear)}, or exclude them")
    return [min(own) for own in found], files


def _person(name: str) -> str:
    """Spreadsheets drop the zeros of 01, and people drop the `sub-`."""
    return name.lower().removeprefix("sub-").lstrip("0")


def dyad_files(path: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """Read a table with a row for each dyad and a file for each role. Also returns the roles."""
    frame = _Table(path, "dyads").frame
    if any((path.parent / str(name)).is_file() for name in frame):
        raise InputError(f"{path}: add a first row that names the roles, such as speaker, listener")
    ids = [name for name in frame if name.lower() in _DYAD][:1]
    roles = [name for name in frame if name not in ids]
    if len(roles) > 2:
        roles = [r for r in roles if any((path.parent / label(c)).is_file() for c in frame[r])]
    if len(roles) != 2 or frame.empty:
        raise InputError(
            f"{path}: give two recordings, or a table with a row for each dyad and two columns of "
            "file names, one for each role"
        )
    names = list(map(label, frame[ids[0]] if ids else range(1, len(frame) + 1)))
    cells = [list(map(label, row)) for row in frame[roles].to_numpy()]
    if len(set(names)) < len(names) or not all(map(all, cells)):
        raise InputError(f"{path}: each dyad needs one row, with a file for both roles")
    files = [[path.parent / cell for cell in row] for row in cells]
    return dict(zip(names, files, strict=True)), roles
