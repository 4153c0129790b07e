"""From dyads to their couplings, and from tests of those back to named channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.inference.partners.couplings import Couplings, Unit, clearest_couplings, couplings
from intersubject.inference.partners.edges import Columns
from intersubject.inference.partners.rows import Dyad, filtered, on_one_grid
from intersubject.inference.statistics import Statistics
from intersubject.memory import require_memory
from intersubject.parallel import blas_threads_for, parallel_map
from intersubject.pipeline.design import DYADS
from intersubject.pipeline.dyads.channels import Blocks, rows_together, run_slots
from intersubject.pipeline.dyads.options import Signal
from intersubject.pipeline.inputs import Rates
from intersubject.results.edges import Edges
from intersubject.results.records.partners import PartnerTest
from intersubject.study.dyads import Dyads
from intersubject.study.quality import censored_rows
from intersubject.whitening.bands import Runs

# Only the wording depends on this: faster recordings have channels, and slower ones regions.
SHORTEST_IMAGING_TR = 0.4


@dataclass(frozen=True, eq=False)
class Filtered:
    """Some dyads' signals, ready to be paired at any lag.

    Attributes:
        signal: What is coupled.
        units: What will be re-paired.
        blocks: For each block of channels, the dyads and their filtered partners.
    """

    signal: Signal
    units: tuple[Unit, ...]
    blocks: list[tuple[list[Dyad], list[list[Runs]]]]

    @classmethod
    def of(
        cls,
        dyads: Dyads,
        names: Sequence[str],
        channels: Blocks,
        signal: Signal,
        units: tuple[Unit, ...],
    ) -> Self:
        """Filter the dyads that have these names."""
        studies, blocks = [dyads.studies[name] for name in names], []
        for columns in channels:
            arrays = []
            for name, study, slots in zip(names, studies, run_slots(studies), strict=True):
                people = [
                    own if len(own.T) == len(used) else own[:, used]
                    for own, used in zip(study.data, columns, strict=True)
                ]
                arrays.append(Dyad(name, people, study.run_lengths, slots))
            blocks.append((arrays, parallel_map(filtered, arrays, signal.measure, signal.band)))
        return cls(signal, units, blocks)

    def at(self, lag: int, *, alone: bool = False) -> list[Couplings]:
        """Return each block's couplings, with the second role `lag` rows behind the first.

        Couplings that stand `alone`, and are not compared with other lags or sides, may choose the
        regression that suits them.
        """
        measure, band = self.signal.measure, self.signal.band
        with blas_threads_for(max(len(dyads[0].people[0].T) for dyads, _ in self.blocks)):
            grids = (on_one_grid(*block, measure, band, lag) for block in self.blocks)
            return [
                (clearest_couplings if alone else couplings)(grid, self.units) for grid in grids
            ]


@dataclass(frozen=True, eq=False)
class Labeller:
    """Puts the blocks' values in one table of the first role's regions by the second's."""

    dyads: Dyads
    channels: Blocks
    rates: Rates

    def placed(self, blocks: Sequence[Floats]) -> Floats:
        """Return values whose last two axes cover all regions, with NaN where none was tested."""
        whole = np.full((*blocks[0].shape[:-2], *map(len, self.dyads.regions)), np.nan)
        for values, (first, second) in zip(blocks, self.channels, strict=True):
            whole[..., first[:, None], second] = values
        return whole

    def edges(self, blocks: Sequence[Columns], record: PartnerTest) -> Edges:
        """Return the blocks' tests as one family."""
        columns = {name: self.placed([block[name] for block in blocks]) for name in blocks[0]}
        first, second = self.dyads.regions
        statistics = Statistics.from_dense(columns)
        return Edges(statistics, first, second, record, self.rates.fdr, self.rates.fwer)

    def record(self, found: Sequence[Couplings], signal: Signal, population: bool) -> PartnerTest:
        """Describe the test of some couplings, which are blocks or sides."""
        fitted = [role.n_components for part in found for role in part.clearings]
        recorded = sum(self.dyads.run_lengths)
        together = sum(sum(rows_together(study)) for study in self.dyads.studies.values())
        kept = sum(part.n_rows for part in found) // len(self.channels)
        return PartnerTest(
            n_subjects=len(self.dyads.subjects),
            rows={"recorded": recorded, "censored": recorded - together, "kept": kept},
            population=population,
            measure=signal.measure,
            band=list(signal.hertz) if signal.hertz else None,
            repaired=list(found[0].repaired),
            n_dyads=len(found[0].sums),
            chromophores_apart=len(self.channels) > 1,
            channels=(self.dyads.tr or np.inf) < SHORTEST_IMAGING_TR,
            kept_faint=any(part.kept_faint for part in found),
            n_components=min(filter(None, fitted), default=None),
        )


def require_room(dyads: Dyads, n_graphs: int, job: str) -> None:
    """Refuse dyads whose rows, padded to one length, or whose tests do not fit in memory."""
    DYADS.require_whole_graph(dyads, job)
    most_runs = max(len(study.run_lengths) for study in dyads.studies.values())
    cells = len(dyads.studies) * most_runs * max(dyads.run_lengths) * sum(map(len, dyads.regions))
    per_edge = 250 + 200 * n_graphs + 100 * max(len(dyads.studies), most_runs)
    require_memory(60 * cells + per_edge * DYADS.n_edges(dyads), "Testing the dyads")


def quality_tables(dyads: Dyads) -> dict[str, pd.DataFrame]:
    """Return each dyad's runs and time points, and each person's censored ones.

    Partners need not follow each other, and a lag may be the finding, so neither is flagged.
    """
    studies = [dyads.studies[name] for name in dyads.names]
    rows = np.array([sum(study.run_lengths) for study in studies])
    by_dyad = pd.DataFrame(
        {
            "dyad": dyads.names,
            "runs": [len(study.run_lengths) for study in studies],
            "rows": rows,
            "censored": rows - [sum(rows_together(study)) for study in studies],
        }
    )
    people = [row for s in studies for row in zip(s.subjects, censored_rows(s), strict=True)]
    return {"dyads": by_dyad, "subjects": pd.DataFrame(people, columns=["subject", "censored"])}
