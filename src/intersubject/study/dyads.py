"""Interacting pairs, each of which is a study of its own."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import canonical_order
from intersubject.errors import InputError, NoValidTestError
from intersubject.study.combine import UNSHARED, common_regions, common_tr
from intersubject.study.description import Description
from intersubject.study.select import of_regions
from intersubject.study.study import Study


@dataclass(frozen=True, eq=False, kw_only=True)
class Dyads(Description):
    """Dyads with the same regions in each role. Their runs are listed one after another.

    Attributes:
        studies: Each dyad's two recordings, in an order set by their data.
    """

    studies: tuple[Study, ...]


def as_dyads(dyads: Any, roles: Sequence[str], to_study: Callable[[Any], Study]) -> Dyads:
    """Check one pair or several, and keep the regions that all of them have."""
    if len(roles) != 2 or roles[0] == roles[1]:
        raise InputError(f"roles must be two different names, not {roles!r}")
    studies = {}
    for name, dyad in _by_name(dyads).items():
        try:
            study = to_study(dyad)
        except InputError as error:
            raise InputError(f"dyad {name}: {error}") from None
        if len(study.subjects) != 2:
            raise InputError(f"dyad {name} has {len(study.subjects)} recordings; give it two")
        studies[name] = replace(study, subjects=tuple(f"dyad {name} {role}" for role in roles))
    regions = tuple(
        common_regions({study.subjects[side]: study.regions[side] for study in studies.values()})
        for side in range(2)
    )
    matched = [of_regions(study, regions, UNSHARED) for study in studies.values()]
    _refuse_repeats(matched)
    return Dyads(
        studies=tuple(matched[i] for i in canonical_order([study.data[0] for study in matched])),
        subjects=tuple(name for study in matched for name in study.subjects),
        regions=regions,
        run_lengths=tuple(length for study in matched for length in study.run_lengths),
        run_names=tuple(f"{name}: {run}" for name, s in studies.items() for run in s.run_names),
        run_starts=tuple(start for study in matched for start in study.run_starts),
        tr=common_tr({f"dyad {name}": study.tr for name, study in studies.items()}),
        region_info=matched[0].region_info,
        dropped=tuple(
            replace(item, reason=f"{item.reason} (dyad {name})")
            for name, study in zip(studies, matched, strict=True)
            for item in study.dropped
        ),
        inputs=tuple(dict.fromkeys(file for study in matched for file in study.inputs)),
        steps=tuple(dict.fromkeys(step for study in matched for step in study.steps)),
    )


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


def _by_name(dyads: Any) -> dict[str, Any]:
    """Tell one pair from several."""
    if isinstance(dyads, Iterable) and not isinstance(dyads, str | np.ndarray | pd.DataFrame):
        dyads = dyads if isinstance(dyads, Mapping) else list(dyads)
        named = dict(dyads if isinstance(dyads, Mapping) else enumerate(dyads, 1))
        if named and all(isinstance(i, list | tuple | Mapping | Study) for i in named.values()):
            return {str(name): dyad for name, dyad in named.items()}
    return {"1": dyads}


def _refuse_repeats(studies: list[Study]) -> None:
    owners: dict[bytes, str] = {}
    for study in studies:
        for name, values in zip(study.subjects, study.data, strict=True):
            key = hashlib.sha256(np.ascontiguousarray(values).data).digest()
            if owners.setdefault(key, name) != name:
                raise NoValidTestError(
                    f"{owners[key]} and {name} are the same recording, so the dyads are not "
                    "independent; for one speaker and many listeners, test the speaker with the "
                    "listeners' mean"
                )
