"""Several graphs of the same regions under one error rate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from intersubject.inference.statistics import Statistics
from intersubject.results.edges import Edges


def as_one_family(axis: str, graphs: Mapping[Any, Edges]) -> dict[str, Edges]:
    """Adjust each graph for the tests of all, and name it `AXIS:LABEL`."""
    if not graphs:
        return {}
    family = Statistics.stacked(axis, {label: edges.statistics for label, edges in graphs.items()})
    return {
        f"{axis}:{label}": replace(
            edges, statistics=replace(family.at(label), dof=edges.statistics.dof)
        )
        for label, edges in graphs.items()
    }


def strongest(axis: str, graphs: Mapping[Any, Edges]) -> Edges:
    """Return each edge where it is strongest, with a p-value that allows for the search."""
    family = Statistics.stacked(axis, {label: edges.statistics for label, edges in graphs.items()})
    found = family.strongest()
    commonest = max(graphs, key=lambda label: (found.extra[axis] == label).sum())
    return replace(graphs[commonest], statistics=found)
