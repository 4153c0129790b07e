"""The page's tables, each of bounded length."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from intersubject.report.findings import row_counts
from intersubject.results.bundle import Results
from intersubject.results.edges import Edges
from intersubject.wording import counted, first_few

MOST_EDGES, MOST_OTHERS = 3000, 200
_MOST_ROWS, _MOST_FURTHER_TESTS, _MOST_FURTHER_EDGES = 500, 40, 15
_HEADINGS = {
    "region_a": "region A",
    "region_b": "region B",
    "network_a": "network A",
    "network_b": "network B",
    "kind": "class",
    "leave_one_out_isc": "leave-one-out ISC",
    "ci_low": "95% low",
    "ci_high": "95% high",
    "p_fwer": "family-wise p",
    "n_significant": "edges",
    "n_possible": "possible",
    "max_z": "largest |z|",
}
_ROW_COUNTS = {
    "recorded": "Recorded",
    "startup": "Cut as scanner start-up",
    "censored": "Censored in one subject or more",
    "spikes": "Spikes censored, over all subjects",
    "kept": "Independent rows analysed",
}


@dataclass(frozen=True)
class Table:
    """Cells as text. `numeric` tells each column's alignment and sort order."""

    headings: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]
    faded: list[bool]
    left_out: int


@dataclass(frozen=True)
class Family:
    """The scenes, contrasts or lags that were run."""

    overview: Table
    strongest: dict[str, Table]


def edge_table(edges: Edges, limit: int, others: int) -> Table:
    """Return the significant tests and some `others`, up to `limit` in all."""
    frame = edges.head(min(edges.n_significant + others, limit))
    frame = frame[frame["p"].notna()].dropna(axis="columns", how="all") if len(frame) else frame
    if "kind" in frame:
        frame.insert(2, "kind", frame.pop("kind"))
    effect, interval = edges.record.effect, ["ci_low", "ci_high"]
    frame = frame.drop(columns=["estimate", *interval * bool(effect.estimate)], errors="ignore")
    own = effect.column, f"{effect.column}_low", f"{effect.column}_high"
    return _table(
        frame.rename(columns=dict(zip(own, (effect.name, *interval), strict=True))), limit
    )


def edge_note(edges: Edges) -> str:
    """Return which tests the main table holds."""
    found = counted(edges.n_significant, f"significant {edges.unit}")
    if edges.n_significant >= MOST_EDGES:
        return f"The strongest {MOST_EDGES:,} of the {found}."
    others = min(MOST_OTHERS, MOST_EDGES - edges.n_significant)
    if not edges.n_significant:
        return f"The strongest {edges.unit}s, up to {others}. None is significant."
    return f"The {found}, then in grey up to {others} of the strongest others."


def further_tests(results: Results) -> dict[str, Family]:
    """Return the families of further tests, by title."""
    families = {}
    for family in ("scene", "contrast", "lag"):
        tests = tests_of(results, family)
        counts = [(name, edges.n_significant) for name, edges in tests.items()]
        overview = pd.DataFrame(counts, columns=[family, "n_significant"])
        overview = results.tables.get(f"{family}s", overview)
        found = sorted((pair for pair in counts if pair[1]), key=lambda pair: -pair[1])
        strongest = {}
        for name, count in found[:_MOST_FURTHER_TESTS]:
            heading = f"{family.capitalize()} {name}: {counted(count, tests[name].unit)}"
            if count > _MOST_FURTHER_EDGES:
                heading += f" (the strongest {_MOST_FURTHER_EDGES})"
            strongest[heading] = edge_table(tests[name], _MOST_FURTHER_EDGES, 0)
        if len(overview):
            families[f"{family}s"] = Family(_table(overview), strongest)
    return families


def tests_of(results: Results, family: str) -> dict[str, Edges]:
    """Return the tests named `family:NAME`, by NAME."""
    return {
        name.partition(":")[2]: edges
        for name, edges in results.tests.items()
        if name.startswith(f"{family}:")
    }


def saved_table(results: Results, name: str) -> Table | None:
    """Return one of the results' own tables, if it is there."""
    return _table(results.tables[name]) if name in results.tables else None


def network_table(results: Results) -> Table | None:
    """Return the pairs of networks that have an edge, smallest p-value first."""
    table = results.tables.get("networks")
    if table is None or not table["n_significant"].any():
        return None
    table = table[table["n_significant"] > 0].sort_values("p", kind="stable")
    shown = _table(table.drop(columns="significant"))
    return replace(shown, faded=(~table["significant"]).tolist())


def rows_table(results: Results) -> Table | None:
    """Return what became of the rows."""
    counts = row_counts(results)
    rows = [
        (label, round(counts[key]))
        for key, label in _ROW_COUNTS.items()
        if counts.get(key) is not None
    ]
    return _listing(rows, "rows", "number")


def dropped_table(results: Results) -> Table | None:
    """Return what was left out, with one row for each reason."""
    names = defaultdict(list)
    for item in results.summary.get("dropped") or ():
        names[item["what"], item["reason"]].append(item["name"])
    rows = [(what, first_few(named, 40), reason) for (what, reason), named in names.items()]
    return _listing(rows, "what", "which", "why")


def settings_table(results: Results) -> Table | None:
    """Return the settings that had a value."""
    settings = results.summary.get("settings") or {}
    rows = [
        (name, (first_few(value) if isinstance(value, list | tuple) else str(value))[:300])
        for name, value in settings.items()
        if value is not None
    ]
    return _listing(rows, "setting", "value")


def inputs_table(results: Results) -> Table | None:
    """Return the files' names. Their folders are left off a page that is passed around."""
    rows = [
        (item["path"].replace("\\", "/").rpartition("/")[2], item["sha256"][:16])
        for item in results.summary.get("inputs") or ()
    ]
    return _listing(rows, "file", "SHA-256 begins")


def _listing(rows: list[Any], *headings: str) -> Table | None:
    return _table(pd.DataFrame(rows, columns=headings)) if rows else None


def _table(frame: pd.DataFrame, limit: int = _MOST_ROWS) -> Table:
    shown = frame.head(limit)
    columns = [[_text(value) for value in column.tolist()] for _, column in shown.items()]
    return Table(
        headings=[_HEADINGS.get(name, str(name).replace("_", " ")) for name in shown],
        numeric=[dtype.kind in "fiu" for dtype in shown.dtypes],
        rows=list(zip(*columns, strict=True)),
        faded=(~np.broadcast_to(shown.get("significant", True), len(shown)).astype(bool)).tolist(),
        left_out=len(frame) - len(shown),
    )


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value is pd.NA or value != value:
        return ""
    if not isinstance(value, float):
        return str(value)
    if value.is_integer() or abs(value) >= 100:
        return f"{value:.0f}"
    return f"{value:.1e}" if abs(value) < 0.001 else f"{value:.{2 if abs(value) >= 10 else 3}f}"
