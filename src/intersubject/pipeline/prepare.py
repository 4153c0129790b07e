"""From a study to independent rows, and from tests of those rows back to named regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Flags, Floats, Indices, run_slices
from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.statistics import Statistics
from intersubject.parallel import blas_threads_for
from intersubject.pipeline.design import Design
from intersubject.pipeline.inputs import Rates
from intersubject.results.edges import Edges
from intersubject.results.record import Record
from intersubject.study.description import Recordings
from intersubject.study.study import Study
from intersubject.whitening.redundant import redundant_regions
from intersubject.whitening.spectrum import Twins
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
    """

    study: Recordings
    design: Design
    rows: Rows
    columns: tuple[Indices, Indices]
    redundant: tuple[str, ...] = ()

    def facts(self, collinear: Sequence[str] = ()) -> dict[str, Any]:
        """Return the fields of a `Whitened` record, given regions that its test found collinear."""
        spectrum = self.rows.spectrum
        return {
            "n_subjects": len(self.study.subjects),
            "rows": self.rows.counts,
            "collinear": list(dict.fromkeys([*self.redundant, *collinear])),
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
    study: Study, design: Design, *, independent: bool = False, weighted: bool = True
) -> Prepared:
    """Leave out the regions that cannot be analysed, and make the rows independent.

    In a group a region is analysed if every subject has it. In a pair each keeps what it has.
    """
    design.require_memory(study)
    group = design.exchangeable
    usable = [_usable(subject, study.run_lengths) for subject in study.data]
    if group:
        usable = [np.all(usable, axis=0)] * len(usable)
    for name, flags in zip(study.subjects, usable, strict=True):
        if not flags.any():
            who = "every subject" if group else name
            raise InputError(f"no region is present and varies in every run of {who}")
    columns = [np.flatnonzero(flags) for flags in usable]
    data = [s if f.all() else s[:, f] for s, f in zip(study.data, usable, strict=True)]
    try:
        with blas_threads_for(max(map(len, columns))):
            if independent:
                rows = sample_rows(data, study.run_lengths)
            else:
                twins = [slice(None)] * len(data) if group else _twins(study, columns)
                rows = series_rows(data, study.run_lengths, twins, weighted=weighted)
    except NoValidTestError as error:
        sources = [file.path for file in study.inputs] or study.subjects
        raise NoValidTestError(f"{first_few(sources)}: {error}") from None
    if group:
        spare = [redundant_regions(rows.data)] * len(data)
    else:
        spare = [redundant_regions([subject]) for subject in rows.data]
    if any(flags.all() for flags in spare):
        raise InputError(f"{first_few(study.subjects)}: no region holds anything but drift")
    names = [study.regions[side][i] for side in (0, -1) for i in columns[side][spare[side]]]
    if names:
        rows = replace(rows, data=[s[:, ~f] for s, f in zip(rows.data, spare, strict=True)])
    return Prepared(
        study, design, rows, (columns[0][~spare[0]], columns[-1][~spare[-1]]), tuple(names)
    )


def _usable(subject: Floats, run_lengths: tuple[int, ...]) -> Flags:
    """Return the regions that a subject has in every run that is not wholly censored."""
    usable, seen = np.ones(subject.shape[1], bool), False
    for run in run_slices(run_lengths):
        for row in subject[run]:
            if (present := ~np.isnan(row)).any():
                usable &= present
                seen = True
                break
    return usable & seen


def _twins(study: Study, columns: Sequence[Indices]) -> Twins | None:
    """Return where a pair's analysed regions of the same name stand, if there are any."""
    first, second = (np.array(study.regions[i])[columns[i]] for i in range(2))
    if np.array_equal(first, second):
        return [slice(None)] * 2
    shared, *positions = np.intersect1d(first, second, return_indices=True)
    return positions if shared.size else None
