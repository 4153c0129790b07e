"""Dyads' edges with their p-values, beside HyPyP's phase-locking value without any test."""

from functools import partial

import numpy as np

import intersubject as isa
from benchmarks.speed.harness import Row, best_time

RATE, ALPHA = 125, (8, 12)


def phase_locking(dyads, optimization):
    from hypyp import analyses

    for dyad in dyads:
        analytic = analyses.compute_freq_bands(dyad, RATE, {"alpha": list(ALPHA)})
        analyses.compute_sync(analytic, "plv", optimization=optimization)


def rows(quick):
    for n_dyads, n_channels in [(1, 4)] if quick else [(1, 19), (1, 64), (30, 19), (30, 64)]:
        dyads = [
            tuple(np.split(person, 30) for person in dyad)
            for dyad in isa.simulate.eeg_dyads(n_dyads, 60, n_channels)
        ]
        # HyPyP takes person × epoch × channel × time. Its faster backend is the one compared.
        stacks = [np.ascontiguousarray(np.array(dyad).mT) for dyad in dyads]
        tries = [best_time(partial(phase_locking, stacks, o), budget=4) for o in (None, "numba")]
        peer = min(tries, key=lambda one: (bool(one.failure), one.seconds))
        for label, band in ("alpha coherence", ALPHA), ("broadband", None):
            job = partial(isa.analyze_dyads, dyads, tr=1 / RATE, band=band)
            name = f"`analyze_dyads`, {label}, {n_dyads} × {n_channels} channels, thirty 2 s epochs"
            yield Row(
                name, best_time(job, budget=4), "HyPyP's PLV", peer, 3 if n_dyads == 1 else None
            )
