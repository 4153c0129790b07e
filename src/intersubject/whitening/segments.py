"""Stretches of recording that can be filtered as one, and their cosine transforms."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from intersubject.arrays import Flags, Floats, run_slices
from intersubject.thresholds import whitening as limits
from intersubject.whitening import ends, gaps, outliers, spectrum


@dataclass(frozen=True)
class Segment:
    """Rows `start` to `start + length` of the recording, all in one run."""

    start: int
    length: int
    opens_run: bool


def find_segments(
    series: Sequence[Floats],
    missing: Flags,
    run_lengths: Sequence[int],
    common: spectrum.CommonRegions | None,
) -> tuple[list[list[Segment]], dict[str, int]]:
    """Cut start-up rows, add spikes to `missing`, and return segments grouped by length.

    Also returns how many time points went to start-up, and how many hold a spike.
    """
    by_length = defaultdict(list)
    startup, spiked = 0, np.zeros(missing.shape[1], bool)
    for run in run_slices(run_lengths):
        cut = outliers.startup_rows([subject[run] for subject in series], common)
        startup += cut
        first = run.start + cut
        present = first + np.flatnonzero(~missing[:, first : run.stop].all(axis=0))
        if len(present) < limits.SHORTEST_SEGMENT:
            continue
        span = slice(present[0], present[-1] + 1)
        for subject, gap in zip(series, missing, strict=True):
            found = outliers.spikes(subject[span], gap[span])
            gap[span] |= found
            spiked[span] |= found
        rows = np.arange(span.start, span.stop)
        for part in np.array_split(rows, -(-len(rows) // limits.LONGEST_SEGMENT)):
            by_length[len(part)].append(Segment(part[0], len(part), part[0] == span.start))
    counts = {"startup": startup, "spikes": int(spiked.sum())}
    return [by_length[length] for length in sorted(by_length)], counts


class SegmentSpectra:
    """Segments of one length, which share a spectrum, as cosine coefficients with gaps filled.

    Attributes:
        coefficients: A (segment, frequency, region) array a subject.
        power: The mean power at each frequency.
        keep: Which frequencies hold information.
        band: The frequencies up to the last one kept. Their inverse transform resamples time.
        gain: P(f)^−½, which whitens the band, and is zero where a frequency is not kept.
        lost: The share of each frequency that the average subject loses to gaps of their own.
    """

    def __init__(self, series: Sequence[Floats], missing: Flags, segments: list[Segment]) -> None:
        self.segments = segments
        length = segments[0].length
        index = np.array([segment.start for segment in segments])[:, None] + np.arange(length)
        own_gaps = missing[:, index]
        self.coefficients = []
        for subject, gap in zip(series, own_gaps, strict=True):
            values = subject[index]
            gaps.bridge(values, gap)
            self.coefficients.append(transform(values, axis=1))
        window = spectrum.smoothing_window(self.coefficients)
        self.power, self._prior, lost = gaps.fill_gaps(self.coefficients, own_gaps, window)
        self.keep = spectrum.passband(self.coefficients, self.power, window)
        if settled := ends.settle(self.coefficients, own_gaps, self.keep, window):
            self.power, self._prior, lost = settled
            self.keep = spectrum.passband(
                self.coefficients, self.power, window, limits.SETTLED_FLOOR
            )
        self._common_gaps = np.logical_and.reduce(own_gaps)
        self.frequencies = np.arange(length) / (2 * length)
        self.band = slice(np.flatnonzero(self.keep).max(initial=0) + 1)
        self.gain = np.zeros(self.band.stop)
        if self.keep.any():
            self.gain[self.keep[self.band]] = spectrum.smooth(self.power[self.keep], window) ** -0.5
        separate = 1 - self._common_gaps.mean() / own_gaps.mean() if own_gaps.any() else 0.0
        self.lost = separate * lost

    def of_rows(self, values: Floats) -> Floats:
        """Repeat the values of the kept frequencies for each segment."""
        return np.tile(values[self.keep], len(self.segments))

    def nuisance(self, position: int) -> Floats:
        """Return the whitened directions of one segment that hold slow curves, or no data."""
        segment, gap = self.segments[position], self._common_gaps[position]
        curves = transform(outliers.slow_curves(segment.length, segment.opens_run), axis=0)
        gaps.fill(curves[None], gap[None], self._prior)
        directions = [curves[self.band] * self.gain[:, None]]
        if gap.any():
            directions.append(gaps.lost_directions(gap, self._prior, self.keep)[self.band])
        dropped = np.arange(len(self.gain))[:, None] == np.flatnonzero(self.gain == 0)
        return np.hstack([*directions, dropped])


def transform(values: Floats, axis: int) -> Floats:
    """Return the orthonormal cosine transform, which may overwrite `values`."""
    return fft.dct(values, norm="ortho", axis=axis, overwrite_x=True)


def invert(coefficients: Floats, axis: int) -> Floats:
    """Undo `transform`. A band of coefficients gives fewer rows that cover the same time."""
    return fft.idct(coefficients, norm="ortho", axis=axis, overwrite_x=True)
