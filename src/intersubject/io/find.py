"""Decide which files make up a study, and whose run each is."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from intersubject.errors import InputError
from intersubject.io.bids import Entities, extension, loose_entities, stem, without_run
from intersubject.io.formats import FOLDERS
from intersubject.io.ledger import Dropped, files_left_out
from intersubject.io.search import NOT_SERIES, is_companion, is_samples, search
from intersubject.io.selection import Selection, refuse_mixtures

_CONN = re.compile(r"ROI_(Subject\d+)_Condition(\d+)")
_NUMBERED_SUBJECT = re.compile(r"(sub|subj|subject|participant)[_ ]?\d+(?![a-z\d])", re.IGNORECASE)
_PROBE = re.compile(r"[._-](probe)[_-]?(\d+)(?=$|[._-])", re.IGNORECASE)
_HEMISPHERE = re.compile(r"(?:^|[._-])(?:hemi-)?([lr])h?(?=$|[._-])", re.IGNORECASE)
# A run's regions may be spread over files that differ in one of these.
_PARTS = ("hemi", "probe")
# A file that lacks one of these, beside files that have it, is those files joined end to end.
_JOINED_OVER = ("run", "dir")


@dataclass(frozen=True)
class Scan:
    """A file, with what its name says of it.

    Attributes:
        path: The file.
        subject: Whose it is, unless it holds several subjects.
        run: Its run, if it names one.
        entities: Its BIDS entities.
        part: Its hemisphere or probe, where a run's regions are spread over several files.
    """

    path: Path
    subject: str
    run: str | None
    entities: Entities
    part: str | None = None


def find_scans(
    paths: Sequence[Path],
    selection: Selection,
    *,
    two_sides: bool,
    reserved: Collection[Path] = (),
) -> tuple[list[Scan], list[Dropped]]:
    """The files to read, in the order given, and an entry for each other file and lost subject.

    Args:
        paths: Files and folders.
        selection: What the files' names must say.
        two_sides: Whether two files may be of different kinds, or of one subject.
        reserved: Files that are read for another purpose, such as an atlas.
    """
    files, dropped, mentioned = _files(paths, selection.image_format, reserved)
    every = {path: _labels(path) for path in files}
    labels, unselected = selection.apply(every)
    dropped += unselected
    if two_sides and len(labels) == 2:
        names = _distinct_names(list(labels))
        if len(set(names.values())) == 1:
            names = {path: stem(path) for path in labels}
        return [Scan(path, name, None, labels[path]) for path, name in names.items()], dropped
    refuse_mixtures(labels, only_tasks=two_sides)
    scans, joined = _name_scans(labels)
    mentioned |= {f"sub-{own['sub']}" for own in every.values() if "sub" in own}
    lost = sorted(mentioned - {scan.subject for scan in scans})
    if (
        not any("sub" in own or "name" in own for own in labels.values())
        or "sub" in selection.wanted
    ):
        lost = []
    absent = [Dropped("subject", name, "has no file of the kind that is read") for name in lost]
    return scans, [*dropped, *joined, *absent]


def _files(
    paths: Sequence[Path], image_format: str | None, reserved: Collection[Path]
) -> tuple[list[Path], list[Dropped], set[str]]:
    files: list[Path] = []
    dropped: list[Dropped] = []
    mentioned: set[str] = set()
    reserved = {path.resolve() for path in reserved}
    for path in paths:
        if path.is_dir() and extension(path) not in FOLDERS:
            found, passed, subjects = search(path, image_format, reserved)
            files, dropped, mentioned = files + found, dropped + passed, mentioned | subjects
        elif not path.exists():
            raise InputError(f"{path}: there is no such file or folder")
        elif len(paths) > 2 and (is_companion(path) or is_samples(path)):
            dropped.append(Dropped("file", str(path), NOT_SERIES))
        else:
            files.append(path)
    if not files:
        raise InputError("there are no files of time series to read")
    if twice := [path for path, n in Counter(path.resolve() for path in files).items() if n > 1]:
        path = next(path for path in files if path.resolve() == twice[0])
        raise InputError(f"{path}: the same recording is given twice; give each recording once")
    return files, dropped, mentioned


def _labels(path: Path) -> Entities:
    """A file's entities, with what folders and names outside BIDS add."""
    if conn := _CONN.fullmatch(stem(path)):
        return {"name": conn[1], "condition": conn[2]}
    labels = loose_entities(path)
    home = next((p.name for p in path.parents[:3] if re.fullmatch(r"sub-[^_]+", p.name)), None)
    if "sub" not in labels and home:
        labels["name"] = home
    if extension(path) == ".gii" and (side := _HEMISPHERE.search(stem(path))):
        labels["hemi"] = side[1].upper()
    numbered = labels.keys() & {"sub", "name"} or _NUMBERED_SUBJECT.match(path.name)
    if numbered and (probe := _PROBE.search(stem(path))):
        labels["probe"] = probe[2]
    return labels


def _subjects(labels: Mapping[Path, Entities]) -> dict[str, list[Path]]:
    loose = _distinct_names([p for p, own in labels.items() if not {"sub", "name"} & own.keys()])
    # Files such as sub3_probe1 and sub3_probe2 are one person's, not two people's.
    numbers = {path: found[0] for path in loose if (found := _NUMBERED_SUBJECT.match(path.name))}
    spellings = defaultdict(set)
    for path, number in numbers.items():
        spellings[path.parent, number].add(loose[path])
    for path, number in numbers.items():
        if len(spellings[path.parent, number]) > 1:
            loose[path] = loose[path].removesuffix(Path(loose[path]).name) + number
    subjects = defaultdict(list)
    for path, own in labels.items():
        name = f"sub-{own['sub']}" if "sub" in own else own.get("name")
        subjects[name or loose[path]].append(path)
    return subjects


def _name_scans(labels: Mapping[Path, Entities]) -> tuple[list[Scan], list[Dropped]]:
    subjects = _subjects(labels)
    joined = {
        path: "its runs are read from their own files"
        for paths in subjects.values()
        for path in paths
        if any(_is_part_of(labels[other], labels[path]) for other in paths)
    }
    subjects = {name: [p for p in paths if p not in joined] for name, paths in subjects.items()}
    keys = _run_keys([[labels[path] for path in paths] for paths in subjects.values()])
    scans = [
        Scan(path, name, _name(labels[path], keys), labels[path], _name(labels[path], _PARTS))
        for name, paths in subjects.items()
        for path in paths
    ]
    return scans, files_left_out(joined)


def _is_part_of(part: Entities, whole: Entities) -> bool:
    return (
        any(key in part and key not in whole for key in _JOINED_OVER)
        and part.get("ses") == whole.get("ses")
        and all(part.get(key) == whole[key] for key in (*_JOINED_OVER, "acq") if key in whole)
    )


def _run_keys(subjects: Sequence[Sequence[Entities]]) -> list[str]:
    """The entities that tell one run from another."""

    def varies(key: str, within: Sequence[str]) -> bool:
        return any(
            len({_name(own, (*within, key)) for own in files})
            > len({_name(own, within) for own in files})
            for files in subjects
        )

    # Sessions are often named by date, so they pair runs only if someone has more than one.
    keys = ["ses"] if varies("ses", ()) else []
    keys += ["run", *(key for key in ("acq", "dir") if varies(key, ("ses", "run")))]
    single = all(len({_name(own, keys) for own in files}) == 1 for files in subjects)
    return [] if single and any("run" not in files[0] for files in subjects) else keys


def _name(labels: Entities, keys: Sequence[str]) -> str | None:
    return "_".join(f"{key}-{labels[key]}" for key in keys if key in labels) or None


def _distinct_names(paths: list[Path]) -> dict[Path, str]:
    """Name files without their run, and with their folders if those are what tells them apart."""
    names = {path: without_run(path) for path in paths}
    if len(paths) > 2:
        names |= {
            p: _HEMISPHERE.sub("", names[p]).strip("._-") for p in paths if extension(p) == ".gii"
        }
    scans = {(name, _name(_labels(p), ("ses", "run", "hemi"))) for p, name in names.items() if name}
    if len(scans) == len(paths) and len(set(names.values())) > 1:
        return names
    if len({path.absolute().parent for path in paths}) > 1:
        top = os.path.commonpath([path.absolute().parent for path in paths])
        return {p: (p.absolute().parent.relative_to(top) / names[p]).as_posix() for p in paths}
    if len({stem(path) for path in paths}) < len(paths):
        return {path: path.name for path in paths}
    return {path: names[path] or stem(path) for path in paths}
