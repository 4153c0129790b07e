"""The sections of an analysis's further tests: scenes, lags, bands and terms."""

from collections.abc import Iterator

from intersubject.report import charts, findings
from intersubject.report.blocks import Block, Section, Table, Tests
from intersubject.report.ranking import (
    further_tests,
)
from intersubject.results.bundle import Results
from intersubject.results.edges import Edges

_SCENE_FAMILIES = {
    "coupling-contrast": ("Couplings that differ", "contrast"),
    "contrast": ("Edges that differ", "contrast"),
    "coupling": ("Couplings in each scene", "scene"),
    "scene": ("Edges in each scene", "scene"),
}
_COUNTS_ARE_NO_TEST = (
    "Counts are not a comparison. A longer scene gives more findings, and an edge that passes in "
    "one scene and not in another need not differ between them."
)
_NOT_COMPARED = (
    " These results hold no test of differences, so they cannot tell whether the scenes differ. "
    "A contrast of the two conditions tests that."
)


def family_sections(results: Results, added: list[Section]) -> Iterator[Section]:
    """Yield a section for each family of tests named `FAMILY:NAME`, and one for all others."""
    shown = [
        edges
        for section in added
        for block in section.blocks
        if isinstance(block, Tests)
        for edges in block.members.values()
    ]
    families = {
        family: unshown
        for family, tests in further_tests(results).items()
        if (unshown := {name: edges for name, edges in tests.items() if edges not in shown})
    }
    regions = results.tables.get("regions")
    yield Section("scenes", "Scenes", list(_scenes(results, families)))
    lags = results.tables.get("lags", ())
    blocks: dict[str, list[Block]] = {"contrast": [], "lag": []}
    if len(lags):
        blocks["lag"] += [charts.lag_chart(lags), Table("Each lag", lags)]
    single = families.pop("", {})
    for family, tests in families.items():
        blocks.setdefault(family, []).append(Tests("", tests, regions, family))
    for family, parts in blocks.items():
        yield Section(f"{family}s", f"{family.capitalize()}s", parts)
    yield Section("tests", "Further tests", list(_single_tests(results, single)))


def _single_tests(results: Results, tests: dict[str, Edges]) -> Iterator[Block]:
    regions = results.tables.get("regions")
    for name, edges in tests.items():
        if not edges.n_significant:
            yield f"{name}: {findings.outcome(results, edges)}"
    yield from (Tests(name, edges, regions) for name, edges in tests.items() if edges.n_significant)


def _scenes(results: Results, families: dict[str, dict[str, Edges]]) -> Iterator[Block]:
    """Yield the scenes' blocks, differences first, and take their tests out of `families`."""
    if "scene" not in families:
        return
    compared = len(results.tables.get("scene_differences", ())) > 0
    yield _COUNTS_ARE_NO_TEST + _NOT_COMPARED * (not compared)
    if compared:
        headings = {"n_couplings": "couplings that differ", "n_edges": "edges that differ"}
        yield Table("Do the scenes differ?", results.tables["scene_differences"], headings=headings)
    if "scenes" in results.tables:
        scenes = results.tables["scenes"].dropna(axis="columns", how="all")
        headings = {"rows": "independent time points", "n_significant": "edges"}
        yield Table("Each scene", scenes, headings=headings | {"n_couplings": "couplings"})
    for family, (title, by) in _SCENE_FAMILIES.items():
        tests = families.pop(family, {})
        if any(edges.n_significant for edges in tests.values()):
            yield Tests(title, tests, results.tables.get("regions"), by)
