"""The few lines that a command ends with."""

from collections import defaultdict

from intersubject.results.bundle import Results
from intersubject.wording import first_few


def summary_lines(results: Results) -> list[str]:
    """Return what was analysed, what was found, and what the user should know."""
    summary, rows = results.summary, results.summary["rows"]
    kept = f", {rows['kept']:,} independent" if "kept" in rows else ""
    lines = [
        f"{len(summary['subjects'])} subjects, {rows['recorded']:,} rows{kept}",
        results.edges.describe(),
    ]
    if results.edges.n_significant and "kinds" in summary:
        lines.append("  " + ", ".join(f"{n:,} {kind}" for kind, n in summary["kinds"].items()))
    lines += [f"  {name}: {test.n_significant:,}" for name, test in results.tests.items()][:20]
    dropped: dict[str, dict[str, None]] = defaultdict(dict)
    for item in summary["dropped"]:
        dropped[item["what"]][item["name"]] = None
    for what, names in dropped.items():
        label = "rows of" if what == "rows" else f"{len(names)} {what}{'s' * (len(names) > 1)}:"
        # ISC and ISFC still test a region in the subjects who have it.
        partly = what == "region" and summary["analysis"] in ("isc", "isfc")
        lines.append(
            f"Left out {'of some subjects, ' * partly}{label} {first_few(list(names), 20)}"
        )
    if dropped:
        lines.append("  (summary.json says why)")
    if "subjects" in results.tables:
        flagged = results.tables["subjects"][["subject", "flag"]].dropna().to_numpy()
        lines += [f"Check {subject}: {flag}" for subject, flag in flagged if flag]
    return lines
