"""The default edge tests of a group, beside BrainIAK's plain ISFC."""

from functools import partial

import numpy as np

import intersubject as isa
from benchmarks.speed.harness import Row, best_time, data_folder
from benchmarks.speed.marginal import brainiak


def wide_study(width):
    """Return 20 people × 600 rows, in whom every region follows a signal of its own."""
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((600, width), np.float32)
    return [0.5 * shared + rng.standard_normal(shared.shape, np.float32) for _ in range(20)]


def beside_brainiak(name, subjects):
    timed = partial(best_time, repeats=3, budget=4.0)
    peer = timed(partial(brainiak, "isfc", np.dstack(subjects)))
    edges = timed(partial(isa.infer_group_edges, subjects), _found)
    yield Row(f"`infer_group_edges`, {name}", edges, "BrainIAK's plain ISFC", peer)
    whole = timed(partial(isa.analyze, subjects), lambda analysis: _found(analysis.edges))
    yield Row(f"`analyze`, {name}", whole, "BrainIAK's plain ISFC", peer)


def rows(quick):
    folder = data_folder()
    if quick or folder is None:
        yield from beside_brainiak("simulated", isa.simulate.fmri_subjects().subjects)
    else:
        sitcom = np.load(folder / "song/sitcomep1.npz")["timeseries"].astype(float)
        yield from beside_brainiak("Song sitcom", list(sitcom))
    for width in () if quick else (1000, 2000):
        yield from beside_brainiak(f"20 × 600 × {width:,}", wide_study(width))


def _found(edges):
    return f"{edges.n_significant} edges"
