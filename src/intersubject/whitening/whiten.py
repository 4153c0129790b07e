"""From recordings to rows that are close to independent and equally variable.

Every step treats all of a subject's regions alike, so the zeros of the precision matrix stay.
With C the orthonormal cosine transform of a run, P(f) the spectrum that all regions share and w(f)
a weight for each frequency, a subject's rows X become

    diag(h) (I − Q Qᵀ) Cᵀ diag(√(w / P)) C X,

where frequencies that a filter has emptied are left out, Q spans drift and common gaps, and h damps
loud rows. This is the prewhitening of an fMRI model (Woolrich et al., 2001), with one filter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intersubject.arrays import Flags, Floats, Indices, canonical_order, run_slices
from intersubject.errors import NoValidTestError
from intersubject.thresholds import whitening as limits
from intersubject.whitening import band
from intersubject.whitening.dilution import surviving_share
from intersubject.whitening.robust import damp_loud_rows, project_out, scale_columns
from intersubject.whitening.segments import SegmentSpectra, find_segments, invert
from intersubject.whitening.spectrum import CommonRegions, common_columns
from intersubject.whitening.table import Rows


class _WhitenedSegment(NamedTuple):
    times: Floats
    frequencies: Floats
    weights: Floats
    nuisance: Floats
    data: list[Floats]


def series_rows(
    data: Sequence[Floats],
    run_lengths: Sequence[int],
    common: CommonRegions | None,
    *,
    weighted: bool = True,
) -> Rows:
    """Whiten time series, run by run.

    Args:
        data: One time × region array a subject, in which a censored time point is a row of NaN.
        run_lengths: Rows in each run.
        common: For each subject, the columns of the regions that all have, if any.
        weighted: Whether to favour frequencies at which those regions agree.
    """
    series, missing, order = _standardise(data, run_lengths)
    counts = _count(missing)
    _share_gaps(missing)
    groups, cuts = find_segments(series, missing, run_lengths, common)
    _share_gaps(missing)
    stacks = [SegmentSpectra(series, missing, segments) for segments in groups]
    stacks = [stack for stack in stacks if stack.keep.sum() >= limits.FEWEST_FREQUENCIES]
    del series
    _require_rows(sum(int(stack.keep.sum()) * len(stack.segments) for stack in stacks), counts)

    weights, through_gaps, lost = _band_weights(stacks, common if weighted else None)
    pieces = [piece for pair in zip(stacks, weights, strict=True) for piece in _whiten(*pair)]
    pieces.sort(key=lambda piece: piece.times[0])
    rows = [np.concatenate(parts) for parts in zip(*(piece.data for piece in pieces), strict=True)]
    times, frequencies, row_weights = (
        np.concatenate([piece[column] for piece in pieces]) for column in range(3)
    )
    nuisance, retained = _finish(rows, [piece.nuisance for piece in pieces], counts)
    retained *= through_gaps
    longest = stacks[-1]
    spectrum = {"frequency": longest.frequencies, "power": longest.power, "kept": longest.keep}
    spectrum["weight"] = np.zeros(len(longest.keep))
    spectrum["weight"][longest.band] = weights[-1] * (longest.gain > 0)
    counts |= cuts
    return Rows(
        rows, order, nuisance, times, frequencies, row_weights, retained, counts, spectrum, lost
    )


def sample_rows(data: Sequence[Floats], run_lengths: Sequence[int]) -> Rows:
    """Standardise rows that are independent already. Only complete rows are kept."""
    series, missing, order = _standardise(data, run_lengths)
    counts = _count(missing)
    times = np.flatnonzero(~missing.any(axis=0))
    _require_rows(len(times), counts)
    rows = [subject[times] for subject in series]
    sizes = np.bincount(np.searchsorted(np.cumsum(run_lengths), times, side="right"))
    nuisance, retained = _finish(rows, [np.ones((size, 1)) for size in sizes if size], counts)
    return Rows(
        rows, order, nuisance, times.astype(float), None, np.ones(len(times)), retained, counts
    )


def _standardise(
    data: Sequence[Floats], run_lengths: Sequence[int]
) -> tuple[list[Floats], Flags, Indices]:
    """Centre each run and scale each region. Censored rows become zeros, and are flagged.

    A group is put in an order set by its data, so that the caller's order changes nothing.
    """
    large = sum(part.size for part in data) > limits.SINGLE_PRECISION_FROM
    kind = np.float32 if large else np.float64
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
        scale_columns(centred, len(centred))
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
    cheap = 1 - anywhere.mean() >= limits.SHARED_GAPS_KEEP * (1 - missing.mean()) ** 2
    if len(missing) == 2 or (len(missing) <= limits.MOST_SHARING_GAPS and cheap):
        missing[:] = anywhere


def _require_rows(n_rows: int, counts: dict[str, int]) -> None:
    if n_rows < limits.FEWEST_ROWS:
        raise NoValidTestError(
            f"too few rows: {counts['recorded']} recorded leave {n_rows} independent ones after "
            f"filtering and censoring, and a test needs {limits.FEWEST_ROWS};"
            " add runs or filter less"
        )


def _band_weights(
    stacks: list[SegmentSpectra], common: CommonRegions | None
) -> tuple[list[Floats], float, float]:
    """Return each stack's weights, the share of signal that gaps leave, and the variance lost."""
    frequencies = np.concatenate([stack.of_rows(stack.frequencies) for stack in stacks])
    lost = np.concatenate([stack.of_rows(stack.lost) for stack in stacks])
    weights: Floats = np.ones(len(lost))
    agreements = None
    if common is not None:
        parts = [band.agreement(common_columns(s.coefficients, common))[:, s.keep] for s in stacks]
        agreements = np.concatenate(parts, axis=None)
        weights = band.frequency_weights(frequencies, agreements)
    order = np.argsort(frequencies, kind="stable")
    curve = frequencies[order], weights[order]
    share = surviving_share(lost, weights, agreements if np.ptp(weights) else None)
    by_stack = [np.interp(stack.frequencies[stack.band], *curve) for stack in stacks]
    return by_stack, share, float(np.average(lost, weights=weights))


def _whiten(stack: SegmentSpectra, weights: Floats) -> list[_WhitenedSegment]:
    """Filter a stack and return to the time domain. The stack's coefficients are used up."""
    emphasis = np.sqrt(weights)[:, None]
    data = []
    while stack.coefficients:
        kept = stack.coefficients.pop(0)[:, stack.band]
        kept *= (stack.gain[:, None] * emphasis).astype(kept.dtype)
        data.append(invert(kept, axis=1))
    offsets = (np.arange(len(weights)) + 0.5) * len(stack.keep) / len(weights) - 0.5
    return [
        _WhitenedSegment(
            segment.start + offsets,
            stack.frequencies[stack.band],
            weights,
            invert(stack.nuisance(position) * emphasis, axis=0),
            [subject[position] for subject in data],
        )
        for position, segment in enumerate(stack.segments)
    ]


def _finish(
    rows: list[Floats], nuisance: list[Floats], counts: dict[str, int]
) -> tuple[list[Floats], float]:
    """Remove nuisance directions and damp loud rows, in place. Adds the rows kept to `counts`."""
    nuisance = project_out(rows, nuisance)
    counts["kept"] = sum(len(basis) - basis.shape[1] for basis in nuisance)
    _require_rows(counts["kept"], counts)
    return damp_loud_rows(rows, nuisance)
