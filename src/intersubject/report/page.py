"""The report: one self-contained page."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from intersubject.report import findings, tables
from intersubject.report.figures import MOST_DRAWN, draw_figures
from intersubject.report.methods import describe_methods
from intersubject.results.bundle import Results


def render_report(results: Results) -> str:
    """Return the HTML of the report on `results`. Only their `edges` are required."""
    environment = Environment(
        loader=PackageLoader("intersubject.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    figures = draw_figures(results)
    methods, references = describe_methods(results)
    context: dict[str, Any] = {
        "title": results.question.title(results),
        "headline": results.question.headline(results),
        "findings": findings.paragraphs(results),
        "cautions": findings.cautions(results),
        "facts": findings.facts(results),
        "unit": results.edges.unit,
        "figures": figures,
        "most_drawn": MOST_DRAWN,
        "edge_table": tables.edge_table(results.edges, tables.MOST_EDGES, tables.MOST_OTHERS),
        "edge_note": tables.edge_note(results.edges),
        "glossary": findings.glossary(results.edges),
        "further": tables.further_tests(results),
        "rows": tables.rows_table(results),
        "subjects": tables.saved_table(results, "subjects"),
        "networks": tables.network_table(results),
        "dropped": tables.dropped_table(results),
        "settings": tables.settings_table(results),
        "inputs": tables.inputs_table(results),
        "methods": methods,
        "references": references,
        "version": results.summary.get("version"),
    }
    return environment.get_template("page.html").render(context)
