"""The report: one self-contained page."""

from intersubject.results.bundle import Results


def render_report(results: Results) -> str:
    """Return the HTML of the report on `results`."""
    edges = results.edges
    table = edges.to_frame().head(100).to_html(index=False)
    return (
        '<!doctype html><meta charset="utf-8"><title>Inter-subject analysis</title>'
        f"<h1>{edges.n_significant} significant edges</h1>{table}"
    )
