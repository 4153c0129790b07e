"""The default edge tests: a group beside BrainIAK's plain ISFC, and how they scale."""

from functools import partial

import numpy as np

import intersubject as isa
from benchmarks.speed.harness import Row, best_time, data_folder, isolated
from benchmarks.speed.marginal import brainiak


def time_group(n_subjects, n_rows, width):
    made = isa.simulate.fmri_subjects(n_subjects, n_rows, width, n_edges=4)
    return best_time(partial(isa.infer_group_edges, made.subjects), _found)


def wide_study(width):
    """Return 20 people × 600 rows, in whom every region follows a signal of its own."""
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((600, width), np.float32)
    return [0.5 * shared + rng.standard_normal(shared.shape, np.float32) for _ in range(20)]


def beside_brainiak(name, subjects):
    peer = best_time(partial(brainiak, "isfc", np.dstack(subjects)))
    edges = best_time(partial(isa.infer_group_edges, subjects), _found)
    yield Row(f"`infer_group_edges`, {name}", edges, "BrainIAK's plain ISFC", peer, 2)
    whole = best_time(partial(isa.analyze, subjects), lambda analysis: _found(analysis.edges))
    yield Row(f"`analyze`, {name}", whole, "BrainIAK's plain ISFC", peer, 1)


def rows(quick):
    folder = data_folder()
    if quick or folder is None:
        yield from beside_brainiak("simulated", isa.simulate.fmri_subjects().subjects)
    else:
        sitcom = np.load(folder / "song/sitcomep1.npz")["timeseries"].astype(float)
        yield from beside_brainiak("Song sitcom", list(sitcom))
    for width in () if quick else (1000, 2000):
        yield from beside_brainiak(f"20 × 600 × {width:,}", wide_study(width))

    n_subjects, n_rows, width = (3, 100, 8) if quick else (10, 1600, 200)
    base = isolated(time_group, n_subjects, n_rows, width)
    for more, shape in [
        ("subjects", (10 * n_subjects, n_rows, width)),
        ("time points", (n_subjects, 10 * n_rows, width)),
    ]:
        label = f"`infer_group_edges`, ten times the {more}"
        yield Row(label, isolated(time_group, *shape), "ours at a tenth", base, 1 / 12)


def _found(edges):
    return f"{edges.n_significant} edges"
