"""Make one run fit for analysis: censoring, unusable regions and confounds."""

from dataclasses import dataclass

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.errors import InputError
from intersubject.study.regions import Names
from intersubject.study.signals import counting_columns, frozen_rows
from intersubject.thresholds import reading as limits


@dataclass(frozen=True)
class Losses:
    """What cleaning took from a run.

    Attributes:
        regions: Why each column of NaN is so, by its position.
        censored: The number of censored rows.
        gappy: How many of those had some cells missing.
        frozen: How many of those were all zeros, or repeated the row before.
    """

    regions: dict[int, str]
    censored: int = 0
    gappy: int = 0
    frozen: int = 0


def clean_run(
    values: Floats,
    kept: Flags,
    confounds: Floats | None,
    regions: Names,
    source: str,
    inspect: bool,
) -> tuple[Floats, Losses]:
    """Censor the rows that are not `kept` or are missing, and regress out the confounds.

    The only NaN returned are whole rows and whole columns, and a clean run is not copied.
    With `inspect`, also leave out the rows that are frozen and the columns that count.
    """
    counting = counting_columns(values) if inspect else []
    frozen = frozen_rows(values, counting) & kept if inspect else np.zeros_like(kept)
    kept = kept & ~frozen
    if confounds is None and kept.all() and not counting and _is_clean(values):
        return values, Losses({})
    values = np.array(values, order="C")
    values[~kept] = np.nan
    values[:, counting] = np.nan
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isinf(low).any() or np.isinf(high).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{source}: region {regions[column]!r} is infinite at time point {row + 1}; "
            "correct it, or mark it as missing with NaN"
        )
    live = low < high
    if not live.any():
        values[:] = np.nan
        reasons = {} if np.isnan(low).all() else _reasons(live, low)
        return values, Losses(reasons, len(kept))
    unusable = _reasons(live, low) | dict.fromkeys(counting, "a clock or counter")
    missing = np.isnan(values)
    present = ~(missing | ~live).all(axis=1)
    gaps = missing[present].sum(axis=0)
    for column in np.flatnonzero(live & (gaps > limits.MAX_GAPS * present.sum())):
        unusable[int(column)] = "missing at too many time points"
        live[column] = False
    kept = present & ~(missing & live).any(axis=1)
    if not live.any() or kept.sum() < limits.MIN_COMPLETE_ROWS * present.sum():
        raise InputError(
            f"{source}: missing cells are scattered over most time points; fill them in, or "
            "remove the regions that have them"
        )
    values[~kept] = np.nan
    values[:, ~live] = np.nan
    # Censoring may have taken the only time points at which a region varied.
    flat = _constant(values[kept]) if (kept != present).any() else np.empty(0, int)
    unusable |= dict.fromkeys(flat.tolist(), "constant")
    values[:, flat] = np.nan
    if confounds is not None:
        explained = _regress_out(values, kept, confounds, source)
        unusable |= dict.fromkeys(explained.tolist(), "wholly explained by the confounds")
        values[:, explained] = np.nan
    return values, Losses(
        unusable, int((~kept).sum()), int((present & ~kept).sum()), int(frozen.sum())
    )


def _is_clean(values: Floats) -> bool:
    with np.errstate(all="ignore"):
        sums = np.ones(len(values), values.dtype) @ values
    return bool(np.isfinite(sums).all()) and not _constant(values).size


def _constant(values: Floats) -> np.ndarray:
    """The constant columns. Three rows rule out nearly all others."""
    first = values[0]
    suspects = np.flatnonzero((first == values[-1]) & (first == values[len(values) // 2]))
    return suspects[(values[:, suspects] == first[suspects]).all(axis=0)]


def _reasons(live: Flags, low: Floats) -> dict[int, str]:
    dead = np.flatnonzero(~live).tolist()
    return {column: "missing" if np.isnan(low[column]) else "constant" for column in dead}


def _regress_out(values: Floats, kept: Flags, confounds: Floats, source: str) -> np.ndarray:
    """Replace the kept rows by their residuals, and return the columns of which nothing is left."""
    design = confounds[kept].astype(np.float64)
    # Derivatives and framewise displacement have no value in a run's first row.
    unknown = np.isnan(design)
    if np.isinf(design).any() or unknown[1:].any():
        row = np.flatnonzero(kept)[1:][~np.isfinite(design[1:]).all(axis=1)]
        raise InputError(
            f"{source}: a confound is missing or infinite at time point "
            f"{row[0] + 1 if row.size else 1}; fill it in, or censor that time point"
        )
    design[0, unknown[0]] = design[1:].mean(axis=0)[unknown[0]]
    design = design[:, np.ptp(design, axis=0) > 0]
    design = (design - design.mean(axis=0)) / design.std(axis=0)
    basis, strengths, _ = np.linalg.svd(design, full_matrices=False)
    basis = basis[:, strengths > limits.CONFOUND_RANK_TOLERANCE * strengths.max(initial=0)]
    if basis.shape[1] + limits.SPARE_ROWS > len(design):
        raise InputError(
            f"{source}: {basis.shape[1]} confounds leave nothing of {len(design)} time points; "
            "use fewer confounds"
        )
    signal = values[kept].astype(np.float64, copy=False)
    signal -= signal.mean(axis=0)
    before = np.einsum("ij,ij->j", signal, signal)
    signal -= basis @ (basis.T @ signal)
    values[kept] = signal
    return np.flatnonzero(np.einsum("ij,ij->j", signal, signal) < limits.EXPLAINED * before)
