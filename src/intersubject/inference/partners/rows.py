"""All dyads' rows on one grid of runs and moments, so that anyone can be paired with anyone."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import NoValidTestError
from intersubject.thresholds.dyads import SHORTEST_RUN
from intersubject.whitening import bands
from intersubject.whitening.bands import Band, Runs

Measure = Literal["correlation", "coherence", "envelope"]


class Dyad(NamedTuple):
    """One dyad's recordings.

    Attributes:
        name: For messages.
        people: Each role's time × channel array, in which a censored time point is a row of NaN.
        run_lengths: Rows in each run.
        slots: For each run, a number that it shares with the same run of other dyads.
    """

    name: str
    people: Sequence[Floats]
    run_lengths: Sequence[int]
    slots: Indices


class Grid(NamedTuple):
    """The rows of all dyads, which are zero where they are not present.

    Attributes:
        roles: For each role, dyad × run × row × channel. They are complex for coherence.
        present: Dyad × run × row.
        counts: Role × dyad: how many independent rows each person has.
    """

    roles: list[np.ndarray]
    present: Flags
    counts: Floats


def filtered(dyad: Dyad, measure: Measure, band: Band) -> list[Runs]:
    """Return each partner's whitened signal, or envelope, in a band."""
    step = bands.envelope if measure == "envelope" else bands.whitened
    return [step(bands.as_runs(person, dyad.run_lengths), band) for person in dyad.people]


def on_one_grid(
    dyads: Sequence[Dyad], signals: Sequence[list[Runs]], measure: Measure, band: Band, lag: int
) -> Grid:
    """Line up the second role `lag` rows after the first, and keep no more rows than are needed."""
    length = max(max(dyad.run_lengths) for dyad in dyads) - abs(lag)
    highest = max(person.highest for people in signals for person in people)
    step = max(int(0.5 / highest), 1) if highest else 1
    n_slots = max(int(dyad.slots.max()) for dyad in dyads) + 1
    roles: list[np.ndarray] = []
    counts = np.empty((2, len(dyads)))
    for index, (dyad, people) in enumerate(zip(dyads, signals, strict=True)):
        parts, both = _lined_up(people, lag, length)
        for role, part in enumerate(parts):
            if measure == "coherence":
                rows, times = bands.complex_rows(part, length, band)
            else:
                rows, times = part[:, ::step], np.arange(0, length, step)
            counts[role, index] = people[role].share * both.sum() / (1 + np.iscomplexobj(rows))
            _require_rows(dyad, min(counts[role, index], both[:, times].sum()))
            if len(roles) == role:
                present = np.zeros((len(dyads), n_slots, len(times)), bool)
                roles.append(np.zeros((*present.shape, rows.shape[2]), rows.dtype))
            roles[role][index, dyad.slots] = bands.tamed(rows, both[:, times])
        present[index, dyad.slots] = both[:, times]
    return Grid(roles, present, counts)


def _lined_up(people: list[Runs], lag: int, length: int) -> tuple[list[Floats], Flags]:
    """Return both partners' values at a lag, padded to `length`, and when both are present."""
    own = people[0].present.shape[1] - abs(lag)
    spans = [slice(start, start + own) for start in (max(-lag, 0), max(lag, 0))]
    both = people[0].present[:, spans[0]] & people[1].present[:, spans[1]]
    parts = [person.values[:, span] for person, span in zip(people, spans, strict=True)]
    if own == length:
        return parts, both
    padding = (0, 0), (0, length - own)
    return [np.pad(part, (*padding, (0, 0))) for part in parts], np.pad(both, padding)


def _require_rows(dyad: Dyad, count: float) -> None:
    if count < SHORTEST_RUN:
        raise NoValidTestError(
            f"dyad {dyad.name} has {count:.0f} independent rows at these frequencies, and a test "
            f"needs {SHORTEST_RUN}; widen the band, filter less or use longer recordings"
        )
