"""What a page about dyads adds: two scalps, what strangers share, and the dyads."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from intersubject.plotting.scalps import has_sensors, plot_scalps
from intersubject.report.blocks import HALF, Block, Plot, Section, Table, Tests
from intersubject.results.bundle import Results
from intersubject.results.records.dyads import Partners
from intersubject.wording import counted


def sections(results: Results) -> Iterator[Section]:
    """Yield the sections that only dyads have."""
    if not isinstance(results.question, Partners):
        return
    yield Section("findings", "Findings", _scalps(results, "Between the two heads"))
    shared = results.tests.get("shared")
    if shared is not None and shared.n_significant:
        pictures = _scalps(replace(results, edges=shared), "Between mismatched heads")
        blocks = [*shared.record.meaning(), *pictures, Tests("", shared)]
        yield Section("shared", "What the task gives anyone", blocks)
    yield Section("quality", "Quality", [Table("Dyads", results.tables["dyads"])])


def _scalps(results: Results, title: str) -> list[Block]:
    found = results.edges.n_significant
    if not found or not has_sensors(results.tables.get("regions")):
        return []
    effect, top = results.edges.record.effect.name, results.edges.head(1).iloc[0]
    caption = f"Seen from above. Wider lines have a larger {effect}; at most 100 are drawn."
    alt = f"Two scalps with {counted(found, 'edge')}, first {top.region_a} with {top.region_b}."
    return [Plot(title, caption, alt, partial(plot_scalps, results), (HALF, 3), (0, 0.35, 0, 0))]
