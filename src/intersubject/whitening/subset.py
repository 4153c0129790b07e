"""Parts of a whitened recording, and several recordings as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, ndimage

from intersubject.arrays import Flags, Floats
from intersubject.thresholds import whitening as limits
from intersubject.whitening.table import Rows


def select(rows: Rows, moments: Flags, *, own_mean: bool = True) -> Rows:
    """Return the rows that stand for some time points, on the scale of the whole recording.

    Whitening mixes neighbours, so a row beside one that is not wanted is left out too.

    Args:
        rows: A whitened time series.
        moments: Which of the recording's time points are wanted.
        own_mean: Whether to remove the part's mean in each segment. Whole runs have none.
    """
    assert rows.frequencies is not None
    wanted = _at_rows(moments, rows)
    chosen, nuisance, spectral = [np.empty(0, int)], [], [np.empty(0, int)]
    start = 0
    for basis in rows.nuisance:
        inside = ndimage.binary_erosion(wanted[start : start + len(basis)], border_value=1)
        directions = _emptied(basis[inside], own_mean) if inside.any() else np.empty((0, 0))
        if len(directions) > directions.shape[1]:
            chosen.append(start + np.flatnonzero(inside))
            nuisance.append(directions)
            # Fewer rows cover the same band in coarser steps.
            spectral.append(start + np.arange(len(directions)) * len(basis) // len(directions))
        start += len(basis)
    index, band = np.concatenate(chosen), np.concatenate(spectral)
    data = [subject[index] for subject in rows.data]
    start = 0
    for basis in nuisance:
        cast = basis.astype(data[0].dtype)
        for part in (subject[start : start + len(basis)] for subject in data):
            part -= cast @ (cast.T @ part)
        start += len(basis)
    kept = sum(len(basis) - basis.shape[1] for basis in nuisance)
    return replace(
        rows,
        data=data,
        nuisance=nuisance,
        times=rows.times[index],
        frequencies=rows.frequencies[band],
        weights=rows.weights[band],
        counts={"recorded": int(moments.sum()), "kept": kept},
    )


def standardised(rows: Rows) -> Rows:
    """Give each region of each subject unit variance in these rows."""
    data = []
    for subject in rows.data:
        variances = np.einsum("ij,ij->j", subject, subject) / rows.dof
        # Someone who is censored throughout these rows must stay quiet.
        data.append(subject / np.sqrt(variances.clip(limits.LEAST_VARIANCE)))
    return replace(rows, data=data)


def pool(parts: Sequence[Rows]) -> Rows:
    """Put time series with the same columns one after another."""
    starts = np.cumsum([0] + [part.counts["recorded"] for part in parts])
    return replace(
        parts[0],
        data=[np.concatenate(side) for side in zip(*(part.data for part in parts), strict=True)],
        nuisance=[basis for part in parts for basis in part.nuisance],
        times=np.concatenate([part.times + starts[i] for i, part in enumerate(parts)]),
        frequencies=np.concatenate([np.asarray(part.frequencies) for part in parts]),
        weights=np.concatenate([part.weights for part in parts]),
        retained=float(np.average([p.retained for p in parts], weights=[p.dof for p in parts])),
        counts={key: sum(part.counts[key] for part in parts) for key in parts[0].counts},
    )


def equally_censored(rows: Rows, present: Flags, parts: Sequence[Flags]) -> Rows:
    """Blank rows at random in the less censored parts of a recording, until all are alike.

    Gaps at different moments in different subjects weaken every edge, and scaling undoes that only
    roughly. So a condition in which people moved more would seem to have weaker edges.

    Args:
        rows: A whitened time series.
        present: Subject × time: which time points were not censored.
        parts: The time points of each part. Every part has some that are present.
    """
    overall = _gap_effects(present)
    if overall[0] == 0:
        return rows
    # Gaps cost less than their share where filling restores them, or if given to everyone.
    costs = np.minimum(np.divide([1 - rows.retained, rows.lost_variance], overall), 1)
    retained, variance = (1 - costs * [_gap_effects(present[:, part]) for part in parts]).T
    gains = np.ones((len(rows.data), len(rows.times)))
    draws = np.random.default_rng(0).random(gains.shape)
    for part, share, left in zip(parts, retained.min() / retained, variance, strict=True):
        inside = _at_rows(part, rows)
        rescale = np.sqrt((1 - costs[1] * overall[1]) / (left * share))
        gains[:, inside] = (draws[:, inside] < share) * rescale
    data = [s * gain[:, None].astype(s.dtype) for s, gain in zip(rows.data, gains, strict=True)]
    return replace(
        rows, data=data, retained=rows.retained * retained.min() / (1 - costs[0] * overall[0])
    )


def _gap_effects(present: Flags) -> tuple[float, float]:
    """Return the share that separate gaps take from correlations, and from variances.

    With m(t) of N subjects present, those are 1 − (Σ m² / Σ m − 1) / (N − 1) and 1 − mean(m) / N.
    """
    counts = present.sum(axis=0)
    counts = counts[counts > 0]
    others = (counts**2).sum() / counts.sum() - 1
    return 1 - others / (len(present) - 1), 1 - counts.mean() / len(present)


def _at_rows(moments: Flags, rows: Rows) -> Flags:
    return moments[np.rint(rows.times).astype(int).clip(0, len(moments) - 1)]


def _emptied(nuisance: Floats, with_mean: bool) -> Floats:
    """Return orthonormal directions to remove, given some rows of a segment's nuisance."""
    directions, sizes, _ = np.linalg.svd(nuisance, full_matrices=False)
    directions = directions[:, sizes**2 > limits.LOST_SHARE]
    if not with_mean:
        return directions
    return linalg.orth(np.c_[directions, np.full(len(nuisance), len(nuisance) ** -0.5)], 1e-3)
