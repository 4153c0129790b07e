"""Pair the rows of subjects' runs: by ID, by time, or in order."""

from collections import Counter
from dataclasses import replace

import numpy as np

from intersubject.errors import InputError
from intersubject.io.clocks import Ticks, ticks
from intersubject.io.ledger import Dropped
from intersubject.io.names import natural_key
from intersubject.io.recording import Recording
from intersubject.study.runs import Runs
from intersubject.thresholds.reading import EVEN_STEPS, MAX_RESTORED
from intersubject.wording import first_few

_BY_TIME = "--match-rows time (match_rows='time')"
_IN_ORDER = "--match-rows order (match_rows='order')"


def pair_rows(subjects: Runs, match_rows: str | None) -> tuple[Runs, list[Dropped]]:
    """Make each row of a run the same sample, or the same moment, for everyone."""
    name, model = next(iter(subjects.items()))
    for other, runs in subjects.items():
        if len(runs) != len(model):
            raise InputError(
                f"{other} has {len(runs)} run(s) but {name} has {len(model)}; give every subject "
                "the same runs"
            )
    dropped: list[Dropped] = []
    paired = [
        _pair(list(runs), match_rows, dropped) for runs in zip(*subjects.values(), strict=True)
    ]
    return dict(zip(subjects, zip(*paired, strict=True), strict=True)), dropped


def _pair(runs: list[Recording], match_rows: str | None, dropped: list[Dropped]) -> list[Recording]:
    if match_rows is None and any(run.ids is not None for run in runs):
        runs = _by_id(runs, dropped)
    elif match_rows != "order" and any(run.clock is not None for run in runs):
        runs = _by_clock(runs, trusted=match_rows == "time")
    shortest = min(len(run.values) for run in runs)
    runs = [_without_closing_blanks(run, shortest, dropped) for run in runs]
    _require_equal_lengths(runs)
    return runs


def _by_id(runs: list[Recording], dropped: list[Dropped]) -> list[Recording]:
    labelled = [run for run in runs if run.ids is not None]
    if len({run.ids for run in labelled}) == 1:
        return runs
    if bare := [run for run in runs if run.ids is None]:
        raise InputError(
            f"{bare[0].source} has no ID column, so its rows cannot be matched; add one"
        )
    rows = [{name: row for row, name in enumerate(run.ids or ())} for run in runs]
    for run, row in zip(runs, rows, strict=True):
        if len(row) < len(run.values) or "" in row:
            repeated = Counter(run.ids).most_common(1)[0][0]
            cause = "a row has no ID" if "" in row else f"the ID {repeated!r} is on several rows"
            raise InputError(f"{run.source}: {cause}; give each row its own")
    shared = sorted(set(rows[0]).intersection(*rows), key=natural_key)
    if not shared:
        raise InputError(
            f"{first_few(run.source for run in runs)} have no IDs in common "
            f"({first_few(rows[0], 2)} against "
            f"{first_few(rows[-1], 2)}); correct them, or name the ID column with --id-column"
        )
    for run, row in zip(runs, rows, strict=True):
        if unmatched := sorted(row.keys() - set(shared), key=natural_key):
            dropped.append(
                Dropped("rows", run.source, f"no match for the IDs {first_few(unmatched)}")
            )
    return [
        replace(run, values=run.values[[row[name] for name in shared]])
        for run, row in zip(runs, rows, strict=True)
    ]


def _by_clock(runs: list[Recording], trusted: bool) -> list[Recording]:
    """Where time or index columns show that rows were deleted or reordered, put them back."""
    clocks = {run: run.clock * (run.clock_unit or 1) for run in runs if run.clock is not None}
    model = next(iter(clocks.values()))
    if len(clocks) == len(runs) and all(np.array_equal(clock, model) for clock in clocks.values()):
        # The rows are paired already. Only seconds say that the same gap in all is time passing.
        grid = ticks(model) if runs[0].clock_unit else None
        if grid is None or grid.span > MAX_RESTORED * len(model):
            return runs
        return [_placed(run, grid, 0, grid.span, timed=True) for run in runs]
    grids = {run: _grid(run, ticks(clock)) for run, clock in clocks.items()}
    offsets = _offsets(grids, trusted)
    shared = offsets is not None
    offsets = offsets or dict.fromkeys(grids, 0)
    length = max(offsets[run] + grid.span for run, grid in grids.items())
    placed = []
    for run in runs:
        grid = grids.get(run)
        # A shorter run that counts on without a gap may have been renumbered after losing rows.
        if grid is None or (grid.complete and offsets[run] + grid.span < length and not trusted):
            placed.append(run)
        else:
            placed.append(_placed(run, grid, offsets[run], length if shared else grid.span, shared))
    return placed


def _grid(run: Recording, grid: Ticks | None) -> Ticks:
    if grid is None or grid.span > MAX_RESTORED * len(grid.places):
        raise InputError(
            f"{run.source}: its time or index column is uneven and differs from the others', so "
            f"rows cannot be paired; keep censored time points as rows of NaN, pass {_IN_ORDER}, "
            "or for samples name the ID column with --id-column"
        )
    return grid


def _offsets(grids: dict[Recording, Ticks], trusted: bool) -> dict[Recording, int] | None:
    """How many rows after the first each run begins, or None if each has a clock of its own."""
    first, last = (pick(grids, key=lambda run: grids[run].start) for pick in (min, max))
    start, step = grids[first].start, grids[first].step
    offsets = {run: round((grid.start - start) / step) for run, grid in grids.items()}
    end = min(offsets[run] + grid.span for run, grid in grids.items())
    if offsets[last] >= end or any(abs(g.step / step - 1) > EVEN_STEPS for g in grids.values()):
        if trusted:
            raise InputError(
                f"the time columns of {first.source} and {last.source} do not overlap, or differ "
                f"in their steps; correct them, or pass {_IN_ORDER}"
            )
        return None
    if offsets[last] and not trusted and len({grid.span for grid in grids.values()}) == 1:
        raise InputError(
            f"{first.source} and {last.source} are equally long, but their time or index columns "
            f"start at {start:.10g} and {grids[last].start:.10g}; pass {_BY_TIME} to align them by "
            f"that, or {_IN_ORDER} if their first rows are the same moment"
        )
    return offsets


def _placed(run: Recording, grid: Ticks, offset: int, length: int, timed: bool) -> Recording:
    """Spread a run's rows over `length`. If `timed`, its clock may count from the stimulus."""
    start = grid.start - offset * grid.step
    # A clock that starts late in the run, or after it, counts from something else.
    if timed and run.clock_unit and grid.step / 100 < abs(start) < length * grid.step / 2:
        run = replace(run, start_time=start)
    if grid.complete and length == grid.span:
        return run
    values = np.full((length, run.values.shape[1]), np.nan, run.values.dtype)
    values[offset + grid.places] = run.values
    return replace(run, values=values)


def _without_closing_blanks(run: Recording, length: int, dropped: list[Dropped]) -> Recording:
    """Spreadsheets save empty rows below a table. Cutting them moves no other row."""
    extra = range(length, len(run.values))
    if not extra or not set(extra) <= set(run.blank_rows):
        return run
    dropped.append(Dropped("rows", run.source, f"{len(extra)} below the table are empty"))
    return replace(run, values=run.values[:length])


def _require_equal_lengths(runs: list[Recording]) -> None:
    usual = Counter(len(run.values) for run in runs).most_common(1)[0][0]
    model = next(run for run in runs if len(run.values) == usual)
    for run in runs:
        if len(run.values) == usual:
            continue
        longer = max(run, model, key=lambda recording: len(recording.values))
        if run.values.shape == model.values.shape[::-1]:
            fix = "one seems transposed, and rows must be time points (see --orientation)"
        elif longer.blank_rows:
            fix = (
                f"{len(longer.blank_rows)} empty row(s) count as censored time points, so remove "
                "any that are only spacing"
            )
        else:
            fix = (
                "rows must be the same moments for everyone, so keep censored time points as rows "
                "of NaN and cut all to the same stretch of the stimulus"
            )
            if run.clock is not None and model.clock is not None:
                fix += f", or pass {_BY_TIME} if the time or index columns can be trusted"
        raise InputError(
            f"unequal lengths: {run.source} has {len(run.values)} rows but {model.source} has "
            f"{usual}; {fix}"
        )
