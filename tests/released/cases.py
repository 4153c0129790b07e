"""Small seeded analyses of every kind, whose z-scores at release 0.1.0 are in zscores.npz."""

import numpy as np
import pandas as pd

import intersubject as isa

EVENTS = pd.DataFrame({"onset": [0, 300], "duration": [300, 300], "trial_type": ["park", "war"]})
GROUPS = ["control"] * 4 + ["patient"] * 4


def people(n_subjects=8, n_rows=300, n_regions=8, seed=11):
    return isa.simulate.fmri_subjects(n_subjects, n_rows, n_regions, n_edges=4, seed=seed).subjects


def censored():
    subjects = people()
    for subject, rows in zip(subjects, np.random.default_rng(3).random((8, 300)), strict=True):
        subject[rows < 0.05] = np.nan
    return subjects


def dyads(count):
    return [tuple(people(2, 120 + 10 * seed, 5, seed)) for seed in range(count)]


CASES = {
    "pair": lambda: isa.infer_edges(*people(2)),
    "pair-sparse": lambda: isa.infer_edges(*people(2, 300, 80)),
    "pair-independent": lambda: isa.infer_edges(*people(2), independent=True),
    "chord": lambda: isa.infer_edges(*people(2), "untangle-and-chord"),
    "group": lambda: isa.infer_group_edges(people(), population=False),
    "group-sparse": lambda: isa.infer_group_edges(people(6, 200, 90), population=False),
    "group-censored": lambda: isa.infer_group_edges(censored(), population=False),
    "scene": lambda: isa.analyze_scenes(people(), EVENTS, tr=2, population=False).tests[
        "scene:war"
    ],
    "conditions-pair": lambda: (
        isa.contrast_conditions(people(2), events=EVENTS, tr=2, population=False).edges
    ),
    "conditions-sparse": lambda: (
        isa.contrast_conditions(people(2, 300, 60), people(2, 300, 60, seed=12)).edges
    ),
    "conditions-group": lambda: (
        isa.contrast_conditions(people(), events=EVENTS, tr=2, population=False).edges
    ),
    "dyad": lambda: isa.analyze_dyads(dyads(1), lag=1).edges,
    "dyads": lambda: isa.analyze_dyads(dyads(3), re_pair=False).edges,
    "dyads-population": lambda: isa.analyze_dyads(dyads(6), population=True, re_pair=False).edges,
    "lags": lambda: isa.scan_lags(dyads(1), 2).edges,
    "isc": lambda: isa.isc_test(people()),
    "isc-phase": lambda: isa.isc_test(people(), "phase"),
    "isc-sign-flip": lambda: isa.isc_test(people(), "sign-flip"),
    "isc-bootstrap": lambda: isa.isc_test(people(), "bootstrap"),
    "isc-permutation": lambda: isa.isc_test(people(), "permutation", groups=GROUPS),
    "isfc": lambda: isa.isfc_test(people()),
}
