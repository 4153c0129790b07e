"""Decide which atlas belongs to which image, and whether it can fit."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from intersubject.errors import InputError
from intersubject.geometry import Grid, Surfaces
from intersubject.geometry.base import Space
from intersubject.io.bids import entities
from intersubject.io.companions import SCAN, closest
from intersubject.io.labels import Labels, may_be_same
from intersubject.thresholds.maps import MIN_COMMON_LABELS
from intersubject.wording import first_few

_ANATOMICAL = ("T1w", "T2w", "anat")
_OWN_SPACES = (*_ANATOMICAL, "func", "boldref", "individual", "orig", "scanner", "fsnative")
_SCANNER_CODE = 1


def on_same_hemisphere(candidates: Sequence[Labels], space: Space) -> list[Labels]:
    """Leave out the files of the other hemisphere, unless there are no others."""

    def fits(labels: Labels) -> bool:
        if not (isinstance(labels.space, Surfaces) and isinstance(space, Surfaces)):
            return True
        own, wanted = labels.space.structures, space.structures
        return any(may_be_same(a.name, b.name) for a in own for b in wanted)

    return [labels for labels in candidates if fits(labels)] or list(candidates)


def own_labels(candidates: Sequence[Labels], path: Path, images: Sequence[Path]) -> Labels:
    """Choose an image's label file from several: by BIDS names, or else by the order given."""
    named = [_entities(labels.path) for labels in candidates]
    if all("sub" in theirs for theirs in named):
        scan = {key: value for key, value in _entities(path).items() if key in SCAN}
        matches = closest(dict(zip(candidates, named, strict=True)), scan)
        if len(matches) != 1:
            raise InputError(
                f"{path} needs one label image with its subject's name, but there are "
                f"{len(matches)} among {first_few((labels.path.name for labels in candidates), 3)}"
            )
        return matches[0]
    subjects = list(dict.fromkeys(map(_subject, images)))
    if len(subjects) != len(candidates) or _subject(path) not in subjects:
        raise InputError(
            f"{len(candidates)} label images cannot be matched to the subjects; give one for all, "
            "or one a subject, named sub-NAME_... or in the subjects' order"
        )
    return candidates[subjects.index(_subject(path))]


def require_one_atlas(candidates: Sequence[Labels]) -> None:
    """Refuse label images that are different atlases, not one atlas in different people."""
    first = set(candidates[0].names.values())
    for labels in candidates[1:]:
        theirs = set(labels.names.values())
        if len(first & theirs) < MIN_COMMON_LABELS * len(first | theirs):
            raise InputError(
                f"{candidates[0].path} and {labels.path} hold different regions; repeat --atlas "
                "only to give each subject or hemisphere its own image of one atlas"
            )


def require_standard_space(path: Path, space: Space, shared: Labels | None, fmriprep: bool) -> None:
    """Refuse an image in a subject's own space, where all are to have one atlas or mask."""
    own = entities(path)
    where = f"space-{own['space']}, which" if own.get("space") in _OWN_SPACES else None
    if shared and "space" not in own and isinstance(space, Grid) and isinstance(shared.space, Grid):
        # Derivatives name every space but the scanner's.
        derived = own.get("desc") == "preproc" and (fmriprep or not space.matches(shared.space))
        if derived or (space.code == _SCANNER_CODE and _tilted(space, shared.space)):
            where = "scanner space, which"
    if where:
        raise InputError(
            f"{path} is in {where} differs from subject to subject, so one atlas or mask cannot "
            "fit all; use images in a standard space, or repeat --atlas with each subject's labels"
        )


def require_same_space(path: Path, space: Space, labels: Labels) -> None:
    """Refuse a subject's own label image if the two files' names give different spaces."""
    own, theirs = entities(path), entities(labels.path)
    if not isinstance(space, Grid) or "sub" not in theirs:
        return
    if "space" not in own and own.get("desc") != "preproc":
        return
    # A segmentation whose name has no space is in that of the anatomical image.
    spaces = own.get("space", "boldref"), theirs.get("space", "T1w")
    if spaces[0] == spaces[1] or set(spaces) <= set(_ANATOMICAL) or space.matches(labels.space):
        return
    raise InputError(
        f"{path} is in space-{spaces[0]} but {labels.path} in space-{spaces[1]}; give label "
        "images in the space of the time series"
    )


def _tilted(first: Grid, second: Grid) -> bool:
    """Whether the axes of one grid are oblique to those of the other."""
    steps = np.abs(np.linalg.solve(second.affine, first.affine)[:3, :3])
    return bool((steps.max(axis=0) < 0.999 * steps.sum(axis=0)).any())


def _entities(path: Path) -> dict[str, str]:
    """A file's entities, with the subject of its folder if its name has none."""
    folders = [parent.name for parent in path.parents[:3] if parent.name.startswith("sub-")]
    return ({"sub": folders[0].removeprefix("sub-")} if folders else {}) | entities(path)


def _subject(path: Path) -> str:
    return _entities(path).get("sub") or str(path)
