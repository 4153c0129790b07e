"""Fits and edge tests on voxels, beside one float32 XᵀY, which sees every pair once."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

import intersubject as isa
from benchmarks.speed.harness import Row, best_time, isolated
from benchmarks.speed.problems import TOL, certified, kkt_violation_from_data, planted_pair

ALPHA = 0.2


def time_fit(design, saved):
    x, y = planted_pair(*design)
    edges = design[2]

    def check(fit):
        found = np.count_nonzero(fit.cross_precision_.diagonal()[:edges])
        if found < edges:
            raise ArithmeticError(f"only {found} of {edges} planted edges found")
        sparse.save_npz(saved, fit.theta_)
        return f"all {edges} edges"

    return best_time(lambda: isa.Strings(ALPHA, tol=TOL).fit(x, y), check, repeats=3)


def time_tests(design):
    x, y = planted_pair(*design)

    def check(edges):
        found = np.count_nonzero(edges.significant.diagonal()[: design[2]])
        return f"{found} of {design[2]} edges, {edges.n_significant - found} others"

    return best_time(lambda: isa.infer_edges(x, y), check, repeats=1)


def time_product(design):
    x, y = (table.astype(np.float32) for table in planted_pair(*design))
    product = np.empty((x.shape[1], y.shape[1]), dtype=np.float32)
    return best_time(lambda: np.matmul(x.T, y, out=product).shape, repeats=3)


def rows(quick):
    size = (1000, 1100, 10) if quick else (1000, 25_000, 100)
    peer = isolated(time_product, size, cap=300)
    for name, factors in ("independent columns", 0), ("strongly correlated columns", 10):
        design = (*size, factors)
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "theta.npz")
            ours = isolated(time_fit, design, saved, cap=200)
            if not ours.failure:
                # Checked out here, so that the check does not count towards the fit's memory.
                theta = sparse.load_npz(saved)
                worst = kkt_violation_from_data(*planted_pair(*design), theta, ALPHA)
                try:
                    ours = replace(ours, note=f"{ours.note}, {certified(worst)}")
                except ArithmeticError as error:
                    ours = replace(ours, failure=str(error))
        job = f"{size[1]:,} voxels a subject, {name}"
        yield Row(f"`Strings.fit`, {job}", ours, "float32 XᵀY", peer)
        tests = isolated(time_tests, design, cap=200)
        yield Row(f"`infer_edges`, {job}", tests, "float32 XᵀY", peer)
