"""Tests against the same events, or the same time course, at other moments of the recording.

Any two sets of a film's moments differ in synchrony, and enough viewers will show it. So moments
are a random sample here, as people are: the design is moved around the recording, in ways that keep
its own autocorrelation and that of the data.
"""

import numpy as np
from scipy import fft, special

from intersubject.arrays import Floats, Indices
from intersubject.thresholds.marginal import LOOK_ALIKE_STEPS, PERIODIC

Columns = dict[str, Floats]


def _is_periodic(course: Floats) -> bool:
    """Say whether some rotation, beyond the smallest, nearly gives the course again."""
    power = np.abs(fft.rfft(course - course.mean())) ** 2
    likeness = fft.irfft(power, len(course))[: len(course) // 2 + 1]
    return bool(likeness[np.argmax(likeness <= 0) :].max() > PERIODIC * likeness[0])


def rotated(design: Floats, n_resamples: int, seed: int) -> Floats:
    """Return the design as it is, and then at evenly spaced rotations.

    A periodic design, which rotations would only repeat, has its blocks shuffled.
    """
    if _is_periodic(design):
        return _shuffled(design, n_resamples, seed)
    count = min(n_resamples, len(design))
    return np.array([np.roll(design, turn * len(design) // count) for turn in range(count)])


def look_alikes(course: Floats, n_resamples: int, seed: int) -> Floats:
    """Return a time course as it is, and then others with its spectrum and nearly its values.

    A slow course has too few rotations that differ. These are the iterated amplitude-adjusted
    surrogates of Schreiber and Schmitz (1996, Physical Review Letters 77, 635).
    """
    if _is_periodic(course):
        return _shuffled(course, n_resamples, seed)
    amplitudes, values = np.abs(fft.rfft(course - course.mean())), np.sort(course)
    others = np.random.default_rng(seed).normal(size=(n_resamples - 1, len(course)))
    for step in range(LOOK_ALIKE_STEPS):
        if step:
            np.put_along_axis(others, others.argsort(axis=1), values, axis=1)
        phases = np.exp(1j * np.angle(fft.rfft(others)))
        others = fft.irfft(amplitudes * phases, len(course))
    return np.vstack([course, others + course.mean()])


def _shuffled(course: Floats, n_resamples: int, seed: int) -> Floats:
    random = np.random.default_rng(seed)
    blocks = np.split(course, 1 + np.flatnonzero(np.diff(np.sign(course - np.median(course)))))
    others = (
        np.concatenate([blocks[k] for k in random.permutation(len(blocks))])
        for _ in range(1, n_resamples)
    )
    return np.array([course, *(np.roll(own, random.integers(len(course))) for own in others)])


def mean_and_variance(values: Floats, paired: bool) -> Floats:
    """Return the mean over subjects (the first axis) who have a value, and its squared error.

    If the values are means over partners (`paired`), a subject is in the mean twice: by their own
    value, and as the others' partner.
    """
    mean, count = defined_mean(values), np.isfinite(values).sum(axis=0, dtype=np.float32)
    variance = defined_mean((values - mean) ** 2) / np.where(count > 1, count - 1, np.nan)
    return np.array([mean, 4 * variance if paired else variance])


def rotation_test(estimates: Floats, variances: Floats, likeness: Floats) -> tuple[Columns, float]:
    """Test the first of rearrangement × test `estimates` against all of them.

    Each is divided by an error with two parts. That of people is in `variances`. That of moments is
    what the estimates vary by beyond it.

    Args:
        estimates: The effect in each rearrangement, of which the first is the real one.
        variances: The variance of each over people.
        likeness: The share of a real effect that would show in each rearrangement.

    Returns:
        The columns of the tests, and the degrees of freedom of their intervals.
    """
    centred, usual = _centred(estimates), defined_mean(variances)
    of_moments = np.maximum(defined_mean(centred**2) - usual, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = pooled_test(centred / np.sqrt(of_moments + variances))
    # For the interval, take the estimated effect out of the other rearrangements.
    dof = max(1 / np.mean(likeness**2) - 1, 1)
    rest = _centred(estimates - likeness.astype(np.float32)[:, None] * estimates[0])
    variance = np.maximum(defined_mean(rest**2) * (dof + 1) / dof - usual, 0) + variances[0]
    return {"estimate": estimates[0].astype(float), "stderr": np.sqrt(variance), **columns}, dof


def pooled_test(statistics: Floats) -> Columns:
    """Return `zscore`, `pvalue` and `pvalue_fwer` for the first row of resample × test values.

    Each test is standardised by its own resamples. The tests then pool them, so p-values go far
    below one in the number of resamples. The two tails get equal shares of the error rate.
    """
    scores = _centred(statistics)
    with np.errstate(invalid="ignore", divide="ignore"):
        scores /= np.sqrt(defined_mean(scores**2))
    pool = np.sort(scores[np.isfinite(scores)])

    def smaller_tail(values: Floats) -> tuple[Floats, Indices]:
        below, above = (
            np.searchsorted(pool, values, "right"),
            len(pool) - np.searchsorted(pool, values),
        )
        tail = np.minimum(np.minimum(below, above) / max(len(pool), 1), 0.5)
        return np.where(np.isfinite(values), tail, np.nan), below - above

    tail, side = smaller_tail(scores[0])
    extremes = [smaller_tail(end.reduce(scores, axis=1))[0] for end in (np.fmin, np.fmax)]
    least = np.sort(np.fmin(*extremes))
    familywise = np.searchsorted(least, tail, "right") / max(np.isfinite(least).sum(), 1)
    return {
        "zscore": np.copysign(special.ndtri(tail), side),
        "pvalue": 2 * tail,
        "pvalue_fwer": np.maximum(familywise, 2 * tail),
    }


def defined_mean(values: Floats) -> Floats:
    """Return the mean of the finite values on the first axis, or NaN where there is none."""
    if np.isfinite(mean := values.mean(axis=0)).all():
        return mean
    present = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=0, where=present) / present.sum(axis=0, dtype=np.float32)


def _centred(values: Floats) -> Floats:
    return values - defined_mean(values)
