"""Read a study from files."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from intersubject.files.bids import entities, stem
from intersubject.files.read import read_recordings
from intersubject.parallel import parallel_map
from intersubject.recordings.assemble import assemble
from intersubject.recordings.study import Study


def read_study(
    paths: Iterable[str | PathLike[str]],
    *,
    match_regions: bool = True,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Study:
    """Read files: one a subject, BIDS-named runs, or a stack of subjects."""
    files = sorted(map(Path, paths))
    subjects = defaultdict(list)
    for path, recordings in zip(files, parallel_map(read_recordings, files), strict=True):
        label = entities(path).get("sub")
        for run in recordings:
            subjects[run.subject or (f"sub-{label}" if label else stem(path))].append(run)
    if progress:
        progress(len(files), len(files))
    return assemble(subjects, match_regions=match_regions, trim=trim, confounds=confounds, tr=tr)
