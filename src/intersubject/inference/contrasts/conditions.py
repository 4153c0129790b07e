"""The difference of each edge between two sets of rows from the same subjects."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.conditional.common_signal import CommonSignal
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.coupling import coupling_tests, fit_coupling
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.influence import coupling_influences, edge_influences
from intersubject.inference.conditional.inverse import Inverse
from intersubject.inference.conditional.run import Facts, as_statistics
from intersubject.inference.conditional.screen import Budget, add_nodes, screen, sparse_components
from intersubject.inference.conditional.tested import EdgeColumns, EdgeTests, Model, t_to_z
from intersubject.inference.population import with_influences
from intersubject.inference.statistics import Statistics
from intersubject.parallel import blas_threads_for
from intersubject.thresholds import conditional as limits
from intersubject.whitening.subset import pool, standardised
from intersubject.whitening.table import Rows


class Contrast(NamedTuple):
    """The differences of the edges and, in a group, of the couplings."""

    edges: Statistics
    facts: Facts
    coupling: Statistics | None = None
    referenced: bool = False


def condition_contrast(
    build: Callable[[Rows], Model], first: Rows, second: Rows, population: bool = False
) -> Contrast:
    """Test first − second for every edge, under one conditioning set that the shorter can afford.

    Both must have been whitened and scaled together.
    """
    with blas_threads_for(max(subject.shape[1] for subject in first.data)):
        both, models = build(standardised(pool([first, second]))), [build(first), build(second)]
        share = min(first.dof, second.dof) / both.rows.dof
        budget = Budget(*(share * part for part in limits.CONTRAST_SHARES))
        screened = screen(both, budget)
        conditioning = screened.tested.conditioning
        if screened.mode == "sparse":
            conditioning = _with_differences(conditioning, both, models, budget)
        tests = [model.test(conditioning, final=True) for model in models]
        tested = _difference(models, tests)
        edges = replace(as_statistics(both, tested), fisher_stderr=None)
        facts = Facts.of(screened._replace(tested=tested, widening=1.0))
        groups = [model for model in models if isinstance(model, GroupModel)]
        if not isinstance(both, GroupModel):
            return Contrast(edges, facts)
        shares = 2 * np.array([_scale(test) for test in tests]) / sum(map(_scale, tests))
        one, other = (edge_influences(model, conditioning) for model in groups)
        edges = with_influences(
            edges, one.times(shares[0]).less(other.times(shares[1])), first.order, population
        )
        if both.sides[0].width < 2:
            return Contrast(edges, facts)
        # One model of a subtracted signal for both, or the models' difference would be tested.
        common = CommonSignal.of(both.moments)
        coupling = _coupling_difference(groups, conditioning, common, population)
        return Contrast(edges, facts, coupling, common.found)


def _coupling_difference(
    models: list[GroupModel], conditioning: Conditioning, common: CommonSignal, population: bool
) -> Statistics:
    """Compare the couplings of two independent sets of rows, whose variances add."""
    first, second = fits = [fit_coupling(model, conditioning, common) for model in models]
    shorter = fits[int(np.argmin([model.rows.dof for model in models]))]
    tests = coupling_tests(
        first.estimate - second.estimate, first.variance + second.variance, shorter
    )
    one, other = (coupling_influences(m.rows, fit) for m, fit in zip(models, fits, strict=True))
    return with_influences(tests, one.less(other), models[0].rows.order, population)


def _with_differences(
    conditioning: Conditioning, both: Model, models: list[Model], budget: Budget
) -> Conditioning:
    """Add the nodes of edges that differ, which can be faint in the two conditions together."""

    def given(nodes: Indices) -> Conditioning:
        return Conditioning.of(both.sides, nodes, sparse_components(both, budget))

    def under(chosen: Conditioning) -> EdgeTests:
        return _difference(models, [model.test(chosen) for model in models])

    def test(nodes: Indices) -> EdgeTests:
        return under(given(nodes))

    active = np.flatnonzero(conditioning.active)
    cap = max(int(limits.ACTIVE_SHARE * min(model.rows.dof for model in models)), len(active))
    start, rounds = under(conditioning), limits.CONTRAST_ROUNDS
    nodes, _ = add_nodes(test, active, start, both.n_tests, rounds, cap, limits.CLOSE_TO_BEST)
    return given(nodes) if len(nodes) > len(active) else conditioning


def _difference(models: list[Model], tests: list[EdgeTests]) -> EdgeTests:
    """Compare two estimates by Welch's test, with the variances that they would have if equal."""
    estimates = np.array([test.columns.estimate for test in tests])
    weights = np.array([test.columns.null_error**-2 for test in tests])
    common = (estimates * weights).sum(axis=0) / weights.sum(axis=0)
    variances = [_variance(*side, common) for side in zip(models, tests, strict=True)]
    estimate, variance = estimates[0] - estimates[1], variances[0] + variances[1]
    welch_dof = variance**2 / (variances[0] ** 2 / tests[0].dof + variances[1] ** 2 / tests[1].dof)
    ratio = -estimate / np.sqrt(variance)
    zscore = np.where(tests[0].first == tests[0].second, ratio, t_to_z(ratio, welch_dof))
    # One scale for both conditions, so that the sign is the test's.
    scale = (_scale(tests[0]) + _scale(tests[1])) / 2
    error = np.sqrt(variance)
    columns = EdgeColumns(zscore, estimate, error, 0 * error, -estimate / scale, error / scale)
    return replace(tests[0], columns=columns, dof=min(test.dof for test in tests))


def _variance(model: Model, test: EdgeTests, common: Floats) -> Floats:
    """Return the variance of each estimate if its true value is `common`."""
    found = test.columns
    if not isinstance(model, GroupModel):
        return found.null_error**2 + found.growth * common**2

    # In a group the variance grows with the mean subject's entry, which is the noise's plus the
    # edge. So an edge that cancels intrinsic connectivity lowers it.
    own, noise = test.first == test.second, model.moments.noise
    value, scale = Inverse(noise, test.conditioning).entries
    root = np.sqrt((1 - found.partial[own]) / (1 + found.partial[own]))
    mean_to_noise = root[test.first] * root[test.second]
    intrinsic = (value / scale)[test.first, test.second] * _scale(test) / (1 + mean_to_noise)
    # A region's own entry is an inverse variance. Going a third of the way undoes its skew, as a
    # cube root would.
    entry = intrinsic + np.where(own, (2 * found.estimate + common) / 3, common)
    beyond_null = entry**2 - (intrinsic * mean_to_noise) ** 2
    return np.maximum(found.null_error**2 + found.growth * beyond_null, found.null_error**2 / 4)


def _scale(test: EdgeTests) -> Floats:
    """Return the estimate that a partial correlation of −1 stands for."""
    return -test.columns.estimate / test.columns.partial
