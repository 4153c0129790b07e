"""Whole commands, from a cold start of the interpreter."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.harness import Row, best_time, data_folder


def timed(*arguments, repeats=2, **environment):
    line = [sys.executable, "-m", "intersubject", *map(str, arguments)]
    options = {"check": True, "capture_output": True, "env": os.environ | environment}
    return best_time(lambda: subprocess.run(line, **options), repeats=repeats)


def rows(quick):
    yield Row("`--help`", timed("--help", repeats=7))
    with tempfile.TemporaryDirectory() as scratch:
        out = "--out", Path(scratch, "results"), "--overwrite"
        cache = str(Path(scratch, "compiled"))
        first = timed("demo", *out, repeats=1, NUMBA_CACHE_DIR=cache)
        later = timed("demo", *out, NUMBA_CACHE_DIR=cache)
        yield Row("`demo`", later)
        yield Row("the first `demo`, which compiles", first)
        folder = data_folder()
        if quick or folder is None:
            return
        forrest = sorted(folder.glob("studyforrest/*.csv.gz"))
        events = sorted(folder.glob("studyforrest/events/*.tsv"))
        scenes = [part for path in events for part in ("--events", path)]
        song = folder / "song/sitcomep1.npz", "--regions", folder / "song/regions.tsv"
        for name, arguments in {
            "`check`, studyforrest": ("check", *forrest),
            "`run`, studyforrest": ("run", *forrest, *out),
            "`run`, two studyforrest files": ("run", forrest[0], forrest[4], *out),
            "`run`, Song sitcom with coordinates": ("run", *song, *out),
            "`report`, the same": ("report", out[1]),
            "`isc`, Song sitcom": ("isc", *song, *out),
            "`isfc`, Song sitcom": ("isfc", *song, *out),
            "`scenes`, studyforrest": (
                *("scenes", *forrest, *scenes),
                *("--column", "major_location", "--tr", 2, *out),
            ),
        }.items():
            yield Row(name, timed(*arguments))
