"""One fit, beside the graphical lasso solvers of Python."""

from benchmarks.speed.harness import Row, isolated
from benchmarks.speed.peers import PYTHON_PEERS, python_peer
from benchmarks.speed.solver import film_fits


def rows(quick):
    for job, (matrix, _, alpha), ours in film_fits(quick, [0.3, 0.1]):
        for name in PYTHON_PEERS:
            peer = isolated(python_peer, name, matrix, alpha, cap=90)
            yield Row(job, ours, f"{name} (graphical lasso)", peer)
