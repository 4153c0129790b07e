"""Sort a folder's files into the time series to read and those to list as passed over."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from intersubject.errors import InputError
from intersubject.io.bids import entities, extension, stem, suffix
from intersubject.io.companions import GRID
from intersubject.io.formats import FOLDERS, FORMATS, IMAGES, SENSORS
from intersubject.io.ledger import Dropped, files_left_out
from intersubject.io.names import natural_key

NOT_SERIES = "its name says that it is not a time series"

# What cannot be a recording, and is not listed: metadata, figures, code and the like.
_NO_DATA = re.compile(
    r"^(\.|~\$|(readme|changes|license|sha\d+sums)\b|(participants|regions|events)\.)"
    r"|^(edges\.tsv|results\.npz|thumbs\.db|desktop\.ini)$"
    r"|\.(json|html?|svg|png|jpe?g|pdf|md|log|toml|ya?ml|bib|tex|py|ipynb|m|r|sh|[av]mrk|fdt)$",
    re.IGNORECASE,
)
_COMPANION = re.compile(
    r"desc-confounds|_stat-(coverage|alff|peraf|reho)_|\.(dlabel|[pd]scalar|pconn|surf|label|shape)\."
    r"|_(events|outliers|motion|design|relmat|qc|scans|sessions|dseg|mask|boldref|boldmap|xfm"
    r"|censor|confounds|channels|electrodes|optodes|mixing)\.",
    re.IGNORECASE,
)
_NO_SERIES_INSIDE = ("anat", "fmap", "dwi", "figures", "log", "logs", "code", "atlases", "tables")
_SENSOR_SUFFIXES = ("eeg", "ieeg", "meg", "nirs")


def is_companion(path: Path) -> bool:
    """Whether a file's name says that it holds something other than time series."""
    return bool(_NO_DATA.search(path.name) or _COMPANION.search(path.name))


def is_samples(path: Path) -> bool:
    """Whether a file holds BrainVision's samples, which are read through its header."""
    return extension(path) in (".eeg", ".dat") and path.with_suffix(".vhdr").exists()


def search(
    folder: Path, image_format: str | None, reserved: Collection[Path]
) -> tuple[list[Path], list[Dropped], set[str]]:
    """A folder's time series, its other possible recordings, and the subjects that it mentions.

    Args:
        folder: A pipeline's output, or a plain folder.
        image_format: The extension of the images to look for, if an atlas or mask was given.
        reserved: Resolved paths of the files that are read for another purpose.
    """
    inside = [folder] if folder.name.startswith("sub-") else _entries(folder)
    homes = [path for path in inside if _is_folder(path) and path.name.startswith("sub-")]
    others = [path for path in inside if _is_folder(path) and path not in homes]
    nested = [path for home in homes for path in _walk(home)]
    flat = [path for path in inside if not _is_folder(path)]
    if not any(map(_is_readable, nested + flat)):
        nested, others = [*nested, *(path for other in others for path in _walk(other))], []
    subjects = {home.name.partition("_")[0] for home in homes}
    subjects |= {f"sub-{own['sub']}" for path in flat if "sub" in (own := entities(path))}

    nested, flat = ([p for p in paths if _is_candidate(p, reserved)] for paths in (nested, flat))
    reasons = {path: _fault(path) for path in nested + flat}
    nested, flat = ([path for path in paths if not reasons[path]] for paths in (nested, flat))
    chosen = _one_kind(nested, flat, image_format)
    if not chosen:
        why = next((f" ({path.name}: {reason})" for path, reason in reasons.items() if reason), "")
        raise InputError(
            f"{folder}: the folder holds no time series, nor sub-* folders that do{why}"
        )
    reasons |= dict.fromkeys(_other_formats(chosen), "it is read in another format")
    read = [path for path in chosen if not reasons[path]]
    for path in reasons.keys() - set(chosen):
        reasons[path] = reasons[path] or f"only files like {read[0].name} are read"
    unsearched = [one for one in others if any(_is_candidate(p, reserved) for p in _walk(one))]
    reasons |= dict.fromkeys(unsearched, "only folders named sub-* are searched")
    return read, files_left_out(reasons), subjects


def _entries(folder: Path) -> list[Path]:
    paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    kept = (path for path in paths if path.name not in _NO_SERIES_INSIDE)
    return sorted(kept, key=lambda path: natural_key(path.name))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and extension(path) not in FOLDERS


def _walk(folder: Path) -> Iterator[Path]:
    for path in _entries(folder):
        yield from _walk(path) if _is_folder(path) else [path]


def _is_readable(path: Path) -> bool:
    return extension(path) in FORMATS and not is_companion(path)


def _is_candidate(path: Path, reserved: Collection[Path]) -> bool:
    """Whether a file might be a recording. Only a BIDS name is trusted to say that it is not."""
    if _NO_DATA.search(path.name) or (reserved and path.resolve() in reserved):
        return False
    return not is_samples(path) and not (_COMPANION.search(path.name) and entities(path))


def _fault(path: Path) -> str:
    if _COMPANION.search(path.name):
        return NOT_SERIES
    return "" if extension(path) in FORMATS else "its format is not read"


def _one_kind(nested: list[Path], flat: list[Path], image_format: str | None) -> list[Path]:
    """Pipelines write several kinds of file for each run, of which one is to be read."""
    derived = nested + [path for path in flat if nested and "sub" in entities(path)]
    bold = [path for path in derived if suffix(path) == "bold"]
    tables = [path for path in derived if extension(path) not in IMAGES[1:]]
    if image_format:
        images = [
            [p for p in paths if extension(p) == image_format] for paths in (bold, flat, nested)
        ]
    else:
        images = []
    kinds = (
        *images,
        [path for path in derived if suffix(path) == "timeseries"],
        *([path for path in bold if extension(path) == kind] for kind in IMAGES[1:]),
        [p for p in derived if suffix(p) in _SENSOR_SUFFIXES and extension(p) in SENSORS],
        _alike(flat) if len(flat) > len(tables) else [],
        tables,
        flat,
    )
    return next((paths for paths in kinds if paths), [])


def _alike(paths: list[Path]) -> list[Path]:
    """In a plain folder, leave out what is named and saved unlike the recordings."""
    paths = [path for path in paths if extension(path) != ".nii"] or paths
    named = {path for path in paths if "sub" in entities(path)}
    if len(named) > max(1, len(paths) / 2):
        return [path for path in paths if path.name.lower().startswith("sub") or path in named]
    (usual, shape), count = Counter((extension(p), _shape(p)) for p in paths).most_common(1)[0]
    if count == sum(extension(path) == usual for path in paths) > 1:
        return [path for path in paths if _shape(path) == shape]
    return paths


def _shape(path: Path) -> str:
    return re.sub(r"\d+", "0", stem(path))


def _other_formats(paths: Sequence[Path]) -> list[Path]:
    """The files that repeat another in a less preferred format."""
    copies = defaultdict(list)
    for path in paths:
        name = re.sub(rf"_({'|'.join(GRID)})-[^_]+", "", stem(path))
        copies[path.parent, name].append(path)
    spare = []
    for same in copies.values():
        best = min(map(_preference, same))
        spare += [path for path in same if _preference(path) != best]
    return spare


def _preference(path: Path) -> tuple[int, bool]:
    return FORMATS.index(extension(path)), not extension(path).endswith(path.suffix.lower())
