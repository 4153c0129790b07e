"""Error rates of the voxelwise ISC map, seed maps and pattern ISC, on real film data.

python -m benchmarks.voxel_nulls

Reads sherlock/pmc.npz in the folder that INTERSUBJECT_TEST_DATA names.
"""

import numpy as np

from benchmarks.alignment import sherlock
from intersubject.analyses.patterns import pattern_isc
from intersubject.analyses.seeds import seed_isfc
from intersubject.inference.voxelwise import isc_of_block, voxel_statistics

DRAWS, ROWS = 100, 400


def stretches(subjects, starts):
    return [
        np.roll(own, -start, axis=0)[:ROWS] for own, start in zip(subjects, starts, strict=True)
    ]


def strangers(subjects, random):
    """Each person sees a stretch of the film that starts anywhere."""
    return stretches(subjects, random.integers(len(subjects[0]), size=len(subjects)))


def isc_map(subjects, random):
    block = isc_of_block(strangers(subjects, random), np.arange(len(subjects)), [ROWS])
    return voxel_statistics(block, one_sided=True).pvalue


def seed_map(seeds, voxels, random):
    column = random.integers(seeds[0].shape[1])
    joined = [np.column_stack([s[:, column], v]) for s, v in zip(seeds, voxels, strict=True)]
    return seed_isfc(joined, "0").edges.pvalue[1:]


def together(subjects, start):
    return stretches(subjects, [start] * len(subjects))


def two_stretches(subjects, random):
    start = random.integers(len(subjects[0]))
    return together(subjects, start), together(subjects, start + random.integers(ROWS, ROWS + 140))


CASES = {
    "ISC map, strangers": isc_map,
    "seed map, strangers": lambda s, r: seed_map(*[strangers(s, r)] * 2, r),
    "seed map, a shared seed and strangers' voxels": lambda s, r: seed_map(
        together(s, r.integers(len(s[0]))), strangers(s, r), r
    ),
    "seed map, both shared but from different stretches": lambda s, r: seed_map(
        *two_stretches(s, r), r
    ),
    "patterns by time point, strangers": lambda s, r: (
        pattern_isc(strangers(s, r)).tests["patterns"].pvalue
    ),
    "patterns' mean over time, strangers": lambda s, r: (
        pattern_isc(strangers(s, r), np.arange(481) // 49 + 1).edges.pvalue
    ),
}

if __name__ == "__main__":
    subjects, random = sherlock(), np.random.default_rng(0)
    for name, case in CASES.items():
        pvalues = np.array([case(subjects, random).ravel() for _ in range(DRAWS)])
        rates = 100 * (pvalues < 0.05).mean(axis=1)
        print(
            f"{name}: p < .05 for {rates.mean():.1f} ± {rates.std() / DRAWS**0.5:.1f}%, "
            f"p < .001 for {100 * (pvalues < 0.001).mean():.2f}%",
            flush=True,
        )
