"""The few lines that a command ends with."""

from intersubject.report import dataset, findings, highlights
from intersubject.report.cautions import cautions
from intersubject.report.ranking import peers
from intersubject.results.bundle import Results
from intersubject.wording import counted, first_few

_MOST_TESTS = 20


def summary_lines(results: Results) -> list[str]:
    """Return the answer, what it rests on, and what the user should check."""
    lines = [results.question.headline(results), *findings.paragraphs(results)]
    largest = highlights.largest(results)
    if not largest and (sensitivity := findings.sensitivity(results)):
        lines.append(sensitivity)
    for heading, found in largest.items():
        lines += [f"{heading}:", *(f"  {item.regions}: {item.effect}" for item in found)]
    counts = [f"{name} ({test.n_significant:,})" for name, test in results.tests.items()]
    if counts and not peers(results):
        lines.append(f"Significant in further tests: {first_few(counts, _MOST_TESTS)}")
    sizes = ", ".join(map(" ".join, dataset.facts(results)))
    lines += ["", f"Data: {sizes}", f"About: {findings.whom(results)}"]
    for caution in cautions(results):
        option = f" Add: {caution.options}" * bool(caution.options)
        lines.append(f"Check: {caution.text} {caution.advice}".strip() + option)
    for what in ("file", "column", "rows"):
        names = dict.fromkeys(i["name"] for i in results.summary["dropped"] if i["what"] == what)
        if names:
            label = "rows of" if what == "rows" else f"{counted(len(names), what)}:"
            lines.append(f"Left out {label} {first_few(names, 20)} (summary.json says why)")
    return lines
