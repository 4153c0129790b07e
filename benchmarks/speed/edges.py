"""The default edge tests: a group beside BrainIAK's plain ISFC, and how they scale."""

from functools import partial

import numpy as np

import intersubject as isa
from benchmarks.speed.harness import Row, best_time, data_folder, isolated
from benchmarks.speed.marginal import brainiak


def time_group(n_subjects, n_rows, width):
    made = isa.simulate.fmri_subjects(n_subjects, n_rows, width, n_edges=4)
    return best_time(partial(isa.infer_group_edges, made.subjects), _found)


def rows(quick):
    folder = data_folder()
    if quick or folder is None:
        name, subjects = "simulated", isa.simulate.fmri_subjects().subjects
    else:
        name = "Song sitcom"
        subjects = list(np.load(folder / "song/sitcomep1.npz")["timeseries"].astype(float))
    ours = best_time(partial(isa.infer_group_edges, subjects), _found)
    peer = best_time(partial(brainiak, "isfc", np.dstack(subjects)))
    yield Row(f"`infer_group_edges`, {name}", ours, "BrainIAK's plain ISFC", peer, 2)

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
