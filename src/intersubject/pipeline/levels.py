"""The main analysis at one level of resolution."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from scipy import sparse

from intersubject.errors import InputError, NoValidTestError, check_choice
from intersubject.inference.chord.options import ChordOptions
from intersubject.inference.conditional.run import strings_graph
from intersubject.parallel import meanwhile
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.pipeline.conditional import (
    Graphs,
    classed,
    conditional_graphs,
    coupling_graph,
    described,
)
from intersubject.pipeline.context import Context, context_of, score_table
from intersubject.pipeline.design import Design, design_of
from intersubject.pipeline.inputs import Rates
from intersubject.pipeline.prepare import Prepared, prepare
from intersubject.results.edges import Edges
from intersubject.results.records.conditional import Chord
from intersubject.results.records.main import Links
from intersubject.results.tables import summary_tables
from intersubject.study.clustering import automatic_resolution
from intersubject.study.coarsen import CoarseStudy, coarsen
from intersubject.study.study import Study

METHODS = ("conditional", "untangle-and-chord")


@dataclass(frozen=True)
class Settings:
    """How to test edges. The fields are options of `analyze`."""

    method: str
    independent: bool
    chord: ChordOptions | None
    rates: Rates
    population: bool | None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        if self.method == "conditional" and self.chord is not None:
            raise InputError("chord= needs method='untangle-and-chord'")

    def prepare(self, study: Study, design: Design) -> Prepared:
        """Refuse settings that do not fit the design, and make the rows independent."""
        design.about_population(study, self.population)
        conditional = self.method == "conditional"
        if design.exchangeable and not conditional:
            raise InputError(
                f"{self.method} tests two subjects; a group needs the conditional method"
            )
        return prepare(study, design, independent=self.independent, weighted=conditional)

    def graphs(self, study: Study, prepared: Prepared) -> Graphs:
        """Run the conditional test."""
        population = prepared.design.about_population(study, self.population)
        return conditional_graphs(prepared, self.rates, population=population)

    def edges(self, study: Study, prepared: Prepared) -> Edges:
        """Run whichever test was asked for."""
        if self.method == "conditional":
            return self.graphs(study, prepared).edges
        from intersubject.inference.chord.test import untangle_and_chord

        options, rows = self.chord or ChordOptions(), prepared.rows
        x, y = (rows.without_nuisance(side).astype(float) for side in rows.data)
        statistics, passes = untangle_and_chord(x, y, options)
        record = Chord(**prepared.facts(), options=asdict(options), passes=passes)
        return prepared.label(statistics, record, self.rates)


def analyze_level(
    study: Study,
    prepared: Prepared,
    settings: Settings,
    context: Callable[[], Context],
    resolution: int | str = "regions",
    *,
    parts: str = "region",
    tables: dict[str, pd.DataFrame] | None = None,
    coarse: Analysis | None = None,
) -> Analysis:
    """Test a study's edges and couplings, and gather what goes with them."""
    tables, arrays, coupling, alpha = dict(tables or {}), {}, None, None
    if settings.method == "conditional":
        graphs = settings.graphs(study, prepared)
        coupling = coupling_graph(prepared, graphs)
        edges = described(prepared, classed(graphs.edges, coupling))
        alpha, cross = strings_graph(graphs.fit)
        index = prepared.columns[0][cross.row], prepared.columns[1][cross.col]
        arrays["strings"] = sparse.csr_array((cross.data, index), shape=edges.statistics.shape)
    else:
        edges = settings.edges(study, prepared)
    if edges.symmetric:
        tables["scores"] = score_table(edges, study.subjects)
    tables["subjects"], isc, plain = context()
    tables = summary_tables(edges, study.region_info, isc) | prepared.tables() | tables
    question = Links(
        analysis=prepared.design.name,
        independent=settings.independent,
        strings_alpha=alpha,
        resolution=resolution if isinstance(resolution, str) else int(resolution),
        parts=parts,
    )
    return conclude(
        study,
        edges,
        question,
        tables=tables,
        arrays=plain | arrays,
        coupling=coupling,
        coarse=coarse,
    )


def analyze_clusters(
    clusters: CoarseStudy,
    settings: Settings,
    resolution: int | str = "auto",
    subjects: pd.DataFrame | None = None,
) -> Analysis:
    """Analyse the clusters or networks into which regions were merged at some `resolution`."""
    parts = "network" if resolution == "networks" else "cluster"
    prepared = settings.prepare(clusters, design_of(clusters))
    context, tables = (
        partial(context_of, clusters, prepared.design, subjects),
        {"members": clusters.members},
    )
    return analyze_level(clusters, prepared, settings, context, parts=parts, tables=tables)


def analyze_levels(study: Study, settings: Settings, resolution: int | str) -> Analysis:
    """Analyse the regions and, if `resolution` or too few rows call for it, their clusters."""
    design = design_of(study)
    design.require_memory(study)
    with meanwhile(context_of, study, design) as context:
        prepared = settings.prepare(study, design)
        wanted: Any = None if resolution in ("regions", "auto") else resolution
        if resolution == "auto" and settings.method == "conditional":
            wanted = automatic_resolution(study, prepared.rows.dof)
        if wanted is None:
            return analyze_level(study, prepared, settings, context, resolution)
        coarse = analyze_clusters(coarsen(study, wanted), settings, wanted, context().subjects)
        try:
            return analyze_level(study, prepared, settings, context, resolution, coarse=coarse)
        except NoValidTestError as error:
            steps = [
                *coarse.summary["steps"],
                f"The regions themselves had no valid test: {error}.",
            ]
            return replace(coarse, summary=coarse.summary | {"steps": steps})
