"""Which channels of dyads are tested together, and which runs and rows are paired across dyads."""

from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Flags, Floats, Indices, run_slices
from intersubject.errors import InputError
from intersubject.inference.partners.couplings import Unit
from intersubject.io.names import natural_key
from intersubject.study.dyads import Dyads
from intersubject.study.heads import CHROMOPHORE
from intersubject.study.study import Dropped, Study
from intersubject.thresholds.dyads import (
    COMMON_RUN_NAMES,
    FEWEST_REPAIRED_DYADS,
    FEWEST_TRIALS,
    SHORTEST_RUN,
)

_SPELLING = {"o2hb": "hbo", "hhb": "hbr", "thb": "hbt"}


Blocks = Sequence[tuple[Indices, Indices]]
"""For each chromophore, or for all channels if there are none, each role's columns."""


def channels_of(dyads: Dyads) -> Blocks:
    """Group the usable channels. HbO and HbR of one place mirror each other, so they stay apart."""
    people = [[study.data[role] for study in dyads.studies.values()] for role in range(2)]
    usable = [np.all([_complete(values) for values in role], axis=0) for role in people]
    kinds = [np.array([_chromophore(name) for name in names]) for names in dyads.regions]
    if not all(len(set(own)) > 1 for own in kinds):
        kinds = [np.full(len(own), "") for own in kinds]
    blocks = [
        (np.flatnonzero(usable[0] & (kinds[0] == k)), np.flatnonzero(usable[1] & (kinds[1] == k)))
        for k in np.intersect1d(kinds[0][usable[0]], kinds[1][usable[1]])
    ]
    if not blocks:
        raise InputError("no region is present and varies in every dyad; leave out the worst dyads")
    return blocks


def repairable(studies: Sequence[Study]) -> tuple[Unit, ...]:
    """Return what there are enough of to re-pair."""
    trials = min(sum(n >= SHORTEST_RUN for n in rows_together(study)) for study in studies)
    enough: dict[Unit, bool] = {
        "dyads": len(studies) >= FEWEST_REPAIRED_DYADS,
        "trials": trials >= FEWEST_TRIALS,
    }
    return tuple(unit for unit in enough if enough[unit])


def rows_together(study: Study) -> list[int]:
    """Return, for each run, the number of time points at which neither partner is censored."""
    present = _present(study.data[0]) & _present(study.data[1])
    return [int(present[run].sum()) for run in run_slices(study.run_lengths)]


def run_slots(studies: Sequence[Study]) -> list[Indices]:
    """Number each dyad's runs: by name if the dyads share most names, and otherwise in order."""
    names = sorted({name for study in studies for name in study.run_names}, key=natural_key)
    if min(len(study.run_names) for study in studies) > COMMON_RUN_NAMES * len(names):
        place = {name: slot for slot, name in enumerate(names)}
        return [np.array([place[name] for name in study.run_names]) for study in studies]
    return [np.arange(len(study.run_names)) for study in studies]


def unmatched_rows(studies: dict[str, Study]) -> list[Dropped]:
    """List the rows that outlast every other dyad's, where there is no stranger to compare with."""
    slots = run_slots(list(studies.values()))
    lengths = np.zeros((len(slots), max(own.max() for own in slots) + 1), int)
    for row, own, study in zip(lengths, slots, studies.values(), strict=True):
        row[own] = study.run_lengths
    spare = (lengths - np.sort(lengths, axis=0)[-2]).clip(0).sum(axis=1)
    return [
        Dropped("rows", f"dyad {name}", f"{count} rows go on after all other dyads have ended")
        for name, count in zip(studies, spare, strict=True)
        if count
    ]


def _present(values: Floats) -> Flags:
    present = ~np.isnan(values[:, 0])
    present[~present] = ~np.isnan(values[~present]).all(axis=1)
    return present


def _complete(values: Floats) -> Flags:
    """Return the channels that have a value wherever any has."""
    missing = np.isnan(values)
    return np.asarray(~missing[_present(values)].any(axis=0) if missing.any() else ~missing[0])


def _chromophore(name: str) -> str:
    found = CHROMOPHORE.search(name)
    return _SPELLING.get(found[1].lower(), found[1].lower()) if found else ""
