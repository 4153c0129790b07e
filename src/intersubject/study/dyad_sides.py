"""The two sides of a contrast of dyads: two conditions, or two groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from intersubject.errors import InputError
from intersubject.io.participants import read_participants
from intersubject.io.side_table import label
from intersubject.study.dyads import Dyads, during, gathered, people_of
from intersubject.study.events import event_table, scene_rows
from intersubject.study.heads import CHROMOPHORE
from intersubject.study.participants import two_levels
from intersubject.study.study import Dropped, Study
from intersubject.thresholds.conditional import HAEMODYNAMIC_DELAY
from intersubject.thresholds.dyads import FASTEST_HAEMODYNAMIC_TR
from intersubject.wording import first_few

Studies = Mapping[str, Study]


@dataclass(frozen=True, eq=False)
class Sides:
    """Both sides' recordings, with the same regions.

    Attributes:
        dyads: All recordings, each named by its dyad and its side.
        labels: The first and the second side.
        members: For each side, those names by dyad, in an order set by the data.
        paired: Whether both sides hold the same dyads, which are then in the same order.
        column: The column that gave the sides, if one did.
        delay: Seconds by which the signal was taken to follow events.
    """

    dyads: Dyads
    labels: tuple[str, str]
    members: list[dict[str, str]]
    paired: bool
    column: str | None = None
    delay: float | None = None


def by_recordings(
    first: Studies, second: Studies, roles: Sequence[str], between: Any, paired: bool
) -> Sides:
    """Take each side from recordings of its own."""
    between = ("first", "second") if between is None else between
    labels = two_levels(list(map(label, between)), between, "sides")
    if paired and (lone := sorted(first.keys() ^ second.keys())):
        raise InputError(
            f"only one of the conditions has dyad {first_few(lone)}; give both the same dyads, or "
            "compare two groups of dyads with paired=False (--unpaired)"
        )
    sides = list(zip((first, second), labels, strict=True))
    keys = [{f"{name}, {side}": name for name in own} for own, side in sides]
    studies = {f"{name}, {side}": study for own, side in sides for name, study in own.items()}
    dyads = gathered(studies, roles)
    members = [{own[key]: key for key in dyads.studies if key in own} for own in keys]
    if paired:
        # The order must not change when the sides are swapped.
        order = dict.fromkeys((keys[0] | keys[1])[key] for key in dyads.studies)
        members = [{name: own[name] for name in order} for own in members]
        dyads = replace(dyads, subjects=people_of(first, roles))
    return Sides(dyads, labels, members, paired)


def by_events(
    studies: Studies,
    roles: Sequence[str],
    events: Any,
    column: str,
    between: Any,
    delay: float | None,
) -> Sides:
    """Cut each dyad's recording into the stretches of two conditions."""
    sides: list[dict[str, Study]] = [{}, {}]
    delay = _usual_delay(next(iter(studies.values()))) if delay is None else float(delay)
    own = {str(name): t for name, t in events.items()} if isinstance(events, Mapping) else None
    for name, study in studies.items():
        if own is not None and name not in own:
            raise InputError(f"there are no events for dyad {name}, only for {first_few(own)}")
        try:
            study, table = event_table(study, events if own is None else own[name], column)
            moments = scene_rows(study, table, delay)
            between = two_levels(list(moments), between, f"values of {column}")
            both = moments[between[0]] & moments[between[1]]
            for side, condition in zip(sides, between, strict=True):
                side[name] = during(study, moments[condition] & ~both, condition)
        except InputError as error:
            raise type(error)(f"dyad {name}: {error}") from None
    return replace(
        by_recordings(sides[0], sides[1], roles, between, True), column=column, delay=delay
    )


def by_groups(
    studies: Studies, roles: Sequence[str], groups: Any, column: str, between: Any
) -> Sides:
    """Part the dyads by a label."""
    table = read_participants(groups, list(studies), column, len(studies))
    labels: pd.Series = table.column(column).map(label)
    labels = labels.groupby(labels.str.lower()).transform("first")
    between = two_levels([name for name in labels.unique() if name], between, "groups")
    first, second = ({n: studies[n] for n in labels.index[labels == side]} for side in between)
    sides = by_recordings(first, second, roles, between, False)
    others = labels.index[~labels.isin(between)]
    dropped = [
        *table.dropped,
        *(Dropped("subject", f"dyad {n}", "in neither group") for n in others),
    ]
    dyads = sides.dyads
    dyads = replace(dyads, dropped=(*dyads.dropped, *dropped), inputs=(*dyads.inputs, *table.files))
    return replace(sides, dyads=dyads, column=column)


def _usual_delay(study: Study) -> float:
    slow = (study.tr or 0) >= FASTEST_HAEMODYNAMIC_TR
    return HAEMODYNAMIC_DELAY if slow or any(map(CHROMOPHORE.search, study.regions[0])) else 0.0
