"""Accuracy, speed and error rate of functional alignment, beside BrainIAK and fastsrm.

python -m benchmarks.alignment accuracy|speed|nulls

`accuracy` and `nulls` read sherlock/pmc.npz in the folder that INTERSUBJECT_TEST_DATA names.
BrainIAK's model needs an MPI library, such as PyPI's mpich.
"""

import contextlib
import io
import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy.stats import zscore

import intersubject as isa
from intersubject.estimators.shared_response import SharedResponse
from intersubject.study.align import align

COMPONENTS = 20
SEGMENT = 6


def sherlock():
    path = Path(os.environ["INTERSUBJECT_TEST_DATA"]) / "sherlock" / "pmc.npz"
    return np.load(path)["timeseries"].astype(np.float32)


def matching_accuracy(subjects):
    """How often a subject's segment is most like the others' mean at the same moment."""
    subjects = zscore(np.array(subjects), axis=1)
    count = subjects.shape[1] - SEGMENT + 1
    apart = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))

    def segments(series):
        return zscore(np.hstack([series[i : i + count] for i in range(SEGMENT)]), axis=1)

    hits = []
    for own in subjects:
        likeness = segments(own) @ segments(subjects.sum(axis=0) - own).T
        likeness[(apart > 0) & (apart < SEGMENT)] = -np.inf
        hits.append(likeness.argmax(axis=1) == np.arange(count))
    return 100 * np.mean(hits)


def fitters(subjects):
    """Functions that return each subject's voxel × component maps. Peers run ten rounds."""
    from brainiak.funcalign.srm import SRM, DetSRM
    from fastsrm.identifiable_srm import IdentifiableFastSRM

    turned = [np.ascontiguousarray(series.T) for series in subjects]

    def fastsrm(method, use_pca):
        model = IdentifiableFastSRM(method, COMPONENTS, n_iter=10, use_pca=use_pca)
        with contextlib.redirect_stdout(io.StringIO()):
            return model.fit(turned).basis_list

    wide = subjects[0].shape[1] > 10 * len(subjects[0])
    return {
        "intersubject": lambda: [w.T for w in SharedResponse(COMPONENTS).fit(subjects).components_],
        "fastsrm, probabilistic": lambda: fastsrm("prob", wide),
        "fastsrm, deterministic": lambda: fastsrm("det", wide),
        "BrainIAK SRM": lambda: SRM(features=COMPONENTS).fit(turned).w_,
        "BrainIAK DetSRM": lambda: DetSRM(features=COMPONENTS).fit(turned).w_,
    }


def accuracy():
    halves = [zscore(half, axis=1) for half in np.split(sherlock(), 2, axis=1)]
    for name, (fitted, tested) in ("first", halves), ("second", halves[::-1]):
        print(f"fitted on the {name} half; voxels as they are: {matching_accuracy(tested):.1f}%")
        for method, fit in fitters(list(fitted)).items():
            aligned = [series @ maps for series, maps in zip(tested, fit(), strict=True)]
            print(f"  {method}: {matching_accuracy(aligned):.1f}%")


def speed():
    random = np.random.default_rng(0)
    film = random.standard_normal((473, COMPONENTS), np.float32)
    large = [
        film @ random.standard_normal((COMPONENTS, 50_000), np.float32) / 10
        + random.standard_normal((473, 50_000), np.float32)
        for _ in range(8)
    ]
    for subjects in sherlock()[:, :473], large:
        subjects = [zscore(series) for series in subjects]
        print(f"{len(subjects)} subjects × {subjects[0].shape[1]:,} voxels × 473 rows")
        for method, fit in fitters(subjects).items():
            seconds = []
            while len(seconds) < 5 and sum(seconds) < 3:
                start = time.perf_counter()
                fit()
                seconds.append(time.perf_counter() - start)
            print(f"  {method}: {min(seconds):.3f} s", flush=True)


def nulls(draws=100):
    """Each person's recording is shifted circularly at random, so that they share nothing."""
    subjects, random, rates = sherlock(), np.random.default_rng(1), []
    for _ in range(draws):
        shifted = [np.roll(series, random.integers(len(series)), axis=0) for series in subjects]
        analysis = isa.analyze(align(isa.as_study(shifted, tr=1.5)), resolution="regions")
        tests = analysis.edges, analysis.coupling
        rates.append([[(t.to_frame()["p"] < 0.05).mean(), t.n_significant > 0] for t in tests])
    for name, own in zip(("edges", "couplings"), 100 * np.swapaxes(rates, 0, 1), strict=True):
        (below, found), error = own.mean(axis=0), own[:, 0].std() / draws**0.5
        print(f"{name}: p < .05 for {below:.1f} ± {error:.1f}%; any discovery in {found:.0f}%")


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed, "nulls": nulls}[sys.argv[1]]()
