"""The conditional test in a group: the mean subject's precision against that of the noise."""

from functools import cached_property

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.conditional.conditioning import Conditioning, RegionAxes
from intersubject.inference.conditional.flips import FlippedMeans
from intersubject.inference.conditional.overlap import Overlap, effective_rows
from intersubject.inference.conditional.pairs import Block
from intersubject.inference.conditional.regression import InverseEntries, Regression
from intersubject.inference.conditional.tested import (
    EdgeColumns,
    EdgeTests,
    ResidualDependence,
    t_to_z,
)
from intersubject.moments.group import GroupMoments
from intersubject.moments.sources import Covariance, MatrixCovariance
from intersubject.whitening.table import Rows


class GroupModel:
    """Tests of all edges of a group, under any conditioning set."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.sides = [RegionAxes(rows.data)]
        self.moments = GroupMoments(rows.data)
        width = self.sides[0].width
        self.n_tests = width * (width + 1) // 2
        self._all = Block(np.arange(width), np.arange(width))

    @cached_property
    def _flips(self) -> FlippedMeans:
        return FlippedMeans(self.rows.data)

    def covariance(self) -> tuple[Covariance, Indices]:
        """Return the correlation of two half-group means, averaged over all ways to split."""
        within, between = (
            self.moments.mean + self.moments.noise,
            self.moments.mean - self.moments.noise,
        )
        scale = np.tile(np.diag(within) ** -0.5, 2)
        matrix = np.block([[within, between], [between, within]]) * np.outer(scale, scale)
        return MatrixCovariance(matrix, np.repeat([0, 1], len(within))), np.tile(self._all.first, 2)

    def invert(self, gram: Floats, regression: Regression) -> Floats:
        """Return a Gram matrix's `InverseEntries`, stacked, with the diagonal filled."""
        entries = np.array(regression.entries(self._all, gram))
        entries[:, self._all.first, self._all.first] = regression.diagonal
        return entries

    def test(self, conditioning: Conditioning, *, final: bool = False) -> EdgeTests:
        """Test every edge. Until `final`, the bias of inverting is taken from theory alone."""
        regression = Regression.of(self.moments.mean, conditioning)
        value, scale = self.invert(self.moments.mean, regression)
        variables = self.moments.mean_rows @ conditioning.basis
        residuals = regression.residuals(self.moments.mean_rows, variables)
        nodes = np.argsort(regression.diagonal)
        halves = Block(nodes[::2], nodes[min(1, len(nodes) - 1) :: 2])
        overlap = Overlap(self.rows, residuals, regression.orthonormal(variables), halves)
        (null_value, null_scale), share = self._reference(conditioning, overlap, final)

        factor = overlap.factor(self._all)
        np.fill_diagonal(factor, overlap.own_factor())
        factor *= self._between_share(regression)
        free = self.rows.dof - conditioning.size
        dof = free + 1.0 - regression.n_added(self._all)
        dof[np.diag_indices_from(dof)] += ~conditioning.active
        expected = null_value * scale / null_scale
        variance = scale**2 - value**2 + 2 * expected**2 + share * (null_scale**2 + null_value**2)
        error = np.sqrt(factor * variance / dof)
        zscore = t_to_z((null_value - value) / error, dof * (1 + share) ** 2)
        ratio = np.diag(value) / np.diag(null_value)
        np.fill_diagonal(zscore, _variance_ratio_z(1 / ratio, np.diag(dof / factor), share))

        unbiased = (dof - 2) * overlap.effective_rows / free / 2 * self._dilution(ratio)
        fisher_error = error / (null_scale + scale)
        np.fill_diagonal(fisher_error, np.sqrt((1 + share) / 2 * np.diag(factor / dof)))
        columns = EdgeColumns(
            zscore,
            (value - null_value) * unbiased,
            error * unbiased,
            factor * (2 / dof + 1 / (self.rows.dof * len(self.rows.data))),
            (null_value - value) / (null_scale + scale),
            fisher_error,
        )
        inactive = np.flatnonzero(~conditioning.active)
        between = zscore[np.ix_(inactive, inactive)]
        np.fill_diagonal(between, np.nan)
        residual_dependence = ResidualDependence.of(
            between, Block(inactive, inactive), residuals, free
        )
        first, second = np.triu_indices(len(value))
        columns = EdgeColumns(*(column[first, second] for column in columns))
        collinear = regression.collinear
        return EdgeTests(
            conditioning, first, second, columns, free - 1, collinear, residual_dependence
        )

    def finalise(self, tested: EdgeTests) -> EdgeTests:
        """Test again, with the bias of inverting measured on the flips."""
        return self.test(tested.conditioning, final=True)

    def _reference(
        self, conditioning: Conditioning, overlap: Overlap, final: bool
    ) -> tuple[InverseEntries, float]:
        """Return the entries that the mean would have if nothing were shared.

        Also returns their sampling variance, relative to that of the mean's.
        """

        grams, rows = self.moments, self.rows
        # A shared signal draws the regression to its own frequencies, and so uses up more of the
        # heavily weighted rows in the mean than in a flip.
        flip_rows = overlap.effective_rows
        if final and np.ptp(rows.weights):
            flip = Regression.of(self._flips.grams[0], conditioning)
            flip_rows = effective_rows(
                rows, flip.orthonormal(self._flips.first_rows @ conditioning.basis)
            )

        def inverse(gram: Floats, share: float = 1.0) -> Floats:
            entries = self.invert(gram, Regression.of(gram, conditioning))
            # Inverting overstates a precision, and the more so the fewer rows are behind it.
            behind = rows.dof - share * (rows.dof - flip_rows + 2)
            return entries * (behind / (overlap.effective_rows - 2))

        share = 1 / (len(rows.data) - 1)
        entries = inverse(grams.noise, share)
        if final:
            # The flips have the mean's own rows, so they show what that theory misses.
            entries += sum(map(inverse, self._flips.grams)) / len(self._flips.grams)
            entries -= inverse(np.mean(self._flips.grams, axis=0), self._flips.share)
            share += max(self._flips.share - share, 0) * conditioning.size / self.rows.dof
        return InverseEntries(*entries), share

    def _between_share(self, regression: Regression) -> Floats:
        """Return the variance of each edge relative to that among equally variable subjects.

        Only products of different subjects tell the mean from the noise, and there is less of
        those where one subject dominates both regions.
        """
        filters = regression.filters().astype(self.moments.own.dtype)
        shares = np.einsum("sij,ij->sj", self.moments.own @ filters, filters).astype(float)
        shares /= shares.sum(axis=0) + 1e-300
        return (1 - shares.T @ shares) * len(shares) / (len(shares) - 1)

    def _dilution(self, precision_ratio: Floats) -> Floats:
        """Return the factor that undoes what subjects' separate gaps take from each estimate.

        It is exact for a region by itself, given the ratio of its mean's precision to its noise's.
        """
        retained = self.rows.retained
        mean = 2 / np.add(*self._all.ends(precision_ratio.clip(0.25, 1)))
        signal = (mean - 1) / retained
        noise = (1 - signal * (1 - retained) / len(self.rows.data)).clip(0.25)
        return mean / (retained * noise * (noise + signal))


def _variance_ratio_z(ratio: Floats, dof: Floats, share: float) -> Floats:
    """Return z for a ratio of two unbiased inverse variances, by Paulson's cube root for F."""
    other = dof / share
    root = np.cbrt(ratio * (1 - 2 / dof).clip(0.1) / (1 - 2 / other).clip(0.1))
    first, second = 2 / (9 * dof), 2 / (9 * other)
    return ((1 - second) * root - (1 - first)) / np.sqrt(first + second * root**2)
