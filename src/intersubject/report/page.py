"""The report: one self-contained page."""

from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from intersubject.plotting.brain import glass_views
from intersubject.report import blocks, dataset, findings, highlights
from intersubject.report.cautions import cautions
from intersubject.report.cells import PRINTED_ROWS, grid_of, smallest_p
from intersubject.report.explorer import explorer_of
from intersubject.report.figures import drawn
from intersubject.report.layout import sections_of
from intersubject.report.ledger import provenance_tables
from intersubject.report.methods import describe_methods
from intersubject.report.ranking import led_by_findings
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
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "drawn": drawn,
        "explorer": explorer_of,
        "grid": partial(grid_of, smallest_p=smallest_p(results.edges.record)),
    }
    environment.tests |= {
        "plot": lambda block: isinstance(block, blocks.Plot),
        "table": lambda block: isinstance(block, blocks.Table),
    }
    environment.globals |= {"half": blocks.HALF, "printed_rows": PRINTED_ROWS}
    results = led_by_findings(results)
    methods, references = describe_methods(results)
    return environment.get_template("page.html").render(
        title=results.question.title(results),
        dataset=dataset.dataset_name(results),
        headline=results.question.headline(results),
        paragraphs=findings.paragraphs(results),
        largest=highlights.largest(results),
        whom=findings.whom(results),
        sensitivity=findings.sensitivity(results),
        facts=dataset.facts(results),
        cautions=cautions(results),
        sections=sections_of(results),
        methods=methods,
        references=references,
        provenance=provenance_tables(results),
        views=glass_views(),
        version=results.summary.get("version") or "",
    )
