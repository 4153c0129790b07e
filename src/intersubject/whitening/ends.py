"""Recover the frequencies at which a low-pass filter rolls off.

The cosine transform mirrors a run at its ends, and the kinks there leak into all frequencies. Above
a filter's cut-off, that buries what the filter has only weakened. If the first and last few rows
are filled like gaps, they join their mirror images smoothly. A low-passed run is oversampled, so
this takes next to nothing from its band.
"""

from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.thresholds import whitening as limits
from intersubject.whitening.gaps import fill, fill_gaps
from intersubject.whitening.spectrum import passband, pooled_power

_TRIED_SUBJECTS = 6


def settle(
    coefficients: Sequence[Floats], gaps: Flags, keep: Flags, window: int
) -> tuple[Floats, Floats, Floats] | None:
    """Refit the ends and add them to `gaps`, both in place, if that widens the band in `keep`.

    Takes and returns what `fill_gaps` does, or returns None if nothing was changed.
    """
    length, cutoff = len(keep), np.flatnonzero(keep).max(initial=0)
    if not 0 < cutoff < limits.LOW_PASSED * length:
        return None
    count = min(round(limits.END_SAMPLES * length / cutoff), length // limits.ROWS_AN_END_ROW)
    widened = gaps.copy()
    widened[..., :count] = widened[..., length - count :] = True
    tried = slice(None, None, -(-len(coefficients) // _TRIED_SUBJECTS))
    copies = [subject.copy() for subject in coefficients[tried]]
    power, spectrum, _ = fill_gaps(copies, widened[tried], window)
    if (
        passband(copies, power, window, limits.SETTLED_FLOOR).sum()
        < (1 + limits.LEAST_RECOVERED) * keep.sum()
    ):
        return None
    gaps[:] = widened
    lost = np.mean([fill(*pair, spectrum) for pair in zip(coefficients, gaps, strict=True)], axis=0)
    return pooled_power(coefficients, lost), spectrum, lost
