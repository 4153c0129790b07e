"""Find dyads in BIDS names, by an entity whose every value two subjects share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from intersubject.errors import InputError
from intersubject.io.find import Scan
from intersubject.io.ledger import Dropped
from intersubject.io.names import natural_key
from intersubject.wording import first_few

_ROLE = ("role", "member", "acq")


class Found(NamedTuple):
    """Dyads among some files.

    Attributes:
        scans: The files, whose subjects are renamed where one `sub` stands for a whole dyad.
        members: Each dyad's subjects in the order of the roles; one, if a file holds both people.
        roles: The roles, if the names give them.
        dropped: The subjects who have no partner.
    """

    scans: tuple[Scan, ...]
    members: dict[str, list[str]]
    roles: list[str] | None
    dropped: tuple[Dropped, ...] = ()


def dyads_by_entity(scans: Sequence[Scan], key: str | None) -> Found:
    """Pair subjects by the entity `key`, or by the only one that pairs them."""
    role = next((name for name in _ROLE if _has_two_values(scans, name)), None)
    roles = sorted({scan.entities[role] for scan in scans}, key=natural_key) if role else None
    if role and len({(s.subject, s.entities[role]) for s in scans}) > len(
        {s.subject for s in scans}
    ):
        scans = [_of_one_role(scan, role) for scan in scans]
    keys = [key.lower()] if key else sorted({name for scan in scans for name in scan.entities})
    pairings = {name: found for name in keys if (found := _pairing(scans, name, role))}
    if key and not pairings:
        raise InputError(f"the entity {key} does not pair the subjects: each value needs two")
    if len({str(sorted(found.values())) for found in pairings.values()}) > 1:
        raise InputError(
            f"the entities {first_few(pairings)} pair the subjects in different ways; choose one "
            "with --dyad-entity"
        )
    if not pairings:
        return Found(tuple(scans), {scan.subject: [scan.subject] for scan in scans}, None)
    name, members = next(iter(pairings.items()))
    lone = [
        Dropped("subject", own[0], f"no partner has {name}-{v}")
        for v, own in members.items()
        if len(own) == 1
    ]
    complete = {value: own for value, own in members.items() if len(own) == 2}
    role_of = {scan.subject: scan.entities.get(role or "") for scan in scans}
    opposite = all(role_of[first] != role_of[second] for first, second in complete.values())
    return Found(tuple(scans), complete, roles if opposite else None, tuple(lone))


def _has_two_values(scans: Sequence[Scan], key: str) -> bool:
    values = {scan.entities.get(key) for scan in scans}
    return len(values) == 2 and None not in values


def _of_one_role(scan: Scan, role: str) -> Scan:
    own = f"{role}-{scan.entities[role]}"
    run = "_".join(part for part in (scan.run or "").split("_") if part != own)
    return replace(scan, subject=f"{scan.subject}_{own}", run=run or None)


def _pairing(scans: Sequence[Scan], key: str, role: str | None) -> dict[str, list[str]] | None:
    """Return each value's subjects, if nobody has two values and most values have two subjects."""
    if key == "run" or any(key not in scan.entities for scan in scans):
        return None
    members: dict[str, dict[str, None]] = defaultdict(dict)
    for scan in sorted(
        scans, key=lambda s: natural_key(f"{s.entities.get(role or '')} {s.subject}")
    ):
        members[scan.entities[key]][scan.subject] = None
    sizes = [len(own) for own in members.values()]
    if (
        sum(sizes) > len({scan.subject for scan in scans})
        or max(sizes) > 2
        or 2 * sizes.count(2) < len(sizes)
    ):
        return None
    return {value: list(members[value]) for value in sorted(members, key=natural_key)}
