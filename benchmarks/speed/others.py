"""Every other public function, on a small study and a large one."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd

import intersubject as isa
from benchmarks.speed.harness import Row, best_time


def jobs(n_subjects, n_rows, width, folder):
    simulate = partial(isa.simulate.fmri_subjects, n_subjects, n_rows, width)
    subjects = simulate().subjects
    x, y = subjects[:2]
    analysis = isa.analyze(subjects)
    analysis.save(folder, overwrite=True)
    quarter = n_rows // 4
    events = pd.DataFrame(
        {"onset": np.arange(4) * quarter, "duration": quarter, "trial_type": list("abab")}
    )
    dyads = list(zip(subjects[::2], subjects[1::2], strict=True))
    groups = ["a", "b"] * (n_subjects // 2)
    return {
        "simulate.fmri_subjects": simulate,
        "analyze": partial(isa.analyze, subjects),
        "Analysis.save": partial(analysis.save, folder, overwrite=True),
        "load": partial(isa.load, folder),
        "infer_edges": partial(isa.infer_edges, x, y),
        "infer_edges, untangle and chord": partial(isa.infer_edges, x, y, "untangle-and-chord"),
        "StringsCV.fit": lambda: isa.StringsCV().fit(x, y),
        "strings_shared": partial(isa.strings_shared, subjects, 0.1),
        "kendall_correlation": partial(isa.kendall_correlation, np.hstack([x, y])),
        "isfc_test": partial(isa.isfc_test, subjects),
        **{
            f"isc_test, {method}": partial(isa.isc_test, subjects, method)
            for method in ("sign-flip", "bootstrap")
        },
        "isc_test, permutation": partial(isa.isc_test, subjects, "permutation", groups=groups),
        "sliding_isc": partial(isa.sliding_isc, subjects, 30),
        "sliding_isfc, step 15": partial(isa.sliding_isfc, subjects, 30, step=15),
        "analyze_scenes": partial(isa.analyze_scenes, subjects, events, tr=1),
        "contrast_conditions": partial(isa.contrast_conditions, subjects, events=events, tr=1),
        "contrast_groups": partial(isa.contrast_groups, subjects, groups),
        "analyze_dyads": partial(isa.analyze_dyads, dyads),
        "scan_lags, 7 lags": partial(isa.scan_lags, dyads, range(-3, 4)),
    }


def rows(quick):
    for size in [(8, 300, 30), (24, 1500, 200)][: 1 if quick else 2]:
        with tempfile.TemporaryDirectory() as folder:
            for name, job in jobs(*size, folder).items():
                label = f"`{name}`, {' × '.join(map(str, size))}"
                yield Row(label, best_time(job, repeats=3, budget=2.0))
