"""What a file's name says: its format, and its BIDS entities."""

import re
from pathlib import Path

Entities = dict[str, str]

# A dot may be part of a value, as in giga_connectome's desc-denoiseScrubbing.2.
_ENTITY = re.compile(r"(?:^|_)([a-zA-Z]+)-((?:[a-zA-Z0-9+-]|\.\d)+)(?=_|$)")
_LOOSE_ENTITY = re.compile(r"(?:^|[_\-. ]|(?<=\d))(run|ses)(?:sion)?[_\- ]?(\d+)", re.IGNORECASE)
_EXTENSION = re.compile(
    r"(?:\.(?:func|time)(?=\.gii))?"
    r"((?:\.(?:[pd]tseries|[pd]scalar|dlabel|pconn)(?=\.nii)|\.(?:surf|label|shape)(?=\.gii))?\.\w+?)"
    r"(\.gz|\.bz2|\.xz)?$",
    re.IGNORECASE,
)


def extension(path: Path) -> str:
    """The format's extension in lower case, without that of any compression."""
    found = _EXTENSION.search(path.name)
    return found[1].lower() if found else ""


def stem(path: Path) -> str:
    """A file's name without its format and compression."""
    return _EXTENSION.sub("", path.name)


def suffix(path: Path) -> str:
    """The last part of a name, which in BIDS says what the file holds: `bold`, `events`."""
    return stem(path).rpartition("_")[2]


def entities(path: Path) -> Entities:
    """The key-value pairs in a name: `sub-01_run-02_bold.csv` has sub 01 and run 2."""
    return parse_entities(stem(path))


def parse_entities(name: str) -> Entities:
    """The key-value pairs in a name that has no extension, such as a run's."""
    return dict(entity(key, value) for key, value in _ENTITY.findall(name))


def loose_entities(path: Path) -> Entities:
    """A file's entities, and also the run and session of a name such as `anna_run2.csv`."""
    loose = dict(entity(key, number) for key, number in _LOOSE_ENTITY.findall(stem(path)))
    return loose | entities(path)


def without_run(path: Path) -> str:
    """A file's stem without its run and session."""
    return _LOOSE_ENTITY.sub("", stem(path)).strip("_-. ")


def entity(key: str, value: str) -> tuple[str, str]:
    """One spelling for each pair. Pipelines call an atlas `atlas` or `seg`, by version."""
    key = "atlas" if key.lower() == "seg" else key.lower()
    return key, str(int(value)) if key == "run" and value.isdecimal() else value
