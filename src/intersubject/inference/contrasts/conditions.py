"""The difference of each edge between two sets of rows from the same subjects."""

import numpy as np

from intersubject.arrays import Floats
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.pair import PairModel
from intersubject.inference.conditional.regression import Regression
from intersubject.inference.conditional.screen import Budget, screen, sparse_components
from intersubject.inference.conditional.tested import Tested, t_to_z
from intersubject.inference.multiplicity import benjamini_hochberg, two_sided
from intersubject.inference.statistics import Statistics
from intersubject.whitening.subset import pool, standardised
from intersubject.whitening.table import Rows

_ROUNDS = 4
_SCREEN_FDR = 0.2
# Weaker differences wait a round, in case they only echo a stronger one.
_CLOSE_TO_BEST = 0.6


def condition_contrast(first: Rows, second: Rows, *, group: bool) -> Statistics:
    """Test first − second for every edge, under one conditioning set that the shorter can afford.

    Both must have been whitened and scaled together.
    """
    design = GroupModel if group else PairModel
    both = design(standardised(pool([first, second])))
    share = min(first.dof, second.dof) / both.rows.dof
    budget = Budget(active=share / 4, components=share / 8, dense=share / 2)
    screened = screen(both, budget)
    conditioning, models = screened.tested.conditioning, [design(first), design(second)]

    # An edge that only one condition has, or that changes sign, is faint in the two together.
    for _ in range(_ROUNDS if screened.mode == "sparse" else 0):
        tests = [model.test(conditioning) for model in models]
        size = np.abs(_difference(models, tests)["zscore"])
        ends, active = np.c_[tests[0].first, tests[0].second], conditioning.active
        new = benjamini_hochberg(two_sided(size), both.n_tests) <= _SCREEN_FDR
        new &= ~active[ends].all(axis=1)
        new &= size >= _CLOSE_TO_BEST * size[new].max(initial=0)
        room = int(share * both.rows.dof / 3 - active.sum()) // 2
        if room < 1 or not new.any():
            break
        strongest = ends[new][np.argsort(-size[new], kind="stable")[:room]]
        nodes = np.union1d(np.flatnonzero(active), strongest)
        conditioning = Conditioning.of(both.sides, nodes, sparse_components(both, budget))

    tests = [model.test(conditioning, final=True) for model in models]
    columns = _difference(models, tests)
    widths = both.sides[0].width, both.sides[-1].width
    index = tests[0].first, tests[0].second - (0 if group else widths[0])
    n_active = int(conditioning.active.sum())
    details = {
        "rows": both.rows.counts,
        "conditioning": {
            "mode": screened.mode,
            "regions": n_active,
            "components": max(conditioning.size - n_active, 0),
        },
    }
    n_tests, dof = int(np.isfinite(columns["zscore"]).sum()), min(test.dof for test in tests)
    return Statistics(widths, index, columns, n_tests, group, None, dof, details)


def _difference(models: list[PairModel | GroupModel], tests: list[Tested]) -> dict[str, Floats]:
    """Compare two sets of estimates, with the variances that they would have if equal."""
    estimates = np.array([test.columns.estimate for test in tests])
    weights = np.array([test.columns.null_error**-2 for test in tests])
    common = (estimates * weights).sum(axis=0) / weights.sum(axis=0)
    variances = [_variance(*side, common) for side in zip(models, tests, strict=True)]
    estimate, variance = estimates[0] - estimates[1], variances[0] + variances[1]
    welch_dof = variance**2 / (variances[0] ** 2 / tests[0].dof + variances[1] ** 2 / tests[1].dof)
    ratio = -estimate / np.sqrt(variance)
    zscore = np.where(tests[0].first == tests[0].second, ratio, t_to_z(ratio, welch_dof))
    return {
        "estimate": estimate,
        "stderr": np.sqrt(variance),
        "zscore": zscore,
        "pvalue": two_sided(zscore),
        # One scale for both conditions, so that the sign is the test's.
        "partial_correlation": -2 * estimate / (_scale(tests[0]) + _scale(tests[1])),
    }


def _variance(model: PairModel | GroupModel, test: Tested, common: Floats) -> Floats:
    """Return the variance of each estimate if its true value is `common`."""
    found = test.columns
    if isinstance(model, PairModel):
        return found.null_error**2 + found.growth * common**2

    # In a group the variance grows with the mean subject's entry, which is the noise's plus the
    # edge. So an edge that cancels intrinsic connectivity lowers it.
    own, noise = test.first == test.second, model.grams.noise
    value, scale = model.invert(noise, Regression.of(noise, test.conditioning))
    root = np.sqrt((1 - found.partial[own]) / (1 + found.partial[own]))
    mean_to_noise = root[test.first] * root[test.second]
    intrinsic = (value / scale)[test.first, test.second] * _scale(test) / (1 + mean_to_noise)
    # A region's own entry is an inverse variance. Going a third of the way undoes its skew, as a
    # cube root would.
    entry = intrinsic + np.where(own, (2 * found.estimate + common) / 3, common)
    beyond_null = entry**2 - (intrinsic * mean_to_noise) ** 2
    return np.maximum(found.null_error**2 + found.growth * beyond_null, found.null_error**2 / 4)


def _scale(test: Tested) -> Floats:
    """Return the estimate that a partial correlation of −1 stands for."""
    return -test.columns.estimate / test.columns.partial
