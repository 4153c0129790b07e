"""A methods paragraph that says what this analysis did, and nothing that it did not."""

from collections.abc import Iterator

from intersubject.report.findings import n_subjects, row_counts
from intersubject.results.bundle import Results
from intersubject.results.record import Source
from intersubject.wording import counted

_FDR = Source(
    "Benjamini and Hochberg, 1995",
    "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. Journal of the Royal Statistical Society B 57(1), "
    "289–300.",
)
_HOLM = Source(
    "Holm, 1979",
    "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal "
    "of Statistics 6(2), 65–70.",
)


def describe_methods(results: Results) -> tuple[str, list[str]]:
    """Return the paragraph, and the works that it cites."""
    record, question = results.edges.record, results.question
    parts = _data(results), record.methods(), question.methods(results), _errors(results)
    text = " ".join(sentence for part in parts for sentence in part)
    sources = {*record.sources, *question.sources, _FDR, _HOLM}
    return text, sorted(source.reference for source in sources if source.citation in text)


def _data(results: Results) -> Iterator[str]:
    summary, subjects = results.summary, n_subjects(results)
    sizes = []
    if recorded := row_counts(results).get("recorded"):
        runs = len(summary.get("runs") or ())
        sizes.append(counted(recorded, "row") + f" in {runs} runs" * (runs > 1))
    if summary.get("tr"):
        sizes.append(f"TR {summary['tr']:g} s")
    yield (
        f"Data{f' from {subjects} subjects' if subjects else ''}"
        f"{' (' + '; '.join(sizes) + ')' if sizes else ''} were analysed with "
        + f"intersubject {summary.get('version') or ''}".strip()
        + "."
    )
    if trimmed := sum(summary.get("trimmed") or ()):
        yield f"Runs were trimmed at their start ({counted(trimmed, 'row')} over all runs)."
    yield from summary.get("steps", ())


def _errors(results: Results) -> Iterator[str]:
    edges = results.edges
    procedure: Source | str = _FDR
    if edges.fwer is not None:
        procedure = _HOLM if edges.statistics.pvalue_fwer is None else "maximum statistic"
    tests = counted(edges.statistics.n_tests, "test")
    yield f"Significance was set at {edges.error_rate} over {tests} ({procedure})."
    if "networks" in results.tables:
        yield "Counts of edges between networks were tested by permuting regions' network labels."
