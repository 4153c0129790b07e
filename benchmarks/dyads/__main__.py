"""Print the error rates and power of dyads: `python -m benchmarks.dyads [WORD]`.

INTERSUBJECT_TEST_DATA names the folder of real recordings. A number in a name counts dyads.
"""

import argparse

import numpy as np

from benchmarks.dyads.studies import nulls, planted


def repeated(study, repetitions, options):
    """Studies get the same seeds, so that those which differ in one thing can be compared."""
    seeds = range(max(round(repetitions * options.scale), 1))
    return [study(np.random.default_rng([options.seed, seed])).edges for seed in seeds]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dyads", description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="run the studies whose names have this")
    parser.add_argument("--scale", type=float, default=0.5, help="multiplies the repetitions")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()

    print("| study | analyses | p < .05 | p < .001 | any discovery | same channel, p < .05 |")
    print("|---|---|---|---|---|---|")
    for name, repetitions, study in nulls():
        if options.word in name:
            found = repeated(study, repetitions, options)
            rates = [np.mean([edges.pvalue < level for edges in found]) for level in (0.05, 0.001)]
            rates.append(np.mean([edges.n_significant > 0 for edges in found]))
            rates.append(np.mean([np.diagonal(edges.pvalue) < 0.05 for edges in found]))
            cells = "{:.1%} | {:.2%} | {:.1%} | {:.1%}".format(*rates)
            print(f"| {name} | {len(found)} | {cells} |", flush=True)

    print("\n| study | analyses | found | phase within 20° |\n|---|---|---|---|")
    for name, repetitions, study, edge, degrees in planted():
        if options.word in name:
            found = repeated(study, repetitions, options)
            hits = [edges for edges in found if edges.significant[edge]]
            right = ""
            if degrees is not None:
                phases = [e.statistics.extra["phase_degrees"].reshape(19, 19)[edge] for e in hits]
                right = (
                    f"{np.mean(abs((np.subtract(phases, degrees) + 180) % 360 - 180) <= 20):.0%}"
                )
            print(f"| {name} | {len(found)} | {len(hits) / len(found):.0%} | {right} |", flush=True)


if __name__ == "__main__":
    main()
