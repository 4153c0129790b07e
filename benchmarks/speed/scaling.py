"""Every public analysis at ten times the people, the rows and the regions.

The estimators have the same rows in `estimators`.
"""

import tempfile
from functools import partial

import numpy as np
import pandas as pd

import intersubject as isa
from benchmarks.speed.harness import Row, best_time, traced

USUAL = {"people": 12, "rows": 300, "regions": 40}
QUICK = {"people": 12, "rows": 300, "regions": 20}


def jobs(people, rows, regions, folder):
    """Return each job on a simulated study. Jobs on dyads get its people in pairs."""
    subjects = isa.simulate.fmri_subjects(people, rows, regions, n_edges=4).subjects
    dyads = list(zip(subjects[::2], subjects[1::2], strict=True))
    groups = ["a", "b"] * (people // 2)
    ages = pd.DataFrame({"age": np.random.default_rng(0).uniform(8, 18, people)})
    scenes = pd.DataFrame(
        {"onset": np.arange(6) * (rows // 6), "duration": rows // 6, "trial_type": list("ababab")}
    )
    networks = pd.DataFrame({"network": np.arange(regions) * 4 // regions}).astype(str)
    by_scene = {"events": scenes, "tr": 1}
    return {
        "as_study": partial(isa.as_study, subjects),
        "realign": partial(isa.realign, subjects),
        "coarsen": partial(isa.coarsen, subjects, 4),
        "align": partial(isa.align, subjects, 4),
        "analyze": partial(isa.analyze, subjects),
        "analyze, save and load": lambda: _saved(isa.analyze(subjects), folder),
        "infer_edges": partial(isa.infer_edges, *subjects[:2]),
        "infer_group_edges": partial(isa.infer_group_edges, subjects),
        "infer_coupling": partial(isa.infer_coupling, subjects),
        "analyze_scenes": partial(isa.analyze_scenes, subjects, **by_scene),
        "contrast_conditions": partial(isa.contrast_conditions, subjects, **by_scene),
        "contrast_conditions, ISFC": partial(
            isa.contrast_conditions, subjects, measure="isfc", **by_scene
        ),
        "contrast_groups": partial(isa.contrast_groups, subjects, groups),
        "regress": partial(isa.regress, subjects, ages, "age"),
        "regress, edges": partial(isa.regress, subjects, ages, "age", measure="edges"),
        "isc": partial(isa.isc, subjects),
        "isfc": partial(isa.isfc, subjects),
        "isc_test": partial(isa.isc_test, subjects),
        "isc_test, bootstrap": partial(isa.isc_test, subjects, "bootstrap"),
        "isc_test, groups": partial(isa.isc_test, subjects, groups=groups),
        "isfc_test": partial(isa.isfc_test, subjects),
        "network_isfc": partial(isa.network_isfc, subjects, region_info=networks),
        "sliding_isc": partial(isa.sliding_isc, subjects, 30, step=5),
        "sliding_isfc": partial(isa.sliding_isfc, subjects, 30, step=15),
        "window_test": partial(isa.window_test, subjects, 30),
        "event_responses": partial(isa.event_responses, subjects, **by_scene),
        "seed_isfc": partial(isa.seed_isfc, subjects, "3"),
        "pattern_isc": partial(isa.pattern_isc, subjects, list(networks["network"])),
        "analyze_dyads": partial(isa.analyze_dyads, dyads),
        "scan_lags": partial(isa.scan_lags, dyads, range(-1, 2)),
        "contrast_dyads": partial(isa.contrast_dyads, dyads, **by_scene),
    }


def rows(quick):
    usual, factor = (QUICK, 2) if quick else (USUAL, 10)
    with tempfile.TemporaryDirectory() as folder:
        small = jobs(**usual, folder=folder)
        for job in small.values():
            best_time(job, repeats=1)  # Loads the modules and the compiled code.
        before = {name: traced(job, budget=0.3) for name, job in small.items()}
        for axis, size in usual.items():
            for name, job in jobs(**usual | {axis: factor * size}, folder=folder).items():
                label = f"{name}, {' × '.join(map(str, usual.values()))}"
                larger = traced(job, budget=0.3)
                yield Row(label, before[name], f"{factor} times the {axis}", larger)


def _saved(analysis, folder):
    analysis.save(folder, overwrite=True)
    return isa.load(folder)
