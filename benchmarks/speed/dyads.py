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
        # HyPyP takes person × epoch × channel × time.
        stacks = [np.ascontiguousarray(np.array(dyad).mT) for dyad in dyads]
        peers = {
            name: best_time(partial(phase_locking, stacks, backend), budget=3)
            for name, backend in (("HyPyP's PLV", None), ("the same with Numba", "numba"))
        }
        for label, band in ("alpha coherence", ALPHA), ("broadband", None):
            job = partial(isa.analyze_dyads, dyads, tr=1 / RATE, band=band)
            name = f"`analyze_dyads`, {label}, {n_dyads} × {n_channels} channels, thirty 2 s epochs"
            ours = best_time(job, budget=3)
            yield from (Row(name, ours, peer_name, peer) for peer_name, peer in peers.items())
