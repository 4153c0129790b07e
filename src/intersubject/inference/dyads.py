"""Tests that speak of more than one pooled recording: of a population, and of a range of lags."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.pairs import Block
from intersubject.inference.conditional.regression import Regression
from intersubject.inference.statistics import Statistics
from intersubject.whitening.table import Rows

FEWEST_DYADS = 6


def across_dyads(
    pooled: Statistics, dyads: Sequence[Rows], conditioning: Conditioning
) -> Statistics:
    """Judge pooled edges by how much they vary between dyads, leaving out one dyad at a time."""
    sides = [np.hstack(dyad.data).astype(float) for dyad in dyads]
    gram = sum(side.T @ side for side in sides)
    block = Block(*np.split(np.arange(sides[0].shape[1]), [pooled.shape[0]]))
    grams = (gram - side.T @ side for side in sides)
    entries = (Regression.of(g, conditioning).entries(block, g[np.ix_(*block)]) for g in grams)
    partials = [(value / scale)[pooled.index] for value, scale in entries]
    dof = len(dyads) - 1
    t = pooled.columns["partial_correlation"] / np.sqrt(dof * np.var(partials, axis=0))
    pvalue = 2 * special.stdtr(dof, -np.abs(t))
    columns = {name: pooled.columns[name] for name in ("estimate", "partial_correlation")} | {
        "stderr": np.abs(pooled.columns["estimate"] / t),
        "zscore": np.copysign(special.ndtri(pvalue / 2), t),
        "pvalue": pvalue,
    }
    return replace(pooled, columns=columns, dof=dof, details=pooled.details | {"dof": dof})


def best_lags(tests: Sequence[Statistics], lags: Sequence[int]) -> Statistics:
    """Return each edge at its strongest lag, with a p-value that allows for the search.

    Šidák's bound holds for two-sided normal tests however they are correlated, and whitening
    leaves the lags close to independent, so little is lost.
    """
    best = np.argmax([np.nan_to_num(np.abs(test.columns["zscore"])) for test in tests], axis=0)
    entries = np.arange(len(best))
    columns = {
        name: np.array([test.columns[name] for test in tests])[best, entries]
        for name in tests[0].columns
    }
    columns["pvalue"] = -special.expm1(special.xlog1py(len(lags), -columns["pvalue"]))
    columns["lag"] = np.array(lags)[best]
    n_tests = int(np.isfinite(columns["pvalue"]).sum())
    return replace(tests[int(np.bincount(best).argmax())], columns=columns, n_tests=n_tests)
