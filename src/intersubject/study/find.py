"""Decide which files make up a study, and whose run each is."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from intersubject.errors import InputError
from intersubject.io.bids import entities, entity, extension, stem
from intersubject.io.read import FORMATS
from intersubject.study.regions import natural_key
from intersubject.study.study import Dropped
from intersubject.wording import first_few

# Files that differ in one of these are different data, not more of the same.
_VARIANTS = {
    "task": ("tasks", "--task"),
    "atlas": ("atlases", "--atlas"),
    "desc": ("denoising variants", "--denoise"),
}
_OTHER_VARIANTS = ("space", "res", "den", "stat", "echo", "part", "rec", "ce", "hemi", "condition")
_ABSENT = "none"
_NOT_SERIES = re.compile(
    r"^(\.|readme|participants\.|regions\.)|desc-confounds|\.json$"
    r"|_(events|outliers|motion|design|relmat|qc|scans|sessions|dseg|mask|boldref)\.",
    re.IGNORECASE,
)
_LOOSE_ENTITY = re.compile(r"(?:^|[_\-. ]|(?<=\d))(run|ses)(?:sion)?[_\- ]?(\d+)", re.IGNORECASE)
_CONN = re.compile(r"ROI_(Subject\d+)_Condition(\d+)")


@dataclass(frozen=True)
class Scan:
    """A file, with the subject and the run that its name gives it."""

    path: Path
    subject: str
    run: str | None


def find_scans(
    paths: Sequence[Path], select: Mapping[str, str], *, images: bool, two_sides: bool
) -> tuple[list[Scan], list[Dropped]]:
    """The files to read, in the order given, and those passed over.

    Args:
        paths: Files and folders.
        select: The entities that the files' names must have.
        images: Whether to look for images in folders, rather than for time series.
        two_sides: Whether two files may be of different kinds, or of one subject.
    """
    files, dropped = [], []
    for path in paths:
        if path.is_dir():
            files += _search(path, images)
        elif not path.exists():
            raise InputError(f"{path}: there is no such file or folder")
        elif len(paths) > 2 and _NOT_SERIES.search(path.name):
            dropped.append(Dropped("file", str(path), "its name says that it is not a time series"))
        else:
            files.append(path)
    if not files:
        raise InputError("there are no files of time series to read")
    seen = set()
    for path in files:
        if path.resolve() in seen:
            raise InputError(f"{path}: the same recording is given twice; give each recording once")
        seen.add(path.resolve())

    labels = _select({path: _labels(path) for path in files}, select)
    if two_sides and len(labels) == 2:
        names = _distinct_names(list(labels))
        if len(set(names.values())) == 1:
            names = {path: stem(path) for path in labels}
        return [Scan(path, name, None) for path, name in names.items()], dropped
    # Outside BIDS, a name such as part-1 may well be a participant's.
    bids = any({"sub", "name"} & own.keys() for own in labels.values())
    variants = [*_VARIANTS, *(_OTHER_VARIANTS if bids else ())]
    _refuse_mixtures(labels, ["task"] if two_sides else variants)
    return _name_scans(labels, dropped), dropped


def scan_of(path: Path) -> Scan | None:
    """Whose file this is, if it has a BIDS name."""
    labels = entities(path)
    run = _run_name(labels, ("ses", "run"))
    return Scan(path, f"sub-{labels['sub']}", run) if "sub" in labels else None


def _search(folder: Path, images: bool) -> list[Path]:
    """A derivatives folder's time series, or else the readable files in a plain folder."""
    roots = [folder] if folder.name.startswith("sub-") else folder.glob("sub-*/")
    nested = [path for root in roots for path in root.rglob("*") if _may_be_series(path)]
    bold = [path for path in nested if extension(path) == ".nii" and stem(path).endswith("_bold")]
    series = [path for path in nested if stem(path).endswith("_timeseries")]
    found = (
        (bold if images else [])
        or [path for path in series if extension(path) == ".tsv"]
        or series
        or bold
        or [path for path in folder.iterdir() if _may_be_series(path)]
        or [path for path in nested if extension(path) != ".nii"]
    )
    if not found:
        raise InputError(f"{folder}: the folder holds no time series, nor sub-* folders that do")
    return sorted(found, key=lambda path: natural_key(str(path)))


def _may_be_series(path: Path) -> bool:
    return extension(path) in FORMATS and not _NOT_SERIES.search(path.name) and not path.is_dir()


def _labels(path: Path) -> dict[str, str]:
    """A file's entities, with what folders and names outside BIDS add."""
    labels = entities(path)
    if conn := _CONN.fullmatch(stem(path)):
        return {"name": conn[1], "condition": conn[2]}
    for key, number in _LOOSE_ENTITY.findall(stem(path)):
        labels.setdefault(*entity(key, number))
    if "sub" not in labels and (folder := _subject_folder(path)):
        labels["name"] = folder
    return labels


def _subject_folder(path: Path) -> str | None:
    return next((p.name for p in path.parents[:3] if re.fullmatch(r"sub-[^_]+", p.name)), None)


def _select(
    labels: dict[Path, dict[str, str]], select: Mapping[str, str]
) -> dict[Path, dict[str, str]]:
    for key, value in (entity(key, str(value)) for key, value in select.items()):
        wanted = {entity(key, part.removeprefix(f"{key}-"))[1].lower() for part in value.split(",")}
        chosen = {p: own for p, own in labels.items() if own.get(key, _ABSENT).lower() in wanted}
        if not chosen:
            raise InputError(f"no file has {key}-{value}; the files have {_listed(labels, key)}")
        labels = chosen
    return labels


def _listed(labels: dict[Path, dict[str, str]], key: str) -> str:
    return first_few(
        sorted({own.get(key, _ABSENT) for own in labels.values()}, key=natural_key), 30
    )


def _refuse_mixtures(labels: dict[Path, dict[str, str]], keys: Sequence[str]) -> None:
    mixed = []
    for key in keys:
        if len({own.get(key, _ABSENT) for own in labels.values()}) > 1:
            what, option = _VARIANTS.get(key, (f"values of {key}", f"--select {key}=..."))
            mixed.append(f"several {what} ({_listed(labels, key)}): choose one with {option}")
    if mixed:
        raise InputError(f"the files hold {'; and '.join(mixed)}")


def _name_scans(labels: dict[Path, dict[str, str]], dropped: list[Dropped]) -> list[Scan]:
    loose = _distinct_names([p for p, own in labels.items() if not {"sub", "name"} & own.keys()])
    subjects = defaultdict(list)
    for path, own in labels.items():
        subjects[f"sub-{own['sub']}" if "sub" in own else own.get("name") or loose[path]].append(
            path
        )

    def varies(key: str, within: Sequence[str]) -> bool:
        return any(
            len({_run_name(labels[path], (*within, key)) for path in paths})
            > len({_run_name(labels[path], within) for path in paths})
            for paths in subjects.values()
        )

    # Sessions are often named by date, so they pair runs only if someone has more than one.
    keys = ["ses"] if varies("ses", ()) else []
    keys += ["run", *(key for key in ("acq", "dir") if varies(key, ("ses", "run")))]
    if all(len(paths) == 1 for paths in subjects.values()) and any(
        "run" not in own for own in labels.values()
    ):
        keys = []
    scans = []
    for subject, paths in subjects.items():
        with_runs = {labels[path].get("ses") for path in paths if "run" in labels[path]}
        for path in paths:
            if "run" not in labels[path] and labels[path].get("ses") in with_runs:
                dropped.append(Dropped("file", str(path), "its runs are read from their own files"))
            else:
                scans.append(Scan(path, subject, _run_name(labels[path], keys)))
    return scans


def _run_name(labels: Mapping[str, str], keys: Sequence[str]) -> str | None:
    return "_".join(f"{key}-{labels[key]}" for key in keys if key in labels) or None


def _distinct_names(paths: list[Path]) -> dict[Path, str]:
    """Name files without their run, and with their folders if those are what tells them apart."""
    names = {path: _LOOSE_ENTITY.sub("", stem(path)).strip("_-. ") for path in paths}
    scans = {
        (name, _run_name(_labels(path), ("ses", "run"))) for path, name in names.items() if name
    }
    if len(scans) == len(paths) and len(set(names.values())) > 1:
        return names
    if len({path.absolute().parent for path in paths}) > 1:
        top = os.path.commonpath([path.absolute().parent for path in paths])
        return {p: (p.absolute().parent.relative_to(top) / names[p]).as_posix() for p in paths}
    if len({stem(path) for path in paths}) < len(paths):
        return {path: path.name for path in paths}
    return {path: names[path] or stem(path) for path in paths}
