"""The account of a study's input: what was read, and what was left out."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Dropped:
    """Something that was left out of an analysis, and why."""

    what: Literal["region", "subject", "run", "rows", "column", "file", "scene"]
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
