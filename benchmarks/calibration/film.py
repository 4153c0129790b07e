"""What the test finds in film recordings: power, replication, classes and stability."""

import numpy as np
import pandas as pd

import intersubject as isa
from benchmarks.calibration.recordings import forrest, song, song_ids
from intersubject.inference.conditional.run import conditional_test
from intersubject.inference.conditional.screen import Budget
from intersubject.inference.multiplicity import benjamini_hochberg
from intersubject.pipeline.design import GROUP
from intersubject.pipeline.prepare import prepare
from intersubject.simulate.fmri import filter_rows


def replication(rng: np.random.Generator) -> dict[str, float]:
    """Find edges in half the subjects, and look for them in the others on another episode."""
    half = rng.permutation(26)[:13]
    others = ~np.isin(song_ids("sitcomep2"), song_ids("sitcomep1")[half])
    first = isa.infer_group_edges(list(song("sitcomep1")[half]))
    second = isa.infer_group_edges(list(song("sitcomep2")[others]))
    found = np.triu(first.significant)
    recurs = second.zscore * np.sign(first.zscore) > 1.645
    between = np.triu(found, 1)
    return {
        "edges": found.sum(),
        "recur": recurs[found].mean(),
        "edges between regions": between.sum(),
        "of which recur": recurs[between].mean() if between.any() else np.nan,
    }


def classes(rng: np.random.Generator, n_subjects: int, n_coupled: int) -> dict[str, float]:
    """Add to real resting noise a slow signal for each region, independent but for a few pairs."""
    noise = rng.choice(song("rest1"), n_subjects, replace=False)
    signal = filter_rows(rng.standard_normal((800, 200)), rng.uniform(0, 0.8))[200:]
    first, second = rng.permutation(200)[: 2 * n_coupled].reshape(2, -1)
    signal[:, second] = 0.8 * signal[:, first] + 0.6 * signal[:, second]
    kind = isa.infer_group_edges(list(noise + rng.uniform(0.15, 0.6) * signal)).kind
    return {
        "intrinsic edges": np.triu(kind == "intrinsic").sum(),
        "any stimulus edge": float((kind == "stimulus").any()),
        "couplings classed stimulus": np.mean(kind[first, second] == "stimulus")
        if n_coupled
        else np.nan,
    }


def stability() -> pd.DataFrame:
    """Count edges at 5% FDR as the limits on conditioning are moved from their defaults."""
    recordings = {
        "sitcom episode 1, 26 subjects": list(song("sitcomep1")),
        "sitcom episode 2, 27 subjects": list(song("sitcomep2")),
        "studyforrest, 4 runs": [list(runs) for runs in zip(*forrest(), strict=True)],
        "studyforrest, run 2": list(forrest()[1]),
        "sitcom episode 1, first 400 rows": list(song("sitcomep1")[:, :400]),
    }
    budgets = {
        "default": Budget(),
        "active 1/8": Budget(active=1 / 8),
        "active 1/2": Budget(active=1 / 2),
        "components 1/32": Budget(components=1 / 32),
        "dense .45": Budget(dense=0.45),
        "dense .7": Budget(dense=0.7),
    }
    counts = {}
    for name, subjects in recordings.items():
        rows = prepare(isa.as_study(subjects), GROUP).rows
        tests = (conditional_test(GROUP.model, rows, 0.05, budget=b) for b in budgets.values())
        pvalues = (test.statistics.pvalue for test in tests)
        counts[name] = [(benjamini_hochberg(p, len(p)) <= 0.05).sum() for p in pvalues]
    return pd.DataFrame(counts, index=list(budgets)).T
