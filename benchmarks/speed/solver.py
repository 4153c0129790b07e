"""One fit, beside glassoFast on the same matrix and penalty."""

import intersubject as isa
from benchmarks.speed.harness import Row, best_time, isolated
from benchmarks.speed.peers import glasso_fast
from benchmarks.speed.problems import TOL, certified, correlation, kkt_violation, parcel_pairs


def time_fit(matrix, groups, alpha):
    isa.strings(matrix, groups, alpha, TOL)  # Loads the compiled code.
    return best_time(
        lambda: isa.strings(matrix, groups, alpha, TOL),
        lambda fit: certified(kkt_violation(matrix, groups, fit.theta.toarray(), alpha)),
    )


def fits(quick, shares):
    """Yield each fit's name, its share of λ_max, its (matrix, groups, alpha) and our time."""
    for name, pair in parcel_pairs(quick).items():
        matrix, groups, top = correlation(*pair)
        for share in shares[:1] if quick else shares:
            problem = matrix, groups, share * top
            job = f"{name}, d = {len(matrix)}, λ = {share} λ_max"
            yield job, share, problem, isolated(time_fit, *problem)


def rows(quick):
    for job, share, (matrix, _, alpha), ours in fits(quick, [0.3, 0.1, 0.05]):
        target = None if job.startswith("simulated") else 10 if share == 0.3 else 2
        yield Row(
            job, ours, "glassoFast (graphical lasso)", glasso_fast([(matrix, [alpha])]), target
        )
