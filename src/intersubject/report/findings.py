"""What was found, in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from intersubject.plotting.view import effect_name, is_conditional, is_contrast
from intersubject.results.bundle import Results
from intersubject.results.display import error_rate, unit
from intersubject.results.edges import Edges
from intersubject.results.summaries import POWER, detectable_correlation
from intersubject.wording import counted, first_few

_TITLES = {
    "isc": "Inter-subject correlation",
    "isfc": "Inter-subject functional correlation",
    "scenes": "Inter-subject analysis by scene",
    "contrast": "Inter-subject contrast",
    "dyads": "Inter-subject analysis of dyads",
}
_KINDS = {
    "same-region": "a region with the same region in other people",
    "stimulus": "two regions whose responses to the stimulus are coupled",
    "intrinsic": (
        "two regions that each respond to the stimulus, and whose connection within each brain "
        "can account for the edge"
    ),
}


def title(results: Results) -> str:
    """Return the name of the analysis."""
    return _TITLES.get(results.summary.get("analysis", ""), "Inter-subject analysis")


def settings(results: Results) -> dict[str, Any]:
    """Return the analysis's settings, with what its test recorded."""
    return {**results.edges.details, **(results.summary.get("settings") or {})}


def compared(results: Results) -> list[str]:
    """Return the first and the second side of a contrast."""
    named = settings(results)
    return list(named.get("between") or named.get("groups") or ("the first", "the second"))


def n_subjects(results: Results) -> int | None:
    """Return the number of subjects, where it is known."""
    return len(results.summary.get("subjects") or ()) or results.edges.details.get("n_subjects")


def row_counts(results: Results) -> dict[str, Any]:
    """Return what became of the rows, as far as it is known."""
    return results.summary.get("rows") or results.edges.details.get("rows") or {}


def headline(results: Results) -> str:
    """Return the finding in a few words."""
    edges, subjects = results.edges, n_subjects(results)
    found, many = counted(edges.n_significant, unit(edges)), edges.n_significant != 1
    if is_contrast(edges):
        between = " and ".join(compared(results))
        if not edges.n_significant:
            return f"No {unit(edges)} differs significantly between {between}"
        return f"{found} {'differ' if many else 'differs'} between {between}"
    if not edges.n_significant:
        return f"No significant {unit(edges)} was found"
    whom = f"{subjects} subjects" if subjects else "subjects"
    if edges.regions_b is None:
        return f"{found} {'are' if many else 'is'} correlated across {whom}"
    if results.summary.get("analysis") == "dyads":
        whom = "partners in " + counted(settings(results).get("n_dyads", 1), "dyad")
    elif subjects == 2:
        whom = "the two subjects"
    return f"{found} {'link' if many else 'links'} {whom}"


def paragraphs(results: Results) -> list[str]:
    """Return what the finding means, and how large an effect could have been seen."""
    edges = results.edges
    tested = counted(edges.statistics.n_tests, unit(edges))
    passed = f"{edges.n_significant:,}" if edges.n_significant else "none"
    text = f"Of {tested} tested, {passed} passed at {error_rate(edges)}."
    if edges.regions_b is not None and edges.n_significant:
        text += _composition(edges)
    texts = [text, *_further(results)]
    if is_contrast(edges):
        first, second = compared(results)
        texts.append(f"A positive difference means more in {first} than in {second}.")
    elif edges.regions_b is not None:
        texts.append(
            "An edge means that a region in one person and a region in another vary together "
            + (
                "even after the other regions of both are accounted for."
                if is_conditional(edges)
                else "over time. Other regions are not accounted for, so the link may be indirect."
            )
            + " It has no direction, and is no proof of a direct neural link."
        )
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
    if (widening := results.edges.details.get("widening") or 1) > 1.05:
        notes.append(
            f"Standard errors were widened by a factor of {widening:.2f}, because some dependence "
            "between subjects lay outside the conditioning set."
        )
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
    terms = {}
    if effect_name(edges) == "partial correlation":
        terms["partial r"] = (
            "the correlation that is left given the conditioning set; it has the sign of z"
        )
        terms["estimate"] = (
            "the entry of the cross precision matrix, whose sign is opposite to that of partial r; "
            "the interval is for this, and is not adjusted for the number of tests"
        )
    elif is_conditional(edges):
        terms["difference"] = "the first partial correlation less the second"
        terms["estimate"] = (
            "the same for entries of the cross precision matrix, whose sign is opposite; the "
            "interval is for this"
        )
    terms["q"] = "the p-value adjusted for the false discovery rate"
    return terms | (_KINDS if "kind" in edges.statistics.columns else {})


def _further(results: Results) -> Iterator[str]:
    if (scenes := results.tables.get("scenes")) is not None:
        yield (
            f"That is for the whole recording. Of {counted(len(scenes), 'scene')}, "
            f"{scenes['tested'].sum()} could be tested, with significant edges in "
            f"{(scenes['n_significant'] > 0).sum()}."
        )
    if "lag" in results.edges.statistics.columns and results.edges.n_significant:
        lags = results.edges.head(results.edges.n_significant)["lag"]
        yield (
            f"Each edge is given at its strongest lag, most often {lags.mode()[0]:.0f}. At a "
            "positive lag the second role follows the first, by that many rows."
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
    if "kind" in edges.statistics.columns:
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
    sizes = [detectable_correlation(edges)]
    if edges.symmetric:
        same = _same_region(edges, edges.statistics.index)
        sizes = [detectable_correlation(edges, among) for among in (~same, same)]
    if not np.isfinite(sizes[0]):
        return ""
    size = f"about {sizes[0]:.2g}"
    if np.isfinite(sizes[-1]) and abs(sizes[-1] / sizes[0] - 1) > 0.1:
        size += f" ({sizes[-1]:.2g} for a region with itself)"
    effect = effect_name(edges)
    if "n_resamples" in settings(results):
        # Resampled z-scores level off for large effects, so the size is only a lower bound.
        return (
            f"To be found {POWER:.0%} of the time, a lone {unit(edges)} needed a {effect} of "
            f"{size}, or more. Weaker ones may exist and have been missed."
        )
    return (
        f"A lone {unit(edges)} with a {effect} of {size} would have been found {POWER:.0%} of "
        "the time. Weaker ones may exist and have been missed."
    )
