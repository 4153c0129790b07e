"""The largest findings, by name and place."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from intersubject.report.cells import as_text, heading
from intersubject.report.dataset import side_names
from intersubject.report.ranking import (
    end_columns,
    interval_columns,
    levels,
    main_name,
    main_tests,
    network_counts,
    node_of,
    peers,
    pointwise,
    ranked,
    region_details,
)
from intersubject.results.bundle import Results
from intersubject.results.edges import Edges

_NAMED, _MOST_LISTS = 3, 6


class Finding(NamedTuple):
    """One significant test: its regions, where they lie, and its effect with an interval."""

    regions: str
    place: str
    effect: str


def largest(results: Results) -> dict[str, list[Finding]]:
    """Return the largest findings of the level to trust, under a heading for each kind."""
    level = levels(results)[0]
    details, lists = region_details(level.tables.get("regions")), {}
    others = peers(level)
    tests = [(main_name(level), edges) for edges in main_tests(level)] + list(others.items())
    for name, edges in tests:
        for title, frame in _kinds(edges, _worth_naming(edges, level), level):
            if rows := frame.head(_NAMED).to_dict("records"):
                label, effect = title + f" of {name}" * bool(name), edges.record.effect.name
                label += f", by {effect}" * (effect not in title)
                lists[label] = [_finding(row, edges, details, results) for row in rows]
    return dict(islice(lists.items(), _MOST_LISTS))


def commonest_networks(results: Results) -> str:
    """Return the pairs of networks that the leading test's findings most often join, or ""."""
    level = levels(results)[0]
    edges = main_tests(level)[0]
    if (table := network_counts(level, edges)) is None or table["n_significant"].max() <= _NAMED:
        return ""
    pairs = [
        f"within {row.network_a}"
        if row.network_a == row.network_b
        else f"between {row.network_a} and {row.network_b}"
        for row in table.itertuples()
    ]
    counts = table["n_significant"].set_axis(pairs).nlargest(_NAMED)
    listed = ", ".join(f"{pair} ({count:,})" for pair, count in counts[counts > 0].items())
    return f"By network, {edges.unit}s are commonest {listed}." * bool(listed)


def _worth_naming(edges: Edges, level: Results) -> pd.DataFrame:
    """Return the significant tests. The largest voxels are neighbours, so peaks stand for them."""
    found, peaks = ranked(edges), level.tables.get("peaks")
    if peaks is not None and edges is level.edges and edges.regions_b is None:
        return found[found["region"].isin(peaks["region"])]
    return found


def _kinds(edges: Edges, found: pd.DataFrame, level: Results) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the findings worth naming. Links within each brain are no finding of the study."""
    if edges is level.coupling:
        yield f"Largest {'differences in coupling' if edges.record.between else 'couplings'}", found
    elif edges.regions_b is None or edges.record.between:
        yield f"Largest {'differences' if edges.record.between else 'effects'}", found
    else:
        same = found["region_a"] == found["region_b"]
        intrinsic = found["kind"] == "intrinsic" if "kind" in found else False
        if level.coupling is None:
            yield f"Largest links between different {node_of(level)}s", found[~(same | intrinsic)]
        yield f"Largest links of a {node_of(level)} with itself", found[same]


def _finding(row: dict[Any, Any], edges: Edges, details: pd.DataFrame, results: Results) -> Finding:
    level = levels(results)[0]
    names = list(dict.fromkeys(row[column] for column in end_columns(edges)))
    places = [_place(known) for _, known in details.reindex(names).iterrows()]
    if (members := level.tables.get("members")) is not None and not pointwise(results):
        held = (members["region"][members["cluster"] == name] for name in names)
        places = [_typical(regions.map(str)) for regions in held if len(regions)]
    names = [f"{node_of(level)} {name}" if name.isdigit() else name for name in names]
    if pointwise(level) and all(places):
        names, places = [place.removeprefix("at ") for place in places], []
    if len(names) == len(sides := side_names(level)):
        names = [f"{name} ({side})" for name, side in zip(names, sides, strict=True)]
    regions = " with ".join(names)
    labelled = [name for name in (*edges.statistics.axes, "lag", "band") if pd.notna(row.get(name))]
    regions += "".join(
        f", {heading(name)} {as_text(row[name])}" for name in dict.fromkeys(labelled)
    )
    low, high = (row[column] for column in interval_columns(edges))
    effect = as_text(row[edges.record.effect.column])
    if np.isfinite([low, high]).all():
        effect += f" (95% interval {as_text(low)} to {as_text(high)})"
    return Finding(regions, "; ".join(filter(None, places)), effect)


def _typical(regions: pd.Series) -> str:
    """Describe a cluster by a region whose name, less its numbers, is the commonest in it."""
    stems = regions.str.replace(r"\d+", "", regex=True)
    example = regions[stems == stems.mode()[0]].iloc[0]
    return example if len(regions) == 1 else f"{len(regions)} regions, such as {example}"


def _place(region: pd.Series) -> str:
    words = [str(region["network"])] if pd.notna(region["network"]) else []
    if region[["x", "y", "z"]].notna().all():
        words.append("at " + ", ".join(str(round(region[axis])) for axis in "xyz") + " mm")
    return " ".join(words)
