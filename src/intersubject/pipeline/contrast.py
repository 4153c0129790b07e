"""The differences of edges and couplings between two parts of a recording."""

from dataclasses import asdict
from typing import Any, NamedTuple

from intersubject.arrays import Flags
from intersubject.errors import NoValidTestError
from intersubject.inference.contrasts.conditions import condition_contrast
from intersubject.pipeline.conditional import between_regions
from intersubject.pipeline.inputs import Rates
from intersubject.pipeline.prepare import Prepared
from intersubject.results.edges import Edges
from intersubject.results.records.contrasts import ConditionContrast
from intersubject.results.records.coupling import Coupling
from intersubject.thresholds.conditional import FEWEST_SCENE_ROWS
from intersubject.whitening.subset import equally_censored, select


class Differences(NamedTuple):
    """The first part less the second, and the independent rows of each."""

    edges: Edges
    coupling: Edges | None
    sizes: list[int]


def differences(
    parts: dict[str, Flags],
    prepared: Prepared,
    present: Flags,
    rates: Rates,
    population: bool,
    own_means: bool = True,
) -> Differences:
    """Compare two named sets of time points. Those that are in both are left out.

    Args:
        parts: The time points of each.
        prepared: The whole recording.
        present: Subject × time: which time points were not censored.
        rates: The error rate.
        population: Whether to generalise over people.
        own_means: Whether the parts have means of their own, as whole runs do not.
    """
    first, second = parts.values()
    moments, rows = (first & ~second, second & ~first), prepared.rows
    for name, wanted in zip(parts, moments, strict=True):
        if (count := select(rows, wanted).dof) < FEWEST_SCENE_ROWS:
            raise NoValidTestError(
                f"the condition {name} is too short: it has {count} independent rows of its own, "
                f"and a contrast needs {FEWEST_SCENE_ROWS}; for brief events use measure='isc' "
                "(--measure isc)"
            )
    if prepared.design.exchangeable:
        rows = equally_censored(rows, present, moments)
    sides = [select(rows, wanted, own_mean=own_means) for wanted in moments]
    found = condition_contrast(prepared.design.model, sides[0], sides[1], population)
    sizes = [side.dof for side in sides]
    facts: dict[str, Any] = prepared.facts() | {"rows": rows.counts | {"kept": sum(sizes)}}
    facts |= {"conditions": list(parts), "population": population}
    edges = prepared.label(found.edges, ConditionContrast(**facts, **asdict(found.facts)), rates)
    if found.coupling is None:
        return Differences(edges, None, sizes)
    record = Coupling(**facts, referenced=found.referenced)
    return Differences(edges, between_regions(prepared.label(found.coupling, record, rates)), sizes)
