"""A path of penalties and cross-validation, beside warm-started glassoFast on the same grid."""

import numpy as np
from sklearn.model_selection import KFold

import intersubject as isa
from benchmarks.speed.harness import Row, best_time
from benchmarks.speed.peers import GLASSO_FAST, glasso_fast
from benchmarks.speed.problems import TOL, certified, correlation, kkt_violation
from benchmarks.speed.suite import film_pairs


def path_row(name, pair):
    matrix, groups, top = correlation(*pair)
    alphas = top * np.geomspace(1, 0.05, 30)

    def check(path):
        return certified(
            max(kkt_violation(matrix, groups, s.theta.toarray(), s.alpha) for s in path)
        )

    ours = best_time(lambda: isa.strings_path(matrix, groups, alphas, TOL), check, repeats=3)
    return Row(f"{name}, path of 30 λ", ours, GLASSO_FAST, glasso_fast([(matrix, alphas)]))


def search_row(name, pair):
    """Time `StringsCV` as it comes. The peer gets only the penalties that every fold tried."""
    matrix, groups, _ = correlation(*pair)
    search = isa.StringsCV()
    ours = best_time(
        lambda: search.fit(*pair),
        lambda fit: certified(kkt_violation(matrix, groups, fit.theta_.toarray(), fit.alpha_)),
        repeats=2,
    )
    # The peer is spared the folds' correlations and losses, and refits at our choice.
    paths = [
        (correlation(*(table[training] for table in pair))[0], search.alphas_)
        for training, _ in KFold(5).split(pair[0])
    ]
    peer = glasso_fast([*paths, (matrix, [search.alpha_])])
    job = f"{name}, d = {len(matrix)}, `StringsCV` over {len(search.alphas_)} λ"
    return Row(job, ours, GLASSO_FAST, peer)


def sparse_counts(width):
    """Return 600 rows of log counts, mostly zero, whose columns share five weak factors."""
    rng = np.random.default_rng(0)
    rates = np.exp(-1.5 + 0.3 * rng.normal(size=(600, 5)) @ rng.normal(size=(5, 2 * width)))
    counts = rng.poisson(rates)
    return np.hsplit(np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4), 2)


def rows(quick):
    for name, pair in film_pairs(quick).items():
        yield path_row(name, pair)
        yield search_row(name, pair)
    # These lie on either side of the width past which no covariance matrix is formed.
    for width in [] if quick else [1000, 1001]:
        yield search_row("sparse counts", sparse_counts(width))
