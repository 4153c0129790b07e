"""How often the tests of ISC and ISFC reject where there is nothing to find.

    python -m benchmarks.marginal_nulls [--analyses 150] [--seed 0]

Standard errors are over analyses. Those of a real set reuse its people, so they leave out the
luck of the set itself.
"""

import argparse
from collections import defaultdict

import numpy as np
from scipy import signal

import intersubject as isa
from benchmarks.speed.harness import data_folder
from intersubject.analyses.correlation.tests import isc_test, isfc_test

N_REGIONS = 40


def simulated(random, n_subjects, n_rows=200):
    """Independent subjects with correlated regions, each region with its own autocorrelation."""
    mixing = np.eye(N_REGIONS) + random.normal(0, 0.4, (N_REGIONS, 3)) @ random.normal(
        0, 0.4, (3, N_REGIONS)
    )
    noise = random.standard_t(5, (n_subjects, n_rows + 50, N_REGIONS)) @ mixing
    for region, memory in enumerate(np.linspace(0, 0.9, N_REGIONS)):
        noise[..., region] = signal.lfilter([1], [1, -memory], noise[..., region])
    return list(noise[:, 50:])


def censored(random, n_subjects):
    """The same in two runs, with a tenth of each subject's rows censored."""
    subjects = simulated(random, n_subjects)
    for series in subjects:
        series[random.random(len(series)) < 0.1] = np.nan
    return [np.split(series, 2) for series in subjects]


def sample(random, people, n_subjects):
    """Some of the people, with some of their regions."""
    regions = random.choice(people[0].shape[1], N_REGIONS, replace=False)
    return [people[i][:, regions] for i in random.permutation(len(people))[:n_subjects]]


def cases():
    """Yield each null's name, a function that draws one study, and the methods to try."""
    every = ("time-shift", "phase", "sign-flip", "bootstrap")
    yield "simulated, 2–4", lambda r: simulated(r, r.integers(2, 5)), every[:1]
    yield "simulated, 6–26", lambda r: simulated(r, r.integers(6, 27)), every
    yield "simulated, censored runs", lambda r: censored(r, r.integers(2, 27)), every[:1]
    if (folder := data_folder()) is None:
        return
    rest, film = (
        np.load(folder / f"song/{name}.npz")["timeseries"].astype(np.float32)
        for name in ("rest1", "sitcomep1")
    )
    abide = [np.loadtxt(path) for path in sorted(folder.glob("abide/*.1D.gz"))]
    abide = np.array(abide)[..., np.std(abide, axis=1).all(axis=0)]
    forrest = isa.read_study(sorted(folder.glob("studyforrest/*.csv.gz")))
    whole = np.array(forrest.data)[..., np.isfinite(forrest.data).all(axis=(0, 1))]
    starts = np.cumsum([0, *forrest.run_lengths[:-1]])

    def mismatched(random):
        people = sample(random, whole, random.integers(2, 5))
        return [
            series[start : start + min(forrest.run_lengths)]
            for series, start in zip(people, random.permutation(starts), strict=False)
        ]

    def staggered(random):
        people = sample(random, film, random.integers(2, 27))
        # Stretches of one episode that start at least 30 s apart.
        offsets = random.permutation(30)[: len(people)] * 30
        return [series[start : start + 600] for series, start in zip(people, offsets, strict=True)]

    def rotated(random):
        people = sample(random, film, random.integers(2, 27))
        return [np.roll(series, random.integers(len(series)), axis=0)[:600] for series in people]

    yield "Song rest, 2–5", lambda r: sample(r, rest, r.integers(2, 6)), every[:1]
    yield "Song rest, 6–27", lambda r: sample(r, rest, r.integers(6, 28)), every
    yield "ABIDE, 2–5", lambda r: sample(r, abide, r.integers(2, 6)), every[:1]
    yield "ABIDE, 6–20", lambda r: sample(r, abide, r.integers(6, 21)), every
    yield "studyforrest, mismatched runs, 2–4", mismatched, every[:1]
    yield "Song sitcom, staggered, 2–26", staggered, every[:1]
    yield "Song sitcom, 8 against 18", lambda r: sample(r, film, 26), ("permutation",)
    yield "Song sitcom, rotated, 2–26", rotated, every[:1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--analyses", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| null, subjects | method | ISC p < .05 | ISFC p < .05 | ISC p < .001 ", end="")
    print("| ISFC p < .001 | ISC family-wise | ISFC family-wise |\n" + "|---" * 8 + "|")
    for number, (name, draw, methods) in enumerate(cases()):
        rates = defaultdict(list)
        for analysis in range(arguments.analyses):
            study = isa.as_study(draw(np.random.default_rng([arguments.seed, number, analysis])))
            for method in methods:
                groups = np.arange(len(study.data)) < 8 if method == "permutation" else None
                tests = [
                    test(study, method, 199, groups=groups, seed=analysis).statistics.columns
                    for test in (isc_test, isfc_test)
                ]
                rates[method].append(
                    [np.mean(test["pvalue"] < level) for level in (0.05, 0.001) for test in tests]
                    + [np.any(test["pvalue_fwer"] <= 0.05) for test in tests]
                )
        for method, values in rates.items():
            percent = 100 * np.array(values)
            errors = percent.std(axis=0, ddof=1) / np.sqrt(len(percent))
            cells = [
                f"{mean:.{digits}f} ± {error:.{digits}f}"
                for mean, error, digits in zip(
                    percent.mean(axis=0), errors, (1, 1, 2, 2, 0, 0), strict=True
                )
            ]
            print(f"| {name} | {method} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
