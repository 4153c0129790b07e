"""What was found, in plain words."""

from typing import Any

import numpy as np

from intersubject.results.bundle import Results
from intersubject.results.edges import Edges
from intersubject.thresholds.results import POWER
from intersubject.wording import counted, first_few


def n_subjects(results: Results) -> int | None:
    """Return the number of subjects, where it is known."""
    return len(results.summary.get("subjects") or ()) or results.edges.record.n_subjects


def row_counts(results: Results) -> dict[str, Any]:
    """Return what became of the rows, as far as it is known."""
    return results.summary.get("rows") or results.edges.record.rows


def paragraphs(results: Results) -> list[str]:
    """Return what the finding means, and how large an effect could have been seen."""
    edges = results.edges
    tested = counted(edges.statistics.n_tests, edges.unit)
    passed = f"{edges.n_significant:,}" if edges.n_significant else "none"
    text = f"Of {tested} tested, {passed} passed at {edges.error_rate}."
    if edges.regions_b is not None and edges.n_significant:
        text += _composition(edges)
    texts = [text, *results.question.findings(results), *edges.record.meaning()]
    if sensitivity := _sensitivity(results):
        texts.insert(len(texts) if edges.n_significant else 1, sensitivity)
    return texts


def cautions(results: Results) -> list[str]:
    """Return what a reader should know before relying on the result."""
    notes = []
    subjects = results.tables.get("subjects")
    if subjects is not None and "flag" in subjects:
        flagged = subjects[subjects["flag"].astype(object).fillna("").astype(bool)]
        notes += [
            f"{first_few(group['subject'])}: {flag if isinstance(flag, str) else 'flagged'}"
            for flag, group in flagged.groupby("flag", sort=False, observed=True)
        ][:5]
    notes += results.edges.record.cautions()
    if results.edges.cutoff is not None:
        notes.append(
            f"Only edges with p < {results.edges.cutoff:.2g} were saved. The error rate still "
            "counts every test."
        )
    return notes


def facts(results: Results) -> dict[str, str]:
    """Return the size of the study, by label."""
    edges, summary, rows = results.edges, results.summary, row_counts(results)
    sides = dict.fromkeys(edges.degree(side).count() for side in ("a", "b"))
    numbers = {
        "subjects": n_subjects(results),
        "regions tested": " × ".join(f"{count:,}" for count in sides),
        "runs": len(summary.get("runs") or ()),
        "rows recorded": rows.get("recorded"),
        "independent rows": rows.get("kept"),
        "TR": summary.get("tr") and f"{summary['tr']:g} s",
    }
    return {
        label: value if isinstance(value, str) else f"{value:,.0f}"
        for label, value in numbers.items()
        if value and (label, value) != ("runs", 1)
    }


def glossary(edges: Edges) -> dict[str, str]:
    """Return the meaning of the edge table's columns and classes."""
    terms = {edges.record.effect.name: edges.record.effect.meaning}
    return (
        terms | {"q": "the p-value adjusted for the false discovery rate"} | edges.record.glossary()
    )


def _same_region(edges: Edges, index: tuple[np.ndarray, ...]) -> np.ndarray:
    places = {name: place for place, name in enumerate(edges.regions_b or ())}
    return np.array([places.get(name, -1) for name in edges.regions_a])[index[0]] == index[1]


def _composition(edges: Edges) -> str:
    same = int(_same_region(edges, edges.significant_entries()[0]).sum())
    others = edges.n_significant - same
    if set(edges.regions_a).isdisjoint(edges.regions_b or ()):
        return ""
    if not others:
        return " Each joins a region to itself."
    text = (
        f" Of these, {same:,} {'joins' if same == 1 else 'join'} a region to itself and "
        f"{others:,} {'joins' if others == 1 else 'join'} different regions"
        if same
        else " Each joins two different regions"
    )
    if "kind" in edges.statistics.extra:
        kinds = edges.head(edges.n_significant)["kind"].value_counts()
        meanings = {
            "stimulus": "coupled by the stimulus",
            "intrinsic": "that connections within each brain can account for",
        }
        parts = [f"{kinds[kind]:,} {words}" for kind, words in meanings.items() if kind in kinds]
        text += f" ({', and '.join(parts)})"
    return text + "."


def _sensitivity(results: Results) -> str:
    edges = results.edges
    sizes = [edges.detectable()]
    if edges.symmetric:
        same = _same_region(edges, edges.statistics.index)
        sizes = [edges.detectable(among) for among in (~same, same)]
    if not np.isfinite(sizes[0]):
        return ""
    size = f"about {sizes[0]:.2g}"
    if np.isfinite(sizes[-1]) and abs(sizes[-1] / sizes[0] - 1) > 0.1:
        size += f" ({sizes[-1]:.2g} for a region with itself)"
    effect = edges.record.effect.name
    if edges.record.resampled:
        # Resampled z-scores level off for large effects, so the size is only a lower bound.
        return (
            f"To be found {POWER:.0%} of the time, a lone {edges.unit} needed a {effect} of "
            f"{size}, or more. Weaker ones may exist and have been missed."
        )
    return (
        f"A lone {edges.unit} with a {effect} of {size} would have been found {POWER:.0%} of "
        "the time. Weaker ones may exist and have been missed."
    )
