"""Graphical lasso solvers. They get our S and penalty, but theirs is a different problem."""

import os
import shutil
import subprocess
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from benchmarks.speed.harness import Measurement, best_time
from benchmarks.speed.problems import TOL, violation

GLASSO_FAST = "glassoFast (graphical lasso)"


def glasso_fast(paths, budget=2.0, cap=900):
    """Time R's glassoFast, inside R and at its defaults, along each (matrix, alphas) in turn.

    It is repeated up to five times, until `budget` seconds are spent.
    """
    rscript = os.environ.get("INTERSUBJECT_RSCRIPT") or shutil.which("Rscript")
    if not rscript:
        return Measurement(failure="no Rscript on PATH or in INTERSUBJECT_RSCRIPT")
    with tempfile.TemporaryDirectory() as folder:
        for number, (matrix, alphas) in enumerate(paths, start=1):
            matrix.tofile(Path(folder, f"matrix{number}"))
            np.array(alphas, dtype=float).tofile(Path(folder, f"alphas{number}"))
        command = [rscript, Path(__file__).with_name("glasso_fast.R"), folder, str(budget)]
        try:
            subprocess.run(command, check=True, capture_output=True, text=True, timeout=cap)
        except subprocess.TimeoutExpired:
            return Measurement(failure=f"no result in {cap} s")
        except subprocess.CalledProcessError as error:
            return Measurement(failure=" ".join(error.stderr.split())[:80])
        result = np.fromfile(Path(folder, "result"))
    precision = result[1:].reshape(matrix.shape)
    if not np.isfinite(precision).all():
        return Measurement(failure="its estimate is not finite")
    return Measurement(result[0], note=_accuracy(matrix, precision, alphas[-1], diagonal=True))


def python_peer(name, matrix, alpha):
    """Time one of `PYTHON_PEERS`. Stopping short of its own tolerance is a failure."""
    from sklearn.exceptions import ConvergenceWarning

    solver = PYTHON_PEERS[name]
    with warnings.catch_warnings(), redirect_stdout(None):
        solver(np.eye(3) + 0.5, 0.1)  # Imports and compiles.
        warnings.simplefilter("error", ConvergenceWarning)
        return best_time(
            lambda: solver(matrix, alpha),
            lambda precision: _accuracy(matrix, precision, alpha, diagonal=False),
            repeats=3,
        )


def _accuracy(matrix, precision, alpha, diagonal):
    penalty = alpha if diagonal else alpha * (1 - np.eye(len(matrix)))
    return f"KKT {violation(matrix - np.linalg.inv(precision), precision, penalty):.0e}"


def _skglm(matrix, alpha):
    from skglm.covariance import GraphicalLasso

    return GraphicalLasso(alpha, tol=TOL).fit(matrix, mode="precomputed").precision_


def _gglasso(matrix, alpha):
    from gglasso.solver.single_admm_solver import block_SGL

    return block_SGL(matrix, alpha, np.eye(len(matrix)), tol=1e-7, rtol=TOL)["Theta"]


def _scikit_learn(matrix, alpha):
    from sklearn.covariance import graphical_lasso

    return graphical_lasso(matrix, alpha, tol=TOL)[1]


PYTHON_PEERS = {"skglm": _skglm, "GGLasso": _gglasso, "scikit-learn": _scikit_learn}
