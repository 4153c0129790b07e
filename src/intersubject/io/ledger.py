"""The account of a study's input: what was read, and what was left out."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# A pipeline's folder may hold tens of thousands of files that are left out for one reason.
_MOST_FILES_NAMED = 20


@dataclass(frozen=True)
class Dropped:
    """Something that was left out of an analysis, and why."""

    what: Literal["region", "subject", "run", "rows", "column", "file", "scene", "line"]
    name: str
    reason: str


@dataclass(frozen=True)
class InputFile:
    """A file that was read."""

    path: str
    sha256: str


def checksum(path: Path) -> InputFile:
    """A file's path and SHA-256. A recording that is a folder is summed over its files."""
    if path.is_dir():
        sums = "".join(checksum(inner).sha256 for inner in sorted(path.iterdir()))
        return InputFile(str(path), hashlib.sha256(sums.encode()).hexdigest())
    with path.open("rb") as file:
        return InputFile(str(path), hashlib.file_digest(file, "sha256").hexdigest())


def files_left_out(reasons: Mapping[Path, str]) -> list[Dropped]:
    """An entry for each file that has a reason, or one with a count for very many that share it."""
    files = defaultdict(list)
    for path, reason in reasons.items():
        if reason:
            files[reason].append(str(path))
    dropped = []
    for reason, names in files.items():
        if len(names) > _MOST_FILES_NAMED:
            names = [f"{names[0]} and {len(names) - 1:,} more"]
        dropped += [Dropped("file", name, reason) for name in names]
    return dropped
