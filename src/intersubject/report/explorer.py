"""A test's findings as a table with filters, and the regions for the brain that goes with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from intersubject.plotting.view import Side
from intersubject.report.blocks import Table, Tests
from intersubject.report.cells import Grid, grid_of, heading, p_text, smallest_p
from intersubject.report.ranking import (
    end_columns,
    interval_columns,
    ranked,
    region_details,
)
from intersubject.results.edges import Edges
from intersubject.wording import counted

MOST_FOUND, MOST_OTHERS = 5000, 200
_MOST_CHOICES = 200


@dataclass(frozen=True)
class Explorer:
    """All that the template and its script need to show a `Tests` block.

    Attributes:
        grid: The table.
        note: Which tests it holds.
        glossary: The meanings of its columns and classes.
        classes: How many significant tests each class has, listed or not.
        networks: The networks by which rows can be chosen.
        choices: The values of further columns by which they can be chosen, by heading.
        located: Whether there are findings to draw on a brain.
        script: The `regions` by name, the number of `ends` that a row has, the column of the
            `effect`, and the `unit` that a row is.
    """

    grid: Grid
    note: str
    glossary: dict[str, str]
    classes: dict[str, int]
    networks: list[str]
    choices: dict[str, list[str]]
    located: bool
    script: dict[str, Any]


def explorer_of(tests: Tests) -> Explorer:
    """Prepare a block. Several tests share the rows that one would have."""
    members = tests.members
    first = next(iter(members.values()))
    ends, effect = end_columns(first), first.record.effect
    most, others = MOST_FOUND // len(members), MOST_OTHERS // len(members)
    frames = {name: ranked(edges, others) for name, edges in members.items()}
    whole = pd.concat([frame.assign(**{tests.by: name or None}) for name, frame in frames.items()])
    listed = np.concatenate([_listed(frame, most) for frame in frames.values()])
    frame = whole[listed].reset_index(drop=True)
    details = region_details(tests.regions)
    frame = _arranged(frame, first, details, tests.by)
    headings = dict(zip(interval_columns(first), ("95% low", "95% high"), strict=True))
    headings |= {end: heading(end).replace("region", first.record.node) for end in ends}
    table = Table("", frame, headings=headings | {effect.column: effect.name})
    grid = grid_of(table, smallest_p(first.record), len(frame))
    regions = _regions(first, pd.unique(frame[ends].to_numpy().ravel()), details)
    classes = whole["kind"].value_counts().sort_index(ascending=False) if "kind" in frame else {}
    named = {heading(name) for name in (tests.by, *first.statistics.axes, "lag", "band")}
    n_found = int(whole["significant"].sum())
    return Explorer(
        grid=grid,
        note=_note(first, n_found, int(frame["significant"].sum()), len(frame)),
        glossary=_glossary(first, frame),
        classes=dict(classes),
        networks=sorted({region["network"] for region in regions.values()} - {None}),
        choices={
            column["heading"]: sorted(column["texts"], key=float if column["numeric"] else str)
            for column in grid.columns
            if column["heading"] in named
            and 1 < len(column["texts"]) <= _MOST_CHOICES
            and all(column["texts"])
        },
        located=n_found > 0 and any(region["place"] for region in regions.values()),
        script={"regions": regions, "ends": len(ends), "effect": effect.name, "unit": first.unit},
    )


def _listed(frame: pd.DataFrame, most: int) -> np.ndarray:
    return (np.arange(len(frame)) < most) | ~frame["significant"].to_numpy(bool)


def _arranged(frame: pd.DataFrame, edges: Edges, details: pd.DataFrame, by: str) -> pd.DataFrame:
    """Put first what a phone has room for, and drop what is empty or on another scale."""
    ends, effect = end_columns(edges), edges.record.effect.column
    known = [
        details["network"].astype(object).reindex(frame[end]).fillna("").map(str) for end in ends
    ]
    if any(side.any() for side in known):
        frame["network" + "s" * (len(ends) > 1)] = list(map(" – ".join, zip(*known, strict=True)))
    if len(ends) == 1:
        places = details[["x", "y", "z"]].astype(float).round().add_suffix(" (mm)")
        frame = frame.join(places, on=ends[0])
    frame = frame.round({"distance": 0})
    front = [*ends, by, *edges.statistics.axes, effect, *interval_columns(edges), "z", "p", "q"]
    unused = {"estimate", "ci_low", "ci_high", "significant", *front}
    order = dict.fromkeys([*front, *(name for name in frame if name not in unused), "significant"])
    needed = {*ends, effect, "significant"}
    return frame[[name for name in order if name in needed or frame[name].notna().any()]]


def _regions(edges: Edges, names: np.ndarray, details: pd.DataFrame) -> dict[str, dict[str, Any]]:
    everyone = tuple(dict.fromkeys([*edges.regions_a, *(edges.regions_b or ()), *names]))
    labels = pd.Series(Side.of(everyone, details).labels, everyone)[names]
    known = details.reindex(names)
    places = known[["x", "y", "z"]].to_numpy(float, na_value=np.nan).round(1)
    return {
        name: {
            "label": label,
            "network": None if pd.isna(network) else str(network),
            "place": place.tolist() if np.isfinite(place).all() else None,
        }
        | ({"parts": parts} if isinstance(parts, list) else {})
        for name, label, network, place, parts in zip(
            names, labels, known["network"], places, known["parts"], strict=True
        )
    }


def _note(edges: Edges, n_found: int, n_listed: int, n_rows: int) -> str:
    found, others = counted(n_found, f"significant {edges.unit}"), n_rows - n_listed
    rest = f"the {others:,} with the smallest p-value{'s' * (others > 1)}"
    if not n_found:
        return f"None is significant at {edges.error_rate}. These are {rest}."
    held = f"the {found}" if n_listed == n_found else f"the largest {n_listed:,} of the {found}"
    return (
        f"The table holds {held} at {edges.error_rate}, ranked by the size of the "
        f"{edges.record.effect.name}{f', and of the others, {rest}' if others else ''}."
    )


def _glossary(edges: Edges, frame: pd.DataFrame) -> dict[str, str]:
    record, effect = edges.record, edges.record.effect
    bound = p_text(0, smallest_p(record))
    terms = {effect.name: effect.meaning}
    if interval_columns(edges)[0] in frame:
        terms["95% low, high"] = (
            f"an interval for the {effect.name}, not adjusted for the number of tests"
        )
    terms["p, q"] = (
        f"the p-value, and its adjustment for the false discovery rate. Any {bound} is shown so, "
        + (
            "since the resamples cannot measure a smaller one; a large z is extrapolated too"
            if record.resampled
            else "since error rates have not been measured that far out"
        )
    )
    # A term with a heading of its own names a column, which this table may lack.
    own = {
        term: text
        for term, text in record.glossary().items()
        if term in frame or heading(term) == term
    }
    return terms | {heading(term): meaning for term, meaning in own.items()}
