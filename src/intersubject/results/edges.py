"""The result of any test."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import InputError
from intersubject.inference.multiplicity import benjamini_hochberg, holm
from intersubject.inference.statistics import Statistics
from intersubject.results import display, summaries


class _SparseText(dict[tuple[int, ...], str]):
    """Stands in for a sparse array of text, which SciPy does not have."""

    def __missing__(self, position: tuple[int, ...]) -> str:
        return ""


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
        """In a group, each significant edge's class and "" for the rest; otherwise None.

        If `cutoff` is set, this is a dictionary from (row, column) to class.
        """
        kinds = self.statistics.columns.get("kind")
        if kinds is None:
            return None
        return self._arrange(np.where(self._passes, kinds, "").astype(str, copy=False))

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
        return self._frame(self._order, level)

    def head(self, n: int = 10, level: float = 0.95) -> pd.DataFrame:
        """Return `n` rows of `to_frame`: the significant tests, then the strongest of the rest."""
        rest = self._order[~self._passes[self._order]]
        return self._frame(np.r_[self._found, rest][:n], level)

    def significant_entries(self) -> tuple[tuple[Indices, ...], Floats]:
        """Return the significant tests' positions (one array an axis) and partial correlations.

        The smallest p-value comes first, and a group's edge appears once.
        """
        index = tuple(axis[self._found] for axis in self.statistics.index)
        return index, self.statistics.columns["partial_correlation"][self._found]

    def degree(self, side: Literal["a", "b"] | None = None) -> pd.Series:
        """Return the number of significant edges at each region; NaN if it was not tested.

        An edge that joins a region to itself counts once.

        Args:
            side: Count only the ends in the first ("a") or second ("b") subject of a pair.
        """
        return summaries.degree(self, side)

    def between_networks(
        self, networks: summaries.Networks, *, n_permutations: int = 10_000, seed: int = 0
    ) -> pd.DataFrame:
        """Count significant edges between networks, and test for more than chance would give.

        The test keeps the graph as it is and shuffles the regions' network labels, so it allows
        for hubs, and for edges that join a region to itself.

        Args:
            networks: Each region's network: a mapping or Series by region name, or a sequence in
                the order of the regions. Regions without one are left out.
            n_permutations: The number of shuffles.
            seed: Seeds the shuffles.

        Returns:
            One row a pair of networks: `network_a`, `network_b`, `n_significant`, `n_possible`,
            `expected` (the mean count over shuffles), `p`, `q`, `p_fwer` and `significant`.
        """
        return summaries.between_networks(self, networks, n_permutations, seed)

    def __repr__(self) -> str:
        return f"<Edges: {display.describe(self)}>"

    def _repr_html_(self) -> str:
        return display.notebook_view(repr(self)[1:-1], self)

    def _frame(self, entries: Indices, level: float) -> pd.DataFrame:
        columns, index = self.statistics.columns, self.statistics.index
        sides = {"region": self.regions_a}
        if self.regions_b is not None:
            sides = {"region_a": self.regions_a, "region_b": self.regions_b}
        low, high = self._interval(level)
        numbers: dict[str, np.ndarray] = {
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
        table = {
            side: pd.Index(names).take(positions[entries])
            for (side, names), positions in zip(sides.items(), index, strict=True)
        }
        table |= {name: values[entries] for name, values in numbers.items()}
        if "kind" in table:
            kinds = pd.Series(table["kind"][table["significant"]], dtype=str)
            table["kind"] = kinds.set_axis(np.flatnonzero(table["significant"]))
        return pd.DataFrame(table, index=pd.RangeIndex(len(entries)))

    @cached_property
    def _order(self) -> Indices:
        """All entries by p-value, and by |z| where p-values tie or underflow."""
        columns = self.statistics.columns
        return np.lexsort((-np.abs(columns["zscore"]), columns["pvalue"]))

    @cached_property
    def _found(self) -> Indices:
        return self._order[self._passes[self._order]]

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
        return self.statistics.interval(level)

    def _arrange(self, values: np.ndarray) -> Any:
        index, shape = self.statistics.index, self.statistics.shape
        if self.symmetric:
            rows, columns = index
            mirror = rows != columns
            index = (np.r_[rows, columns[mirror]], np.r_[columns, rows[mirror]])
            values = np.r_[values, values[mirror]]
        if self.cutoff is not None and values.dtype.kind == "U":
            shown = values != ""
            positions = zip(*(axis[shown].tolist() for axis in index), strict=True)
            return _SparseText(zip(positions, values[shown].tolist(), strict=True))
        if self.cutoff is not None:
            return sparse.csr_array((values, index), shape=shape)
        blank = np.nan if values.dtype.kind == "f" else values.dtype.type()
        arranged = np.full(shape, blank, values.dtype)
        arranged[index] = values
        return arranged


def check_rate(name: str, value: float | None) -> None:
    """Refuse an error rate or a confidence level outside (0, 1)."""
    if value is not None and not 0 < value < 1:
        raise InputError(f"{name} must be between 0 and 1, not {value}")
