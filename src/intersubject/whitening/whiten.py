"""From recordings to rows that are close to independent and equally variable.

Every step treats all of a subject's regions alike, so the zeros of the precision matrix stay.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intersubject.arrays import Flags, Floats, Indices, canonical_order, run_slices
from intersubject.errors import NoValidTestError
from intersubject.whitening import band
from intersubject.whitening.axes import principal_axes
from intersubject.whitening.outliers import taming_weights
from intersubject.whitening.segments import Stack, find_segments, invert
from intersubject.whitening.spectrum import Twins, total, twin_columns
from intersubject.whitening.table import Rows, by_segment

FEWEST_ROWS = 15
# Rounding at 1e-7 is far under the sampling error, and halves the time and memory.
_SINGLE_PRECISION_FROM = 4_000_000


class _Piece(NamedTuple):
    times: Floats
    frequencies: Floats
    weights: Floats
    nuisance: Floats
    data: list[Floats]


def series_rows(
    data: Sequence[Floats],
    run_lengths: Sequence[int],
    twins: Twins | None,
    *,
    weighted: bool = True,
) -> Rows:
    """Whiten time series, run by run.

    Args:
        data: One time × region array a subject, in which a censored time point is a row of NaN.
        run_lengths: Rows in each run.
        twins: For each subject, the columns of the regions that all have, if any.
        weighted: Whether to favour frequencies at which those regions agree.
    """
    series, missing, order = _standardise(data, run_lengths)
    counts = _count(missing)
    _share_gaps(missing)
    groups, cuts = find_segments(series, missing, run_lengths, twins)
    _share_gaps(missing)
    stacks = [Stack(series, missing, segments) for segments in groups]
    stacks = [stack for stack in stacks if stack.keep.sum() > 3]
    del series
    _require_rows(sum(int(stack.keep.sum()) * len(stack.segments) for stack in stacks), counts)

    weights = _band_weights(stacks, twins if weighted else None)
    pieces = [piece for pair in zip(stacks, weights, strict=True) for piece in _whiten(*pair)]
    pieces.sort(key=lambda piece: piece.times[0])
    rows = [np.concatenate(parts) for parts in zip(*(piece.data for piece in pieces), strict=True)]
    times, frequencies, row_weights = (
        np.concatenate([piece[column] for piece in pieces]) for column in range(3)
    )
    nuisance, retained = _tame(rows, [piece.nuisance for piece in pieces], counts)
    retained *= 1 - sum(stack.lost for stack in stacks) / counts["kept"]
    longest = stacks[-1]
    spectrum = {"frequency": longest.frequencies, "power": longest.power, "kept": longest.keep}
    spectrum["weight"] = np.zeros(len(longest.keep))
    spectrum["weight"][longest.band] = weights[-1] * (longest.gain > 0)
    return Rows(
        rows, order, nuisance, times, frequencies, row_weights, retained, counts | cuts, spectrum
    )


def sample_rows(data: Sequence[Floats], run_lengths: Sequence[int]) -> Rows:
    """Standardise rows that are independent already. Only complete rows are kept."""
    series, missing, order = _standardise(data, run_lengths)
    counts = _count(missing)
    times = np.flatnonzero(~missing.any(axis=0))
    _require_rows(len(times), counts)
    rows = [subject[times] for subject in series]
    sizes = np.bincount(np.searchsorted(np.cumsum(run_lengths), times, side="right"))
    nuisance, retained = _tame(rows, [np.ones((size, 1)) for size in sizes if size], counts)
    return Rows(
        rows, order, nuisance, times.astype(float), None, np.ones(len(times)), retained, counts
    )


def _standardise(
    data: Sequence[Floats], run_lengths: Sequence[int]
) -> tuple[list[Floats], Flags, Indices]:
    """Centre each run and scale each region. Censored rows become zeros, and are flagged.

    A group is put in an order set by its data, so that the caller's order changes nothing.
    """
    kind = np.float32 if sum(part.size for part in data) > _SINGLE_PRECISION_FROM else np.float64
    missing = np.array([np.isnan(subject[:, 0]) for subject in data])
    series = []
    for subject, gap in zip(data, missing, strict=True):
        centred = np.zeros(subject.shape, kind)
        for run in run_slices(run_lengths):
            present = subject[run][~gap[run]] if gap[run].any() else subject[run]
            if len(present):
                np.subtract(subject[run], present.mean(axis=0), out=centred[run])
        centred[gap] = 0
        # Roughly first, because teslas squared are too small for float32.
        centred /= np.abs(centred[:: len(centred) // 16 + 1]).max() or 1
        _scale_columns(centred, len(centred))
        series.append(centred)
    order = canonical_order(series) if len(series) > 2 else np.arange(2)
    return [series[i] for i in order], missing[order], order


def _count(missing: Flags) -> dict[str, int]:
    return {"recorded": missing.shape[1], "censored": int(missing.any(axis=0).sum())}


def _share_gaps(missing: Flags) -> None:
    """Censor for all what is censored for one, in place, where that costs few rows.

    A moment that one of a pair lacks says nothing about the pair, and a small group is much alike.
    """
    anywhere = missing.any(axis=0)
    cheap = 1 - anywhere.mean() >= 0.8 * (1 - missing.mean()) ** 2
    if len(missing) == 2 or (len(missing) <= 4 and cheap):
        missing[:] = anywhere


def _require_rows(n_rows: int, counts: dict[str, int]) -> None:
    if n_rows < FEWEST_ROWS:
        raise NoValidTestError(
            f"too few rows: {counts['recorded']} recorded leave {n_rows} independent ones after "
            f"filtering and censoring, and a test needs {FEWEST_ROWS}; add runs or filter less"
        )


def _band_weights(stacks: list[Stack], twins: Twins | None) -> list[Floats]:
    """Return each stack's weights for its band."""
    if twins is None:
        return [np.ones(len(stack.gain)) for stack in stacks]
    agreements = [
        band.agreement(twin_columns(stack.coefficients, twins))[:, stack.keep] for stack in stacks
    ]
    frequencies = np.concatenate(
        [np.tile(stack.frequencies[stack.keep], len(stack.segments)) for stack in stacks]
    )
    weights = band.frequency_weights(frequencies, np.concatenate(agreements, axis=None))
    order = np.argsort(frequencies, kind="stable")
    curve = frequencies[order], weights[order]
    return [np.interp(stack.frequencies[stack.band], *curve) for stack in stacks]


def _whiten(stack: Stack, weights: Floats) -> list[_Piece]:
    """Filter a stack and return to the time domain. The stack's coefficients are used up."""
    emphasis = np.sqrt(weights)[:, None]
    data = []
    while stack.coefficients:
        kept = stack.coefficients.pop(0)[:, stack.band]
        kept *= (stack.gain[:, None] * emphasis).astype(kept.dtype)
        data.append(invert(kept, axis=1))
    offsets = (np.arange(len(weights)) + 0.5) * len(stack.keep) / len(weights) - 0.5
    return [
        _Piece(
            segment.start + offsets,
            stack.frequencies[stack.band],
            weights,
            invert(stack.nuisance(position) * emphasis, axis=0),
            [subject[position] for subject in data],
        )
        for position, segment in enumerate(stack.segments)
    ]


def _tame(
    rows: list[Floats], nuisance: list[Floats], counts: dict[str, int]
) -> tuple[list[Floats], float]:
    """Remove nuisance directions and damp loud rows, in place. Records the rows kept in `counts`.

    Returns the orthonormal nuisance, and the share of covariance between subjects that is left.
    """
    nuisance = _project_out(rows, nuisance)
    counts["kept"] = sum(len(basis) - basis.shape[1] for basis in nuisance)
    _require_rows(counts["kept"], counts)
    if len(rows) == 2:
        own = [taming_weights(subject, principal_axes([subject]), 2.5) for subject in rows]
        weights = np.tile(np.min(own, axis=0), (2, 1))
    else:
        axes = principal_axes([subject[:: len(rows) // 4 + 1] for subject in rows])
        weights = np.array([taming_weights(subject, axes, 2.5) for subject in rows])
        # An artefact that all share can be faint in each and loud in their mean.
        weights *= taming_weights(total(rows), axes, 8.0)
    for subject, weight in zip(rows, weights, strict=True):
        subject *= weight[:, None].astype(subject.dtype)
    damping = by_segment(weights.mean(axis=0)[:, None], nuisance)
    nuisance = _project_out(rows, [basis * by for basis, by in zip(nuisance, damping, strict=True)])
    overlap = (weights.sum(axis=0) ** 2).sum() / (weights**2).sum()
    return nuisance, float((overlap - 1) / (len(rows) - 1))


def _project_out(rows: list[Floats], nuisance: list[Floats]) -> list[Floats]:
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
        _scale_columns(subject, max(dof, 1), least)
    return bases


def _scale_columns(values: Floats, sum_of_squares: int, least: float = 0.0) -> None:
    squares = np.einsum("ij,ij->j", values, values)
    values *= np.sqrt(sum_of_squares / np.where(squares > least, squares, np.inf))
