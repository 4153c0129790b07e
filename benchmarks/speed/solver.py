"""One fit, beside glassoFast on the same matrix and penalty, over the whole suite."""

from scipy.stats import gmean

import intersubject as isa
from benchmarks.speed import suite
from benchmarks.speed.harness import Measurement, Row, best_time, data_folder
from benchmarks.speed.peers import GLASSO_FAST, glasso_fast
from benchmarks.speed.problems import TOL, certified, correlation, kkt_violation

SHARES = 0.3, 0.1, 0.05


def time_fit(matrix, groups, alpha):
    return best_time(
        lambda: isa.strings(matrix, groups, alpha, TOL),
        lambda fit: certified(kkt_violation(matrix, groups, fit.theta.toarray(), alpha)),
        budget=0.5,
    )


def film_fits(quick, shares):
    """Yield the name, the (matrix, groups, alpha) and our time of some fits, for slower peers."""
    for name, pair in suite.film_pairs(quick).items():
        matrix, groups, top = correlation(*pair)
        for share in shares[:1] if quick else shares:
            problem = matrix, groups, share * top
            isa.strings(*problem, TOL)  # Loads the compiled code.
            yield f"{name}, d = {len(matrix)}, λ = {share} λ_max", problem, time_fit(*problem)


def compared(job, matrix, groups, top):
    """Yield a row for each penalty."""
    isa.strings(matrix, groups, SHARES[-1] * top, 1e-2)  # Loads the compiled code.
    for share in SHARES:
        ours = time_fit(matrix, groups, share * top)
        peer = glasso_fast([(matrix, [share * top])], budget=0.5)
        yield Row(f"{job}, d = {len(matrix)}, λ = {share} λ_max", ours, GLASSO_FAST, peer)


def geometric_mean(name, rows):
    ours = Measurement(gmean([row.ours.seconds for row in rows]))
    peer = Measurement(gmean([row.peer.seconds for row in rows]))
    return Row(f"{name}, geometric mean of {len(rows)} fits", ours, GLASSO_FAST, peer)


def rows(quick):
    if quick or not data_folder():
        yield from compared("simulated", *correlation(*suite.film_pairs(quick)["simulated"]))
        return
    every = []
    for name in suite.SETS:
        own = [
            row
            for label, problem in suite.matrices(name)
            for row in compared(f"{name}, {label}", *problem)
        ]
        yield from [*own, geometric_mean(name, own)]
        every += own
    yield geometric_mean("all sets", every)
