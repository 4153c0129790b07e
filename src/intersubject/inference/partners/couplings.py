"""Each dyad's coupling at every edge, beside what re-paired people or trials give."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from intersubject.arrays import Flags, Floats
from intersubject.errors import NoValidTestError
from intersubject.inference.partners import task
from intersubject.inference.partners.clearing import Clearing, clearing
from intersubject.inference.partners.products import (
    Profiles,
    column_sums,
    products,
    squared,
    variances,
    without_own_coupling,
)
from intersubject.inference.partners.rows import Grid
from intersubject.inference.partners.strangers import Strangers, mismatched, without_echoes
from intersubject.thresholds.dyads import (
    CHEAP_PRODUCTS,
    FAINT_EVIDENCE,
    FEWEST_DYADS,
    SHORTEST_RUN,
    STRANGERS_A_DYAD,
)

Unit = Literal["dyads", "trials"]


@dataclass(frozen=True, eq=False)
class Couplings:
    """What the tests of dyads start from. The first three are dyad × channel × channel.

    Attributes:
        sums: Sums of products of the partners' residuals, complex for coherence.
        variances: Their variances if the partners are unrelated.
        norms: What divides them to give a partial correlation or coherency.
        inflation: The factor on summed variances, since centring makes dyads depend on each other.
        repaired: What was re-paired.
        strangers: What that gave, if anything was.
        shared: What mismatched people or trials have in common, if anything was re-paired.
        clearings: Each role's regressions.
        n_rows: The independent rows of all dyads.
        kept_faint: Whether the regressions kept faint directions, because those held signal.
    """

    sums: np.ndarray
    variances: Floats
    norms: Floats
    inflation: float
    repaired: tuple[Unit, ...]
    strangers: Strangers | None
    shared: task.Shared | None
    clearings: list[Clearing]
    n_rows: int
    kept_faint: bool = False

    @property
    def squares_inflation(self) -> float:
        """The same factor for squared magnitudes, whose correlation is the square of theirs."""
        return 1 + (self.inflation - 1) ** 3


def couplings(grid: Grid, units: tuple[Unit, ...], *, keep_faint: bool = False) -> Couplings:
    """Clear each person of their own other channels and of the task, and multiply the partners."""
    present = grid.present.reshape(len(grid.present), -1)
    whole, own, clearings = [], [], []
    for rows, counts in zip(grid.roles, grid.counts, strict=True):
        flat = varying = rows.reshape(*present.shape, -1)
        if "trials" in units:
            each = [task.centred(*dyad) for dyad in zip(rows, grid.present, strict=True)]
            varying = np.stack(each).reshape(flat.shape)
        clearings.append(clearing(varying, present.sum(axis=1), counts, keep_faint))
        whole.append(flat @ clearings[-1].filters)
        own.append(varying @ clearings[-1].filters if "trials" in units else whole[-1])

    trials = np.mean([task.inflation(dyad) for dyad in grid.present]) if "trials" in units else 1
    compare = _across_dyads if "dyads" in units else _across_trials if units else _as_recorded
    found = compare(whole, own, grid.present)
    strangers = found.strangers
    if strangers and "dyads" in units:
        strangers = Strangers(
            strangers.squares, strangers.variance * trials, strangers.variance_squares * trials**2
        )
    energy = (found.energy[0][:, :, None] * found.energy[1][:, None]).clip(1e-30)
    retained = clearings[0].retained * clearings[1].retained
    return Couplings(
        found.sums,
        without_own_coupling(found.variances * trials, found.sums, energy),
        np.sqrt(energy * retained[:, None, None]),
        task.inflation(present) if "dyads" in units else 1.0,
        units,
        strangers,
        found.shared,
        clearings,
        int(grid.counts.min(axis=0).sum()),
    )


def clearest_couplings(grid: Grid, units: tuple[Unit, ...]) -> Couplings:
    """Return `couplings`, with faint directions kept if an edge then proves that they hold signal.

    Chance gives that proof so seldom that the choice adds next to nothing to the error rate.
    """
    usual = couplings(grid, units)
    if not any(role.has_faint for role in usual.clearings):
        return usual
    kept = replace(couplings(grid, units, keep_faint=True), kept_faint=True)
    parts = 1 + np.iscomplexobj(usual.sums)
    proof = special.chdtri(parts, FAINT_EVIDENCE / usual.sums[0].size) / parts
    return kept if _largest_squared_z(kept) > max(proof, _largest_squared_z(usual)) else usual


def _largest_squared_z(found: Couplings) -> float:
    variance = found.variances.sum(axis=0).clip(1e-30) * found.inflation
    return float((squared(found.sums.sum(axis=0)) / variance).max())


class _Compared(NamedTuple):
    sums: np.ndarray
    variances: Floats
    energy: list[Floats]
    strangers: Strangers | None = None
    shared: task.Shared | None = None


def _matched(first: Profiles, second: Profiles) -> _Compared:
    energy = [column_sums(role.in_time).astype(float) for role in (first, second)]
    return _Compared(products(first.rows, second.rows), variances(first, second), energy)


def _as_recorded(whole: list[np.ndarray], own: list[np.ndarray], present: Flags) -> _Compared:
    return _matched(*map(Profiles.of, own))


def _across_dyads(whole: list[np.ndarray], own: list[np.ndarray], present: Flags) -> _Compared:
    present = present.reshape(len(present), -1)
    if (present & (present.sum(axis=0) > 1)).sum(axis=1).min() < SHORTEST_RUN:
        raise NoValidTestError(
            "a dyad has almost no uncensored moment in common with the others, so it cannot be "
            "re-paired; leave it out, or give re_pair=False (--no-re-pair)"
        )
    roles = [
        Profiles.of(task.damped(task.centred(rows, present), present, rows.sum(axis=0)))
        for rows in own
    ]
    found = _matched(*roles)
    affordable = CHEAP_PRODUCTS // (present.size * found.sums[0].size)
    strangers = mismatched(roles, present, found.sums, max(STRANGERS_A_DYAD, affordable))
    if len(present) < FEWEST_DYADS:
        strangers = without_echoes(strangers, own)
    noise = roles if own[0] is whole[0] else [Profiles.of(task.centred(w, present)) for w in whole]
    return found._replace(strangers=strangers, shared=task.shared(whole, present, noise))


def _across_trials(whole: list[np.ndarray], own: list[np.ndarray], present: Flags) -> _Compared:
    each, strangers, shared = [], [], []
    for dyad, flags in enumerate(present):
        used = flags.any(axis=1)
        before, after = (
            [rows[dyad].reshape(*flags.shape, -1)[used] for rows in stage] for stage in (whole, own)
        )
        roles = [Profiles.of(rows) for rows in after]
        each.append(_matched(*roles))
        strangers.append(mismatched(roles, flags[used], each[-1].sums, 1))
        shared.append(task.shared(before, flags[used], roles))
    return _Compared(
        np.array([dyad.sums.sum(axis=0) for dyad in each]),
        np.array([dyad.variances.sum(axis=0) for dyad in each]),
        [np.array([dyad.energy[role].sum(axis=0) for dyad in each]) for role in range(2)],
        Strangers(*map(sum, zip(*strangers, strict=True))),  # type: ignore[arg-type]
        task.Shared(*map(sum, zip(*shared, strict=True))),  # type: ignore[arg-type]
    )
