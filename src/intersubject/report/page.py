"""The report: one self-contained page."""

from dataclasses import replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from intersubject.report import findings, tables
from intersubject.report.blocks import Block, Plot, Table, Tests
from intersubject.report.figures import MOST_DRAWN, draw_figures, draw_plot
from intersubject.report.methods import describe_methods
from intersubject.report.sections import added_sections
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
    added = list(added_sections(results))
    if any(section.key == "networks" and section.replaces for section in added):
        kept = {name: table for name, table in results.tables.items() if name != "networks"}
        results = replace(results, tables=kept)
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
        "added": [(part, list(map(_shown, part.blocks))) for part in added if part.blocks],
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


def _shown(block: Block) -> tuple[str, str, Any]:
    if isinstance(block, Plot):
        return "plot", block.title, draw_plot(block)
    if isinstance(block, Table):
        return "table", block.title, tables._table(block.frame.rename(columns=block.headings))
    if isinstance(block, Tests):
        return "table", block.title, tables.edge_table(block.edges, 200, 20)
    return "text", "", block
