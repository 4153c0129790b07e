"""Tests of dyads' couplings: each returns columns of channel × channel values."""

import numpy as np
from scipy import special

from intersubject.arrays import Floats
from intersubject.inference.partners.couplings import Couplings
from intersubject.inference.partners.means import (
    Mean,
    Tested,
    against_zero,
    mean_of,
    n_parts,
)
from intersubject.inference.partners.moderation import Moderated
from intersubject.inference.partners.products import squared
from intersubject.thresholds.dyads import UNLIKE_AMONG_STRANGERS

Columns = dict[str, Floats]

# The mean and variance of the fourth root of an exponential variable.
_NULL_STRENGTH = special.gamma(5 / 4)
_STRENGTH_VARIANCE = special.gamma(3 / 2) - _NULL_STRENGTH**2


def stranger_check(found: Couplings) -> Moderated | None:
    """Return how much more strangers vary than the formula says, if any were paired."""
    if found.strangers is None:
        return None
    ratio = found.strangers.squares / found.strangers.variance
    return Moderated.of(ratio, found.strangers.dof * n_parts(found.sums), UNLIKE_AMONG_STRANGERS)


def dyad_values(found: Couplings) -> tuple[Floats, Floats]:
    """Return each dyad's coupling, and its variance if the partners are unrelated.

    That is a partial correlation, or a squared partial coherence less what chance gives it.
    """
    check = stranger_check(found)
    noise = found.variances / found.norms**2 * (1.0 if check is None else check.ratio)
    if np.iscomplexobj(found.sums):
        return squared(found.sums / found.norms) - noise, noise**2
    return found.sums / found.norms, noise


def own_values(found: Couplings) -> Floats:
    """Return each dyad's coupling for users' own models, free of the other dyads' couplings."""
    values, n_dyads = dyad_values(found)[0], len(found.sums)
    if "dyads" not in found.repaired or np.iscomplexobj(found.sums):
        return values
    mean = np.average(values, axis=0, weights=found.norms)
    return mean + (values - mean) * (n_dyads - 1) / (n_dyads - 2)


def partner_columns(found: Couplings, *, population: bool) -> Columns:
    """Test the mean coupling of partners."""
    values, noise = found.sums / found.norms, found.variances / found.norms**2
    mean = mean_of(values, noise, found.norms, found.inflation)
    tested = against_zero(mean, stranger_check(found), population=population)
    if not np.iscomplexobj(values):
        return _as_precision(mean.value, tested, found)
    if len(values) == 1:
        return _as_coherence(mean.value, np.abs(mean.value), tested)
    # Simes's rule for two tests: of one phase in all dyads, and of a phase of each one's own. They
    # share one dyad's worth of evidence, so the factor that holds the level is 2 − 1/D, and not 2.
    smaller, larger = np.sort([tested.pvalue, _at_any_phase(found, population)], axis=0)
    size = np.sqrt(np.average(dyad_values(found)[0], axis=0, weights=found.norms).clip(0))
    tested = tested._replace(pvalue=np.minimum((2 - 1 / len(values)) * smaller, larger))
    columns = _as_coherence(mean.value, np.maximum(size, np.abs(mean.value)), tested)
    return columns | {
        "phase_consistency": abs(found.sums.sum(axis=0)) / abs(found.sums).sum(axis=0)
    }


def shared_columns(found: Couplings) -> Columns:
    """Test the mean coupling of people, or trials, that do not belong together."""
    assert found.shared is not None
    total, variance, n_rows = found.shared
    mean = Mean(total / n_rows, variance / n_rows**2, np.ones(total.shape), np.ones(total.shape))
    tested = against_zero(mean, None, population=False)
    if np.iscomplexobj(total):
        return _as_coherence(mean.value, np.abs(mean.value), tested)
    return _as_precision(mean.value, tested, found)


def signed_z(pvalue: Floats, sign: Floats) -> Floats:
    """Return the z-scores that have these two-sided p-values."""
    return np.copysign(special.ndtri(pvalue.clip(1e-300) / 2), sign)


def _at_any_phase(found: Couplings, population: bool) -> Floats:
    """Return one-sided p-values for partners being more coherent than strangers, at any phase.

    Each dyad gives the fourth root of its squared z-score, which has almost no skew.
    """
    check = stranger_check(found)
    values = (squared(found.sums) / found.variances / (check.ratio if check else 1)) ** 0.25
    noise = np.full(values.shape, _STRENGTH_VARIANCE)
    mean = mean_of(values - _NULL_STRENGTH, noise, found.norms, found.squares_inflation)
    if check is not None:
        # All dyads are divided by the same uncertain ratio.
        mean = mean._replace(variance=mean.variance + _NULL_STRENGTH**2 / (8 * check.like[1]))
    half = against_zero(mean, None, population=population).pvalue / 2
    return np.where(mean.value > 0, half, 1 - half)


def _as_precision(partial: Floats, tested: Tested, found: Couplings) -> Columns:
    scale = np.sqrt(np.outer(*(role.precision for role in found.clearings)))
    return {
        "estimate": -partial * scale,
        "stderr": np.sqrt(tested.variance) * scale,
        "zscore": signed_z(tested.pvalue, partial),
        "pvalue": tested.pvalue,
        "effect": partial.clip(-1, 1),
    }


def _as_coherence(coherency: np.ndarray, size: Floats, tested: Tested) -> Columns:
    return {
        "effect": size.clip(0, 1),
        "estimate": size.clip(0, 1),
        "stderr": np.sqrt(tested.variance / 2),
        "zscore": signed_z(tested.pvalue, size),
        "pvalue": tested.pvalue,
        "phase_degrees": np.angle(coherency, deg=True),
    }
