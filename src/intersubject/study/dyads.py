"""Interacting pairs, each of which is a study of its own."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Flags, canonical_order, run_slices
from intersubject.errors import InputError, NoValidTestError
from intersubject.io.electrodes import is_mne
from intersubject.study.combine import UNSHARED, common_regions, common_tr
from intersubject.study.description import Description
from intersubject.study.lines import merged_steps
from intersubject.study.select import of_regions
from intersubject.study.study import Dropped, Study
from intersubject.thresholds.dyads import SHORTEST_RUN

UNNAMED_ROLES = ("a", "b")


@dataclass(frozen=True, eq=False, kw_only=True)
class Dyads(Description):
    """Dyads with the same regions in each role. Their runs are listed one after another.

    Attributes:
        studies: Each dyad's two recordings by its name, in an order set by their data.
        names: The dyads' names, in the order given.
        roles: The two roles.
    """

    studies: dict[str, Study]
    names: tuple[str, ...]
    roles: tuple[str, ...]


def by_name(dyads: Any) -> dict[str, Any]:
    """Tell one dyad from several. A dyad is a pair, or one recording of two people."""
    if isinstance(dyads, Study):
        return {"1": dyads}
    if _is_recording(dyads):
        return {"1": [dyads]}
    if not isinstance(dyads, Iterable):
        raise InputError("expected a pair of recordings, or a list of pairs")
    named = dict(dyads if isinstance(dyads, Mapping) else enumerate(dyads, 1))
    pairs = [isinstance(item, list | tuple | Mapping | Study) for item in named.values()]
    if not named or (len(named) == 2 and not all(pairs)):
        return {"1": named if isinstance(dyads, Mapping) else list(named.values())}
    items = zip(named.items(), pairs, strict=True)
    return {str(name): item if pair else [item] for (name, item), pair in items}


def refuse_dyads(subjects: Any) -> None:
    """Refuse a list of dyads, which would be taken for people with two runs each."""
    items = subjects.values() if isinstance(subjects, Mapping) else subjects
    if isinstance(subjects, Mapping | list | tuple) and items and all(map(_is_pair, items)):
        raise InputError(
            "these look like dyads, which contrast_dyads compares; if they are people with two "
            "runs each, give each one's runs as a list and not as a tuple"
        )


def gathered(studies: Mapping[str, Study], roles: Sequence[str]) -> Dyads:
    """Check dyads against each other, and keep the regions that all of them have."""
    renamed = {
        name: replace(study, subjects=people_of([name], roles)) for name, study in studies.items()
    }
    regions = tuple(
        common_regions({study.subjects[side]: study.regions[side] for study in renamed.values()})
        for side in range(2)
    )
    names, matched = list(renamed), [of_regions(s, regions, UNSHARED) for s in renamed.values()]
    _refuse_repeats(matched)
    order = canonical_order([study.data[0] for study in matched]) if len(names) > 1 else [0]
    return Dyads(
        studies={names[i]: matched[i] for i in order},
        names=tuple(names),
        roles=tuple(roles),
        subjects=people_of(names, roles),
        regions=regions,
        run_lengths=tuple(length for study in matched for length in study.run_lengths),
        run_names=tuple(f"{name}: {run}" for name, s in studies.items() for run in s.run_names),
        run_starts=tuple(start for study in matched for start in study.run_starts),
        tr=common_tr({f"dyad {name}": study.tr for name, study in studies.items()}),
        region_info=matched[0].region_info,
        dropped=_merged_ledger(dict(zip(names, matched, strict=True))),
        inputs=tuple(dict.fromkeys(file for study in matched for file in study.inputs)),
        steps=merged_steps(matched),
    )


def people_of(dyads: Iterable[str], roles: Sequence[str]) -> tuple[str, ...]:
    """Name the people in these dyads."""
    return tuple(f"dyad {name} {role}" for name in dyads for role in roles)


def at_lag(study: Study, lag: int) -> Study:
    """Line up each row of the first role with the second's `lag` rows later in the same run."""
    if not lag:
        return study
    runs = np.split(np.arange(sum(study.run_lengths)), np.cumsum(study.run_lengths)[:-1])
    early = np.concatenate([run[: -abs(lag)] for run in runs])
    return replace(
        study,
        data=(study.data[0][early + max(-lag, 0)], study.data[1][early + max(lag, 0)]),
        run_lengths=tuple(length - abs(lag) for length in study.run_lengths),
    )


def during(study: Study, moments: Flags, condition: str) -> Study:
    """Return the stretches of one condition, each as a run of its own."""
    stretches = [
        np.arange(start, stop) + run.start
        for run in run_slices(study.run_lengths)
        for start, stop in np.flatnonzero(np.diff(moments[run], prepend=0, append=0)).reshape(-1, 2)
    ]
    kept = [rows for rows in stretches if len(rows) >= SHORTEST_RUN]
    if not kept:
        raise NoValidTestError(f"no stretch of the condition {condition} has {SHORTEST_RUN} rows")
    brief = f"{len(stretches) - len(kept)} stretches have under {SHORTEST_RUN} rows"
    return replace(
        study,
        data=tuple(values[np.concatenate(kept)] for values in study.data),
        run_lengths=tuple(map(len, kept)),
        run_names=tuple(str(number + 1) for number in range(len(kept))),
        run_starts=(),
        dropped=(
            *study.dropped,
            *[Dropped("rows", condition, brief)] * (len(kept) < len(stretches)),
        ),
    )


def _merged_ledger(studies: Mapping[str, Study]) -> tuple[Dropped, ...]:
    """List each thing that was left out once, with the dyads that lost it."""
    owners: dict[Dropped, list[str]] = {}
    for name, study in studies.items():
        for item in study.dropped:
            owners.setdefault(item, []).append(name)
    return tuple(
        replace(item, reason=f"{item.reason} (dyad {'; '.join(names)})")
        for item, names in owners.items()
    )


def _is_recording(item: Any) -> bool:
    table = isinstance(item, np.ndarray | pd.DataFrame) and item.ndim == 2
    return table or isinstance(item, str | PathLike) or is_mne(item)


def _is_pair(item: Any) -> bool:
    if isinstance(item, Study):
        return len(item.subjects) == 2
    return isinstance(item, tuple | Mapping) and len(item) == 2


def _refuse_repeats(studies: list[Study]) -> None:
    owners: dict[bytes, str] = {}
    for study in studies if len(studies) > 1 else ():
        for name, values in zip(study.subjects, study.data, strict=True):
            key = hashlib.sha256(np.ascontiguousarray(values).data).digest()
            if owners.setdefault(key, name) != name:
                raise NoValidTestError(
                    f"{owners[key]} and {name} are the same recording, so the dyads are not "
                    "independent; for one speaker and many listeners, test the speaker with the "
                    "listeners' mean"
                )
