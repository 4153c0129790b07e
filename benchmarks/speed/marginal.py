"""ISC, ISFC and their tests beside BrainIAK."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

import intersubject as isa
from benchmarks.speed.harness import Measurement, Row, best_time, data_folder, isolated
from intersubject.analyses.correlation.tests import isc_test

PEER_SURROGATES = 3


def simulated(n_subjects, n_rows, n_regions):
    """Subjects who share a signal."""
    random = np.random.default_rng(0)
    draw = partial(random.standard_normal, (n_rows, n_regions), np.float32)
    shared = draw() / 2
    return [shared + draw() for _ in range(n_subjects)]


def rows(quick: bool):
    folder = data_folder()
    if quick or folder is None:
        name, subjects = "simulated", simulated(*((6, 60, 8) if quick else (26, 1486, 200)))
    else:
        name = "Song sitcom"
        subjects = list(np.load(folder / "song/sitcomep1.npz")["timeseries"].astype(float))
    stack = np.dstack(subjects)

    for pairwise, job in product((False, True), ("isc", "isfc")):
        ours = partial(getattr(isa, job), subjects, pairwise=pairwise)
        options = {"vectorize_isfcs": False} if job == "isfc" else {}
        peer = best_time(
            partial(brainiak, job, stack, pairwise=pairwise, **options),
            partial(_agreement, ours()),
            repeats=3,
        )
        kind = "pairwise" if pairwise else "leave-one-out"
        yield Row(f"{kind} {job.upper()}, {name}", best_time(ours), "BrainIAK", peer)

    for method, job in ("time-shift", "timeshift_isc"), ("phase", "phaseshift_isc"):
        # The difference between two runs leaves out BrainIAK's one-off ISC.
        few, more = (
            best_time(partial(brainiak, job, stack, n_shifts=n), repeats=1)
            for n in (1, 1 + PEER_SURROGATES)
        )
        seconds = few.seconds + (more.seconds - few.seconds) / PEER_SURROGATES * 999
        peer = replace(more, seconds=seconds, note=f"scaled from {PEER_SURROGATES} surrogates")
        ours = best_time(partial(isc_test, subjects, method), repeats=3)
        yield Row(f"{method} test of ISC, 1,000 surrogates, {name}", ours, "BrainIAK", peer)

    n_voxels = 1000 if quick else 100_000
    label = f"ISC, {n_voxels:,} voxels × 20 subjects × 300 time points"
    ours, loaded = (isolated(_voxels, n_voxels, analyse) for analyse in (True, False))
    yield Row(label, ours, "one pass over the input", loaded)


def brainiak(job, stack, **options):
    from brainiak import isc

    return getattr(isc, job)(stack, **options)


def _agreement(ours, theirs):
    difference = np.abs(ours - theirs).max()
    if not difference < 1e-5:
        raise ValueError(f"the values differ by {difference:.1e}")
    return f"within {difference:.0e}"


def _voxels(n_voxels, analyse) -> Measurement:
    subjects = simulated(20, 300, n_voxels)
    return best_time(lambda: isa.isc(subjects) if analyse else [x.sum() for x in subjects])
