"""From a study to independent rows, and from tests of those rows back to named regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.statistics import Statistics
from intersubject.parallel import blas_threads_for
from intersubject.pipeline.design import Design
from intersubject.pipeline.inputs import Rates
from intersubject.pipeline.usable import by_side, columns_of, group_regions, present_regions
from intersubject.results.edges import Edges
from intersubject.results.record import Record
from intersubject.study.description import Recordings
from intersubject.study.study import Study
from intersubject.thresholds.whitening import MOST_RARE
from intersubject.whitening.missing import complete_regions
from intersubject.whitening.rare import heavy_tailed, mostly_constant
from intersubject.whitening.redundant import redundant_regions
from intersubject.whitening.spectrum import CommonRegions
from intersubject.whitening.table import Rows
from intersubject.whitening.whiten import sample_rows, series_rows
from intersubject.wording import first_few


@dataclass(frozen=True, eq=False)
class Prepared:
    """A study as independent rows.

    Attributes:
        study: The study.
        design: Whom its edges join.
        rows: Its rows, for the regions that can be analysed.
        columns: Where those regions stand among the study's, on each side of an edge.
        redundant: Regions left out because they copy or combine others, or hold nothing but drift.
        rare: Regions left out because they consist of rare events.
    """

    study: Recordings
    design: Design
    rows: Rows
    columns: tuple[Indices, Indices]
    redundant: tuple[str, ...] = ()
    rare: tuple[str, ...] = ()

    def facts(self, collinear: Sequence[str] = ()) -> dict[str, Any]:
        """Return the fields of a `Whitened` record, given regions that its test found collinear."""
        spectrum = self.rows.spectrum
        return {
            "n_subjects": len(self.study.subjects),
            "rows": self.rows.counts,
            "collinear": list(dict.fromkeys([*self.redundant, *collinear])),
            "rare": list(self.rare),
            "independent": self.rows.frequencies is None,
            "band_limited": bool(spectrum and not spectrum["kept"][1:].all()),
            "band_weighted": bool(np.ptp(self.rows.weights) > 0),
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the table of the spectrum that was flattened, if the rows were a time series."""
        return {"spectrum": pd.DataFrame(self.rows.spectrum)} if self.rows.spectrum else {}

    def label(self, statistics: Statistics, record: Record, rates: Rates) -> Edges:
        """Name the tests' regions, with NaN for those that were left out."""
        first, second = self.study.regions[0], self.study.regions[-1]
        placed = statistics.placed(self.columns, (len(first), len(second)))
        return Edges(placed, first, second, record, rates.fdr, rates.fwer)

    def names(self, side: int, positions: Indices) -> list[str]:
        """Return the names of analysed regions on one side: 0 or -1."""
        return [self.study.regions[side][i] for i in self.columns[side][positions]]


def prepare(
    study: Study,
    design: Design,
    *,
    independent: bool = False,
    weighted: bool = True,
    complete: bool = False,
) -> Prepared:
    """Leave out the regions that cannot be analysed, and make the rows independent.

    In a pair each subject keeps what they have. In a group a region is analysed if nearly everyone
    has it. A test that compares people needs `complete`, which asks that everyone has it.
    """
    design.require_memory(study)
    group = design.exchangeable
    present = present_regions(study)
    usable = [group_regions(present, complete=complete)] * len(present) if group else present
    data = [columns_of(*own) for own in zip(study.data, usable, present, strict=True)]
    columns: list[Indices] = [np.flatnonzero(flags) for flags in usable]

    flat = by_side(mostly_constant, data, group=group)
    data, columns, rare = _without_rare(flat, data, columns, study)
    with blas_threads_for(max(map(len, columns))):
        rows = _independent_rows(study, data, columns, group, independent, weighted)
        spare = by_side(redundant_regions, rows.data, group=group)
    if any(flags.all() for flags in spare):
        raise InputError(f"{first_few(study.subjects)}: no region holds anything but drift")
    data, columns, redundant = _without(spare, rows.data, columns, study)
    spiky = by_side(heavy_tailed, data, group=group)
    # Heavy tails on one side alone do no harm, as their products with normal values average out.
    spiky = [flags & all(side.any() for side in (spiky[0], spiky[-1])) for flags in spiky]
    data, columns, also_rare = _without_rare(spiky, data, columns, study)
    if group and not (has := np.array(present)[np.ix_(rows.order, columns[0])]).all():
        complete_regions(data, has)
    sides = columns[0], columns[-1]
    return Prepared(study, design, replace(rows, data=data), sides, redundant, rare + also_rare)


def _independent_rows(
    study: Study,
    data: Sequence[Floats],
    columns: Sequence[Indices],
    group: bool,
    independent: bool,
    weighted: bool,
) -> Rows:
    try:
        if independent:
            return sample_rows(data, study.run_lengths)
        common = [slice(None)] * len(data) if group else _common_regions(study, columns)
        return series_rows(data, study.run_lengths, common, weighted=weighted)
    except NoValidTestError as error:
        raise NoValidTestError(f"{_sources(study)}: {error}") from None


def _without_rare(
    rare: Sequence[Flags], data: list[Floats], columns: list[Indices], study: Study
) -> tuple[list[Floats], list[Indices], tuple[str, ...]]:
    """Leave out a few regions of rare events, or refuse many."""
    data, columns, names = _without(rare, data, columns, study)
    if any(flags.mean() > MOST_RARE for flags in rare):
        raise NoValidTestError(
            f"{_sources(study)}: most regions ({first_few(names, 3)}) consist of rare events, so "
            "that a chance coincidence would look like an edge; sum them over longer bins of time"
        )
    return data, columns, names


def _without(
    unfit: Sequence[Flags], data: list[Floats], columns: list[Indices], study: Study
) -> tuple[list[Floats], list[Indices], tuple[str, ...]]:
    """Return the other columns, and the names of the `unfit`."""
    names = [study.regions[side][i] for side in (0, -1) for i in columns[side][unfit[side]]]
    if names:
        data = [values[:, ~flags] for values, flags in zip(data, unfit, strict=True)]
        columns = [own[~flags] for own, flags in zip(columns, unfit, strict=True)]
    return data, columns, tuple(dict.fromkeys(names))


def _sources(study: Study) -> str:
    return first_few([file.path for file in study.inputs] or study.subjects)


def _common_regions(study: Study, columns: Sequence[Indices]) -> CommonRegions | None:
    """Return where a pair's analysed regions of the same name stand, if there are any."""
    first, second = (np.array(study.regions[i])[columns[i]] for i in range(2))
    if np.array_equal(first, second):
        return [slice(None)] * 2
    shared, *positions = np.intersect1d(first, second, return_indices=True)
    return positions if shared.size else None
