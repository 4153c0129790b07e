"""The Newton direction: the minimiser of the quadratic model over the free entries.

Coordinate descent finds the support in a few sweeps. Where strong shared components make it crawl
from there, one Cholesky factorisation of the Hessian on that support finishes the job.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from intersubject.arrays import Floats, Indices
from intersubject.solver.kernels import descend, descend_written, write_hessian
from intersubject.solver.survey import rescale

MAX_SWEEPS = 2000
# Up to this many entries for each node, a sweep is quicker with the Hessian written out.
WRITTEN_PER_NODE = 3
# The largest Hessian that is written out, at 144 MB.
MOST_WRITTEN = 6000
# Enough to find the support before a factorisation.
FEW_SWEEPS = 8
# The share added to a Hessian's diagonal, so that a singular one has a float32 Cholesky factor.
DAMPING = 1e-5
# The lasso that a factorisation leaves is cheap, so it is solved this much more closely.
CLOSER = 0.1


class Model(NamedTuple):
    """tr(G Δ) + ½ tr(W Δ W Δ) + ‖penalty ∘ (Θ + Δ)‖₁, scaled so that W has a unit diagonal.

    Every field but `w` has one value for each free entry of the upper triangle, row by row. `start`
    holds Θ, and `allowed` the violation of the model's optimality conditions to accept.
    """

    w: Floats
    rows: Indices
    columns: Indices
    gradient: Floats
    penalty: Floats
    start: Floats
    allowed: Floats

    @property
    def weights(self) -> Floats:
        """Half the number of times that each entry stands in Θ."""
        return np.where(self.rows == self.columns, np.float32(0.5), np.float32(1))

    def only(self, entries: Indices) -> "Model":
        """Return the model with these entries free."""
        fields: list[Any] = [field[entries] for field in self[1:]]
        return Model(self.w, *fields)

    def sweep(self, moved: Floats, values: Floats, limit: int, seed: int) -> tuple[int, bool]:
        """Run `descend`."""
        starts = np.searchsorted(self.rows, np.arange(len(self.w) + 1))
        terms = self.gradient, self.penalty, values, self.allowed
        return descend(self.w, moved, starts, self.columns, *terms, limit, seed)


class Direction(NamedTuple):
    """Θ + Δ at the free entries, the sweeps that it took, and whether sweeps proved too slow."""

    values: Floats
    n_sweeps: int
    stiff: bool


def scaled_model(
    fitted: Floats,
    rows: Indices,
    columns: Indices,
    gradient: Floats,
    penalty: Floats,
    start: Floats,
    accuracy: float,
    precision: type = np.float32,
) -> tuple[Model, Floats]:
    """Return the model for W = `fitted`, and the size of each entry's unit in it.

    With W scaled to a unit diagonal float32 serves for a direction, whatever the data's units.
    """
    variances = fitted.diagonal()
    scale = np.where(variances > 0, variances, 1.0) ** -0.5
    w: Floats = np.empty(fitted.shape, precision)
    rescale(fitted, scale, w)
    units = scale[rows] * scale[columns]
    terms = gradient * units, penalty * units, start / units, accuracy * units
    return Model(w, rows, columns, *terms), units


def minimise(model: Model, seed: int, stiff: bool) -> Direction:
    """Sweep until that has cost as much as a factorisation, or only briefly if already `stiff`."""
    size, width = len(model.rows), len(model.w)
    written = size <= min(WRITTEN_PER_NODE * width, MOST_WRITTEN)
    # Both costs are in float32 values read from the cache.
    sweep_cost = size * (size + 300) if written else width * (3 * size + 8 * width)
    worth = int((size**3 / 15 + 20 * size**2 + 3e6) / sweep_cost)
    limit = min(max(worth // 4 if stiff else worth, FEW_SWEEPS), MAX_SWEEPS)
    descent = _descend_written if written else _descend_unwritten
    values, slopes, n_sweeps = descent(model, limit, seed)
    if slopes is None:
        return Direction(values, n_sweeps, False)
    near = np.flatnonzero((values != 0) | (np.abs(slopes) > model.penalty))
    if 0 < len(near) <= MOST_WRITTEN:
        try:
            values[near] = _factorise(model.only(near), values[near], slopes[near])
        except linalg.LinAlgError:
            values, _, more = descent(model, MAX_SWEEPS, seed)
            n_sweeps += more
    return Direction(values, n_sweeps, True)


def minimise_unpenalised(model: Model, blocks: list[Indices]) -> Direction:
    """Alternate sweeps of the penalised entries with exact updates of the unpenalised `blocks`."""
    w, penalised = model.w, np.flatnonzero(model.penalty)
    cross = model.only(penalised)
    gradient, allowed, delta, moved = np.zeros((4, *w.shape))
    for matrix, entries in (gradient, model.gradient), (allowed, model.allowed):
        matrix[model.rows, model.columns] = matrix[model.columns, model.rows] = entries
    squares = [np.ix_(nodes, nodes) for nodes in blocks]
    inverses = [linalg.pinvh(w[square], rtol=1e-10) for square in squares]
    values, n_sweeps, settled = cross.start.copy(), 0, False
    while not settled and n_sweeps < MAX_SWEEPS:
        n_sweeps += 1
        _, settled = cross.sweep(moved, values, 1, n_sweeps)
        for nodes, square, inverse in zip(blocks, squares, inverses, strict=True):
            slopes = gradient[square] + w[nodes] @ moved[:, nodes]
            settled = settled and bool((np.abs(slopes) <= allowed[square]).all())
            update = inverse @ slopes @ inverse
            update = (update + update.T) / 2
            delta[square] -= update
            moved[nodes] -= update @ w[nodes]
    target = model.start + delta[model.rows, model.columns]
    target[penalised] = values
    return Direction(target, n_sweeps, False)


def _descend_written(model: Model, limit: int, seed: int) -> tuple[Floats, Floats | None, int]:
    """Return the values reached, the model's gradient there unless they settled, and the sweeps."""
    weights, values = model.weights, model.start.copy()
    hessian = write_hessian(model.w, model.rows, model.columns, weights)
    change = np.zeros_like(weights)
    terms = model.gradient * weights, model.penalty * weights, values, model.allowed * weights
    n_sweeps, settled = descend_written(hessian, change, *terms, limit, seed)
    return values, None if settled else model.gradient + change / weights, n_sweeps


def _descend_unwritten(model: Model, limit: int, seed: int) -> tuple[Floats, Floats | None, int]:
    """Return the same, from Δ W in place of the Hessian."""
    moved, values = np.zeros_like(model.w), model.start.copy()
    n_sweeps, settled = model.sweep(moved, values, limit, seed)
    if settled:
        return values, None, n_sweeps
    return values, model.gradient + (model.w @ moved)[model.rows, model.columns], n_sweeps


def _factorise(model: Model, values: Floats, slopes: Floats) -> Floats:
    """Return the model's exact minimiser, from a point near it and the model's gradient there.

    If every entry kept its sign σ, that would be x⁰ = x − H⁻¹ (slopes + λσ). Let Z be the entries
    that do not. Minimising over the others leaves a lasso in Z alone,

        ½ (z − x⁰_Z)ᵀ C (z − x⁰_Z) − λ σ_Zᵀ z + λ ‖z‖₁,    C = ((H⁻¹)_ZZ)⁻¹,

    which is small and well conditioned, because the strong components went with the others. They
    follow as x = x⁰ + (H⁻¹)_·Z C (z − x⁰_Z). Any that change sign join Z, until none does.
    """
    weights = model.weights
    factor = _damped_cholesky(write_hessian(model.w, model.rows, model.columns, weights))
    signs = np.sign(np.where(values != 0, values, -slopes))
    penalty, allowed = model.penalty * weights, CLOSER * model.allowed * weights
    half_step = blas.strsv(factor, slopes * weights + penalty * signs, lower=True)
    result = unsigned = values - blas.strsv(factor, half_step, lower=True, trans=True)
    doubtful, halves = np.empty(0, np.intp), np.empty((0, len(values)), np.float32)
    while len(crossed := np.setdiff1d(np.flatnonzero(result * signs * penalty < 0), doubtful)):
        units = (crossed[:, None] == np.arange(len(values))).astype(np.float32)
        halves = np.vstack([halves, blas.strsm(1, factor, units.T, lower=True, overwrite_b=True).T])
        doubtful = np.append(doubtful, crossed)
        reduced = np.linalg.inv((halves @ halves.T).astype(float))
        gradient = -reduced @ unsigned[doubtful] - (penalty * signs)[doubtful]
        chosen, change = np.zeros(len(doubtful)), np.zeros(len(doubtful), np.float32)
        terms = gradient, penalty[doubtful], chosen, allowed[doubtful]
        descend_written(reduced.astype(np.float32), change, *terms, MAX_SWEEPS, 1)
        pull = (reduced @ (chosen - unsigned[doubtful])).astype(np.float32)
        result = unsigned + blas.strsv(factor, pull @ halves, lower=True, trans=True)
        result[doubtful] = chosen
    return result


def _damped_cholesky(hessian: Floats) -> Floats:
    hessian.flat[:: len(hessian) + 1] *= 1 + DAMPING
    factor, failed = lapack.spotrf(hessian.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise linalg.LinAlgError("The Hessian is not positive definite in float32.")
    return factor
