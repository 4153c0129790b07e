"""A path of penalties and cross-validation, beside warm-started glassoFast on the same grid."""

import numpy as np
from sklearn.model_selection import KFold

import intersubject as isa
from benchmarks.speed.harness import Row, best_time, isolated
from benchmarks.speed.peers import glasso_fast
from benchmarks.speed.problems import TOL, certified, correlation, kkt_violation, parcel_pairs

PEER = "glassoFast (graphical lasso)"


def time_path(matrix, groups, alphas):
    def check(path):
        return certified(
            max(kkt_violation(matrix, groups, s.theta.toarray(), s.alpha) for s in path)
        )

    return best_time(lambda: isa.strings_path(matrix, groups, alphas, TOL), check)


def cross_validated(pair, alphas):
    return isa.StringsCV(alphas, tol=TOL).fit(*pair)


def time_cv(pair, alphas):
    matrix, groups, _ = correlation(*pair)
    return best_time(
        lambda: cross_validated(pair, alphas),
        lambda fit: certified(kkt_violation(matrix, groups, fit.theta_.toarray(), fit.alpha_)),
        repeats=3,
    )


def rows(quick):
    for name, pair in parcel_pairs(quick).items():
        matrix, groups, top = correlation(*pair)
        alphas = top * np.geomspace(1, 0.05, 30)
        target = None if name == "simulated" else 3
        ours = isolated(time_path, matrix, groups, alphas)
        yield Row(f"{name}, path of 30 λ", ours, PEER, glasso_fast([(matrix, alphas)]), target)

        # The peer is spared the folds' correlations and losses, and refits at our choice.
        paths = [
            (correlation(*(table[training] for table in pair))[0], alphas)
            for training, _ in KFold(5).split(pair[0])
        ]
        paths.append((matrix, [cross_validated(pair, alphas).alpha_]))
        ours = isolated(time_cv, pair, alphas, cap=300)
        yield Row(f"{name}, 5-fold CV of 30 λ", ours, PEER, glasso_fast(paths, 3), target)
