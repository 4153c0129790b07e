"""The result of any test."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from intersubject.arrays import Flags, Floats
from intersubject.errors import InputError
from intersubject.inference.multiplicity import benjamini_hochberg, holm
from intersubject.inference.statistics import Statistics


@dataclass(frozen=True, eq=False, repr=False)
class Edges:
    """Tested edges between the regions of two subjects, or of a group with itself.

    Each statistic is a (d1, d2) array, or (d,) where regions are tested one by one. An undefined
    statistic is NaN. If `cutoff` is set, statistics are SciPy sparse arrays that hold only the
    edges with a smaller p-value, and q-values still count every test.

    Attributes:
        statistics: The tests, without names.
        regions_a: Names of the rows.
        regions_b: Names of the columns; None where regions are tested one by one.
        method: The name of the test.
        fdr: The false discovery rate that `significant` controls, unless `fwer` is set.
        fwer: The family-wise error rate that `significant` controls, if set.
    """

    statistics: Statistics
    regions_a: tuple[str, ...]
    regions_b: tuple[str, ...] | None
    method: str
    fdr: float = 0.05
    fwer: float | None = None

    @property
    def estimate(self) -> Any:
        """The effect. For conditional tests, an entry of the cross block of the precision."""
        return self._arrange(self.statistics.columns["estimate"])

    @property
    def stderr(self) -> Any:
        """The standard error of `estimate`."""
        return self._arrange(self.statistics.columns["stderr"])

    @property
    def zscore(self) -> Any:
        """The test statistic on the normal scale, with the sign of `partial_correlation`."""
        return self._arrange(self.statistics.columns["zscore"])

    @property
    def partial_correlation(self) -> Any:
        """The correlation given the test's conditioning set, which is empty for ISC and ISFC."""
        return self._arrange(self.statistics.columns["partial_correlation"])

    @property
    def pvalue(self) -> Any:
        """The p-value of each test, unadjusted."""
        return self._arrange(self.statistics.columns["pvalue"])

    @property
    def qvalue(self) -> Any:
        """The p-value adjusted for the false discovery rate (Benjamini–Hochberg)."""
        return self._arrange(self._qvalues)

    @property
    def pvalue_fwer(self) -> Any:
        """The family-wise p-value: from the max statistic if the test has one, else Holm's."""
        return self._arrange(self._familywise_pvalues)

    @property
    def significant(self) -> Any:
        """Whether each test passes at `fwer` if that is set, else at `fdr`."""
        return self._arrange(self._passes)

    @property
    def kind(self) -> Any:
        """In a group, each significant edge's class; otherwise None."""
        kinds = self.statistics.columns.get("kind")
        return None if kinds is None else self._arrange(kinds)

    @property
    def n_significant(self) -> int:
        """The number of significant tests. A group's (j, k) and (k, j) count once."""
        return int(self._passes.sum())

    @property
    def symmetric(self) -> bool:
        """Whether (j, k) and (k, j) are the same edge, as in a group."""
        return self.statistics.symmetric

    @property
    def cutoff(self) -> float | None:
        """The p-value under which edges were kept, or None if all were."""
        return self.statistics.cutoff

    @property
    def details(self) -> dict[str, Any]:
        """What the test did: rows kept, the size of the conditioning set, and so on."""
        return self.statistics.details

    def confint(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return the lower and upper ends of an interval around each `estimate`."""
        low, high = self._interval(level)
        return self._arrange(low), self._arrange(high)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return one row a test, smallest p-value first, with intervals at `level`."""
        columns, index = self.statistics.columns, self.statistics.index
        sides = {"region": self.regions_a}
        if self.regions_b is not None:
            sides = {"region_a": self.regions_a, "region_b": self.regions_b}
        low, high = self._interval(level)
        frame = pd.DataFrame(
            {
                **{
                    side: np.array(names, dtype=object)[positions]
                    for (side, names), positions in zip(sides.items(), index, strict=True)
                },
                "partial_correlation": columns["partial_correlation"],
                "estimate": columns["estimate"],
                "ci_low": low,
                "ci_high": high,
                "z": columns["zscore"],
                "p": columns["pvalue"],
                "q": self._qvalues,
                "significant": self._passes,
                **{name: columns[name] for name in ("kind", "lag") if name in columns},
                **({} if self.fwer is None else {"p_fwer": self._familywise_pvalues}),
            }
        )
        return frame.sort_values("p", kind="stable", ignore_index=True)

    @cached_property
    def _qvalues(self) -> Floats:
        return benjamini_hochberg(self.statistics.columns["pvalue"], self.statistics.n_tests)

    @cached_property
    def _familywise_pvalues(self) -> Floats:
        columns = self.statistics.columns
        if "pvalue_fwer" in columns:
            return columns["pvalue_fwer"]
        return holm(columns["pvalue"], self.statistics.n_tests)

    @property
    def _passes(self) -> Flags:
        if self.fwer is None:
            return self._qvalues <= self.fdr
        return self._familywise_pvalues <= self.fwer

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        check_rate("level", level)
        dof, tail = self.statistics.dof, (1 + level) / 2
        quantile = special.ndtri(tail) if dof is None else special.stdtrit(dof, tail)
        columns = self.statistics.columns
        margin = quantile * columns["stderr"]
        return columns["estimate"] - margin, columns["estimate"] + margin

    def _arrange(self, values: np.ndarray) -> Any:
        index, shape = self.statistics.index, self.statistics.shape
        if self.symmetric:
            rows, columns = index
            mirror = rows != columns
            index = (np.r_[rows, columns[mirror]], np.r_[columns, rows[mirror]])
            values = np.r_[values, values[mirror]]
        if self.cutoff is not None:
            return sparse.csr_array((values, index), shape=shape)
        arranged = np.full(shape, np.nan if values.dtype.kind == "f" else values.dtype.type())
        arranged = arranged.astype(values.dtype, copy=False)
        arranged[index] = values
        return arranged


def check_rate(name: str, value: float | None) -> None:
    """Refuse an error rate or a confidence level outside (0, 1)."""
    if value is not None and not 0 < value < 1:
        raise InputError(f"{name} must be between 0 and 1, not {value}")
