"""What a BIDS file name says."""

import re
from pathlib import Path

_ENTITY = re.compile(r"(?:^|_)([a-zA-Z]+)-([a-zA-Z0-9+-]+)(?=_|\.|$)")
_EXTENSIONS = re.compile(r"(\.(ptseries|dtseries))?\.\w+(\.(gz|bz2|xz))?$", re.IGNORECASE)


def entities(path: Path) -> dict[str, str]:
    """The key-value pairs in a name: `sub-01_run-2_bold.csv` has sub 01 and run 2."""
    found = {key.lower(): value for key, value in _ENTITY.findall(path.name)}
    if "seg" in found:
        found["atlas"] = found.pop("seg")
    if found.get("run", "").isdecimal():
        found["run"] = str(int(found["run"]))
    return found


def stem(path: Path) -> str:
    """A file's name without its format and compression."""
    return _EXTENSIONS.sub("", path.name)
