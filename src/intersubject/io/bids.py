"""What a file's name says: its format, and its BIDS entities."""

import re
from pathlib import Path

_ENTITY = re.compile(r"(?:^|_)([a-zA-Z]+)-([a-zA-Z0-9+-]+)(?=_|$)")
_EXTENSION = re.compile(r"((?:\.[pd]tseries)?\.\w+?)(\.gz|\.bz2|\.xz)?$", re.IGNORECASE)


def extension(path: Path) -> str:
    """The format's extension in lower case, without that of any compression."""
    found = _EXTENSION.search(path.name)
    return found[1].lower() if found else ""


def stem(path: Path) -> str:
    """A file's name without its format and compression."""
    return _EXTENSION.sub("", path.name)


def entities(path: Path) -> dict[str, str]:
    """The key-value pairs in a name: `sub-01_run-02_bold.csv` has sub 01 and run 2."""
    return dict(entity(key, value) for key, value in _ENTITY.findall(stem(path)))


def entity(key: str, value: str) -> tuple[str, str]:
    """One spelling for each pair. Pipelines call an atlas `atlas` or `seg`, by version."""
    key = "atlas" if key.lower() == "seg" else key.lower()
    return key, str(int(value)) if key == "run" and value.isdecimal() else value


def companion(path: Path, ending: str) -> Path | None:
    """The file beside `path` whose name has this ending and the most of its entities."""
    own = entities(path)
    scan = {key: own.get(key) for key in ("sub", "ses", "task", "run")}
    matches = []
    for other in sorted(path.parent.glob(f"*{ending}")):
        theirs = entities(other)
        if f"desc-{theirs.get('desc')}_" in ending:
            del theirs["desc"]
        if theirs.items() <= own.items() and all(theirs.get(key) == scan[key] for key in scan):
            matches.append((len(theirs), other))
    return max(matches)[1] if own and matches else None
