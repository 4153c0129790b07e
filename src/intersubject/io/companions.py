"""The one rule by which sidecars, events, masks and confounds find their recordings.

It is the inheritance principle of BIDS: a companion applies to a recording if no entity of theirs
differs, and of several that apply, the one with the most entities wins.
"""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from intersubject.io.bids import Entities, entities, parse_entities, suffix
from intersubject.io.names import person
from intersubject.io.recording import reading

Key = TypeVar("Key")

# The entities that say which scan a file is about. The others say how it was processed.
SCAN = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")
# A grid's resolution may be in a companion's name, though parcels' time series have none.
GRID = ("res", "den")


def applicable(candidates: Mapping[Key, Entities], scan: Entities) -> list[list[Key]]:
    """The candidates that apply to a scan, grouped by how closely they name it, closest first."""
    ranks: dict[tuple[int, int], list[Key]] = {}
    for candidate, named in candidates.items():
        shared = named.keys() & scan.keys()
        if all(person(named[key]) == person(scan[key]) for key in shared):
            ranks.setdefault((len(shared.intersection(SCAN)), len(shared)), []).append(candidate)
    return [ranks[rank] for rank in sorted(ranks, reverse=True)]


def closest(candidates: Mapping[Key, Entities], scan: Entities) -> list[Key]:
    """The candidates that name a scan most closely: none, one, or several that tie."""
    return next(iter(applicable(candidates, scan)), [])


def by_owner(candidates: Mapping[Key, Entities]) -> dict[str | None, dict[Key, Entities]]:
    """Candidates by the subject whom they name, or under None, so that few need be tried."""
    owned: dict[str | None, dict[Key, Entities]] = defaultdict(dict)
    for candidate, named in candidates.items():
        owned[person(named["sub"]) if "sub" in named else None][candidate] = named
    return owned


class Companions:
    """The files around a recording in a BIDS data set.

    Attributes:
        root: The data set's folder, or the recording's own if it is in no `sub-` folder.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._own = path, entities(path)
        parents = path.absolute().parents
        depth = next((i + 1 for i, p in enumerate(parents[:3]) if p.name.startswith("sub-")), 0)
        self.root = parents[depth]
        folders = parents[: depth + 1] if "sub" in self._own else ()
        subject = f"sub-{self._own.get('sub')}_"
        # Names, not paths: a flat folder may hold thousands, nearly all of other subjects.
        self._near = [
            folder / name
            for folder in folders
            for name in sorted(os.listdir(folder))  # noqa: PTH208
            if name.startswith(subject) or not name.startswith(("sub-", "."))
        ]

    def of_scan(self, *endings: str) -> Path | None:
        """The file with such an ending that was made from this very scan, such as its motion."""
        for ending in endings:
            candidates = {
                path: named
                for path, named in self._ending_in(ending).items()
                if all(named.get(key) == self._own.get(key) for key in SCAN)
            }
            if found := closest(candidates, self._own):
                return found[0]
        return None

    def metadata(self, ending: str | None = None) -> dict[str, Any]:
        """The JSON sidecars' contents, where a closer one overrides what it inherits."""
        sidecars = self._ending_in(ending or f"{suffix(self._path)}.json")
        merged: dict[str, Any] = {}
        for rank in applicable(sidecars, self._own):
            for path in rank:
                merged = read_json(path) | merged
        return merged

    def _ending_in(self, ending: str) -> dict[Path, Entities]:
        """The files of one kind, apart from those with an entity that the recording lacks."""
        found = {}
        for path in self._near:
            if f"_{path.name}".endswith(f"_{ending}"):
                named = parse_entities(path.name.removesuffix(ending))
                if named.keys() <= {*self._own, *GRID}:
                    found[path] = named
        return found


def read_json(path: Path) -> dict[str, Any]:
    """A JSON file's top-level object."""
    with reading(path):
        return dict(json.loads(path.read_bytes()))
