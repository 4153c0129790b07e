"""Line up subjects' columns by name."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.io.names import natural_key
from intersubject.io.recording import Recording
from intersubject.wording import first_few

Names = tuple[str, ...]


@lru_cache(maxsize=4)
def positions(width: int) -> Names:
    """The names of columns that have none."""
    return tuple(map(str, range(width)))


def one_spelling(runs: Sequence[Recording]) -> dict[Names, Names]:
    """For each header that needs it, the same with the letter case and spacing that most use."""
    headers = Counter(run.regions for run in runs if run.regions is not None)
    if len(headers) < 2:
        return {}
    uses: Counter[str] = Counter()
    for header, count in headers.items():
        if len(set(map(_folded, header))) < len(header):
            return {}
        uses.update(header * count)
    usual = {_folded(name): name for name in sorted(uses, key=lambda name: (uses[name], name))}
    if len(usual) == len(uses):
        return {}
    return {header: tuple(usual[_folded(name)] for name in header) for header in headers}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace(" ", "_")


def all_regions(runs: Sequence[Recording]) -> Names:
    """The union of the runs' regions, in an order that does not depend on the order of the runs."""
    unnamed = [run for run in runs if run.regions is None]
    headers = Counter(run.regions for run in runs if run.regions is not None)
    if unnamed:
        return _match_by_position(runs, unnamed[0], list(headers))
    if len(headers) == 1:
        return next(iter(headers))
    # A header of 0, 1, 2… gives positions: in a narrower table, later regions have moved up.
    counted = [run for run in runs if run.regions == positions(run.values.shape[1])]
    if counted:
        _match_by_position(counted, counted[0], [])
        from_one = positions(counted[0].values.shape[1] + 1)[1:]
        if other := next((run for run in runs if run.regions == from_one), None):
            raise InputError(
                f"{counted[0].source} numbers its columns from 0 but {other.source} from 1, so "
                "names may not mean the same regions; number them alike"
            )
    _require_common_regions(runs)
    union = sorted(set().union(*headers), key=natural_key)
    rank = {name: index for index, name in enumerate(union)}
    if any(list(header) == sorted(header, key=rank.__getitem__) for header in headers):
        return tuple(union)
    # Keep the atlas's own order: the commonest header, with others' extras after their neighbours.
    place: dict[str, tuple[int, ...]] = {}
    for header in sorted(headers, key=lambda names: (-headers[names], -len(names), names)):
        anchor: tuple[int, ...] = ()
        for name in header:
            if name in place:
                anchor = place[name]
            else:
                place[name] = (*anchor, len(place))
    return tuple(sorted(place, key=place.__getitem__))


def _match_by_position(
    runs: Sequence[Recording], unnamed: Recording, headers: list[Names]
) -> Names:
    width = unnamed.values.shape[1]
    for run in runs:
        if run.values.shape[1] != width:
            raise InputError(
                f"{run.source} has {run.values.shape[1]} regions but {unnamed.source} has {width}, "
                "and without names they cannot be matched; name the columns, or fill a missing "
                "region with NaN"
            )
    if all(set(header) == set(positions(width)) for header in headers):
        return positions(width)
    if len(headers) > 1:
        raise InputError(
            f"{unnamed.source} has no region names and the others' names differ, so its columns "
            "cannot be matched; name them"
        )
    return headers[0]


def _require_common_regions(runs: Sequence[Recording]) -> None:
    common = set(runs[0].regions or ())
    for run in runs[1:]:
        common.intersection_update(run.regions or ())
        if not common:
            others = runs[0].source + (" and the others" if len(runs) > 2 else "")
            raise InputError(
                f"{run.source} has no regions in common with {others} "
                f"({first_few(run.regions or (), 3)} against "
                f"{first_few(runs[0].regions or (), 3)}); use one "
                "atlas, or pass --different-regions (match_regions=False) for two sides that differ"
            )


def in_order(run: Recording, regions: Names) -> Floats:
    """The run's values under `regions`, with NaN for those that it lacks."""
    if run.regions is None or run.regions == regions:
        return run.values
    column = {name: index for index, name in enumerate(run.regions)}
    wanted = np.array([column.get(name, -1) for name in regions])
    values = run.values.take(wanted, axis=1)
    values[:, wanted < 0] = np.nan
    return values
