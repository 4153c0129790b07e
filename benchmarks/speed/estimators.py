"""The estimators at ten times the rows, and at ten times the columns."""

from functools import partial

import numpy as np

import intersubject as isa
from benchmarks.speed.harness import Row, traced
from benchmarks.speed.problems import correlation, planted_pair


def jobs(n_rows, width):
    """Return each job on a pair with ten edges. The penalty stands clear of the noise."""
    x, y = planted_pair(n_rows, width, 10, factors=3)
    matrix, groups, _ = correlation(x, y)
    subjects = [x, y, x[::-1], y[::-1]]
    return {
        "strings": partial(isa.strings, matrix, groups, 0.25),
        "Strings": partial(isa.Strings(0.25).fit, x, y),
        "StringsCV": partial(isa.StringsCV().fit, x, y),
        "strings_shared": partial(isa.strings_shared, subjects, 0.1),
        "cross_block": partial(isa.cross_block, x, y),
        "kendall_correlation": partial(isa.kendall_correlation, x),
        "untangle and chord": partial(
            isa.infer_edges, x, y, "untangle-and-chord", independent=True
        ),
    }


def rows(quick):
    n_rows, width = (60, 12) if quick else (600, 100)
    usual = jobs(n_rows, width)
    for job in usual.values():
        job()  # Loads the compiled code.
    before = {name: traced(job) for name, job in usual.items()}
    for what, scale in ("rows", (10, 1)), ("columns", (1, 2 if quick else 10)):
        size = np.multiply((n_rows, width), scale)
        for name, job in jobs(*size).items():
            label = f"{name}, {n_rows} × {width} a subject"
            yield Row(label, before[name], f"{max(scale)} times the {what}", traced(job))
