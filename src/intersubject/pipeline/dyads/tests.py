"""The tests of one set of dyads, at any band and lag."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import pandas as pd

from intersubject.arrays import Floats
from intersubject.inference.partners.couplings import Unit
from intersubject.inference.partners.edges import own_values, partner_columns, shared_columns
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.pipeline.dyads.channels import channels_of, repairable, unmatched_rows
from intersubject.pipeline.dyads.gathering import searched
from intersubject.pipeline.dyads.options import Signal, about_population
from intersubject.pipeline.dyads.partners import Filtered, Labeller, quality_tables
from intersubject.pipeline.dyads.pooled import pooled_edges
from intersubject.pipeline.inputs import Rates
from intersubject.results.edges import Edges
from intersubject.results.records.dyads import Partners
from intersubject.study.dyads import Dyads


class Found(NamedTuple):
    """The partners' edges, the strangers' edges, and each dyad's values, as far as they exist."""

    edges: Edges
    shared: Edges | None = None
    values: Floats | None = None


@dataclass(frozen=True, eq=False)
class DyadTests:
    """What has been decided about some dyads' tests.

    Attributes:
        labeller: The dyads, their channels and the error rates.
        population: Whether tests are about the population.
        re_pair: Whether the caller allows re-pairing.
        units: What is re-paired.
    """

    labeller: Labeller
    population: bool
    re_pair: bool
    units: tuple[Unit, ...]

    @classmethod
    def of(cls, dyads: Dyads, rates: Rates, population: bool | None, re_pair: bool) -> Self:
        """Decide whom the tests are about, and what is re-paired."""
        population = about_population(population, len(dyads.studies))
        units = repairable(list(dyads.studies.values())) if re_pair else ()
        return cls(Labeller(dyads, channels_of(dyads), rates), population, re_pair, units)

    def filtered(self, signal: Signal) -> Filtered | None:
        """Return the dyads' signals, or None where the pooled test of a pair will do."""
        dyads, channels = self.labeller.dyads, self.labeller.channels
        if self.units or signal.hertz or len(channels) > 1:
            return Filtered.of(dyads, list(dyads.studies), channels, signal, self.units)
        return None

    def at(self, lag: int, filtered: Filtered | None, *, alone: bool = True) -> Found:
        """Test every edge at one lag, which is not `alone` in a scan."""
        labeller = self.labeller
        if filtered is None:
            return Found(pooled_edges(lag, labeller.dyads, self.population, labeller.rates))
        blocks = filtered.at(lag, alone=alone)
        record = labeller.record(blocks, filtered.signal, self.population)
        columns = [partner_columns(block, population=self.population) for block in blocks]
        edges, shared = labeller.edges(columns, record), None
        if self.units:
            record = replace(record, shared=True, population=False)
            shared = labeller.edges([shared_columns(block) for block in blocks], record)
        return Found(edges, shared, labeller.placed([own_values(block) for block in blocks]))

    def question(self, signals: Mapping[str, Signal]) -> Partners:
        """Return what was asked, but for the lags."""
        return Partners(
            roles=list(self.labeller.dyads.roles),
            n_dyads=len(self.labeller.dyads.studies),
            population=self.population,
            measure=next(iter(signals.values())).measure,
            bands={name: list(one.hertz) for name, one in signals.items() if one.hertz},
            repaired=list(self.units),
            re_pair=self.re_pair,
        )

    def conclude(
        self,
        edges: Edges,
        question: Partners,
        tests: dict[str, Edges],
        tables: dict[str, pd.DataFrame],
    ) -> Analysis:
        """Finish the analysis."""
        dyads = self.labeller.dyads
        if "dyads" in self.units:
            dyads = replace(dyads, dropped=(*dyads.dropped, *unmatched_rows(dyads.studies)))
        tables = tables | quality_tables(dyads)
        return conclude(dyads, edges, question, tests=tests, tables=tables)


def scan_one(lag: int, tests: DyadTests, filtered: Filtered | None) -> Found:
    """Test one lag of a scan, which keeps no values of single dyads."""
    return tests.at(lag, filtered, alone=False)._replace(values=None)


def shared_test(axis: str, found: Mapping[Any, Found]) -> dict[str, Edges]:
    """Return the test of what strangers share, over all bands or lags, if there is one."""
    graphs = {label: part.shared for label, part in found.items() if part.shared is not None}
    return {"shared": searched(axis, graphs)} if graphs else {}
