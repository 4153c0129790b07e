"""The last steps of whitening, in place: nuisance directions go, and loud rows are damped."""

import numpy as np

from intersubject.arrays import Floats
from intersubject.thresholds import whitening as limits
from intersubject.whitening.axes import principal_axes
from intersubject.whitening.outliers import huber_weights
from intersubject.whitening.spectrum import total
from intersubject.whitening.table import by_segment


def damp_loud_rows(rows: list[Floats], nuisance: list[Floats]) -> tuple[list[Floats], float]:
    """Weight each subject's rows, and remove the nuisance directions as so weighted.

    Returns:
        Those directions, and the share of covariance between subjects that their weights h leave:
        (Σₜ (Σᵢ h)² / Σₜ Σᵢ h² − 1) / (N − 1).
    """
    weights = _pair_weights(rows) if len(rows) == 2 else _group_weights(rows)
    for subject, weight in zip(rows, weights, strict=True):
        loud = weight < 1
        subject[loud] *= weight[loud, None].astype(subject.dtype)
    damping = by_segment(weights.mean(axis=0)[:, None], nuisance)
    nuisance = project_out(rows, [basis * by for basis, by in zip(nuisance, damping, strict=True)])
    overlap = (weights.sum(axis=0) ** 2).sum() / (weights**2).sum()
    return nuisance, float((overlap - 1) / (len(rows) - 1))


def _pair_weights(rows: list[Floats]) -> Floats:
    """Both get the lower weight, so that no covariance between them is lost."""
    own = [huber_weights(subject, principal_axes([subject]), limits.LOUD_ROW) for subject in rows]
    return np.tile(np.min(own, axis=0), (2, 1))


def _group_weights(rows: list[Floats]) -> Floats:
    n_rows, n_regions = rows[0].shape
    step = len(rows) // limits.AXIS_SUBJECTS + 1
    if n_regions > limits.MOST_AXIS_ROWS:
        step = max(step, len(rows) * n_rows // limits.MOST_AXIS_ROWS)
    axes = principal_axes([subject[::step] for subject in rows])
    weights = np.array([huber_weights(subject, axes, limits.LOUD_ROW) for subject in rows])
    # An artefact that all share can be faint in each and loud in their mean.
    return weights * huber_weights(total(rows), axes, limits.LOUD_MEAN_ROW)


def project_out(rows: list[Floats], nuisance: list[Floats]) -> list[Floats]:
    """Remove each segment's nuisance directions and rescale, in place. Returns them orthonormal."""
    bases = [np.linalg.qr(directions)[0] for directions in nuisance]
    dof = sum(len(basis) - basis.shape[1] for basis in bases)
    for subject in rows:
        # A region that was all drift would leave only rounding, which must not pass for data.
        least = float(np.finfo(subject.dtype).eps) * len(subject)
        for part, basis in zip(by_segment(subject, bases), bases, strict=True):
            if basis.size:
                cast = basis.astype(part.dtype)
                part -= cast @ (cast.T @ part)
        scale_columns(subject, max(dof, 1), least)
    return bases


def scale_columns(values: Floats, sum_of_squares: int, least: float = 0.0) -> None:
    """Give each column this sum of squares, or empty it if it has no more than `least`."""
    squares = np.einsum("ij,ij->j", values, values)
    values *= np.sqrt(sum_of_squares / np.where(squares > least, squares, np.inf))
