"""A graph summed up by region and by network, and the size of effect that it could have shown."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import InputError
from intersubject.inference.multiplicity import benjamini_hochberg

if TYPE_CHECKING:
    from intersubject.results.edges import Edges

Networks: TypeAlias = Mapping[str, Any] | pd.Series | Sequence[Any] | np.ndarray

MOST_NETWORKS = 50
POWER = 0.8
_ENTRIES_AT_ONCE = 500_000


def summary_tables(
    edges: "Edges", region_info: pd.DataFrame | None = None, isc: Floats | None = None
) -> dict[str, pd.DataFrame]:
    """Return the `regions` table, and the `networks` table where regions have networks.

    Args:
        edges: The main test.
        region_info: Indexed by region name, with any of `network`, `x`, `y` and `z`.
        isc: One value for each of `edges.regions_a`.
    """
    regions = edges.degree().to_frame()
    if isc is not None:
        regions.insert(0, "isc", pd.Series(isc, index=edges.regions_a))
    if edges.regions_b is not None and not edges.symmetric:
        regions = regions.assign(degree_a=edges.degree("a"), degree_b=edges.degree("b"))
    if region_info is not None:
        regions = regions.join(region_info)
    tables = {"regions": regions.rename_axis("region").reset_index()}
    if edges.regions_b is not None and "network" in regions:
        tested = regions["network"][regions["degree"].notna()]
        if 1 < tested.nunique() <= MOST_NETWORKS:
            tables["networks"] = edges.between_networks(tested)
    return tables


def degree(edges: "Edges", side: str | None) -> pd.Series:
    """See `Edges.degree`."""
    if side not in (None, "a", "b"):
        raise InputError(f'side must be "a", "b" or None, not {side!r}.')
    names, places, tested = _nodes(edges)
    index, _ = edges.significant_entries()
    ends = [place[axis] for place, axis in zip(places, index, strict=True)]
    if side is None or edges.symmetric:
        shown: Indices = np.arange(len(names))
        touched = np.r_[ends[0], ends[-1][ends[-1] != ends[0]]]
        known = tested.any(axis=0)
    else:
        axis = 0 if side == "a" else -1
        shown, touched, known = places[axis], ends[axis], tested[axis]
    counts = pd.Series(np.bincount(touched, minlength=len(names)), names, name="degree")
    return counts.where(known).iloc[shown]


def between_networks(
    edges: "Edges", networks: Networks, n_permutations: int, seed: int
) -> pd.DataFrame:
    """See `Edges.between_networks`."""
    if edges.regions_b is None:
        raise InputError("These are tests of single regions; networks are joined only by edges.")
    if n_permutations < 1:
        raise InputError(f"n_permutations must be 1 or more, not {n_permutations}.")
    names, places, tested = _nodes(edges)
    labels, titles = pd.factorize(_by_region(networks, names).where(tested.any(axis=0)))
    if not 0 < len(titles) <= MOST_NETWORKS:
        raise InputError(
            f"networks puts the tested regions in {len(titles)} networks; give 1 to "
            f"{MOST_NETWORKS}, by region name (such as {names[0]!r})."
        )
    tested &= labels >= 0
    ends = np.array([p[i] for p, i in zip(places, edges.significant_entries()[0], strict=True)])
    ends = ends[:, (labels[ends] >= 0).all(axis=0)]
    counts = _shuffled_counts(labels, tested, ends, n_permutations, np.random.default_rng(seed))

    sizes = [np.bincount(labels[side], minlength=len(titles)) for side in tested]
    possible = np.outer(*sizes)
    if edges.symmetric:
        counts = counts + np.triu(counts.swapaxes(1, 2), 1)
        possible = np.triu(possible, 1) + np.diag(sizes[0] * (sizes[0] + 1) // 2)
    first, second = np.nonzero(possible)
    counts = counts[:, first, second]
    pvalues, familywise = _permutation_pvalues(counts)
    qvalues = benjamini_hochberg(pvalues, len(pvalues))
    return pd.DataFrame(
        {
            "network_a": titles[first],
            "network_b": titles[second],
            "n_significant": counts[0].astype(int),
            "n_possible": possible[first, second],
            "expected": counts[1:].mean(axis=0),
            "p": pvalues,
            "q": qvalues,
            "p_fwer": familywise,
            "significant": qvalues <= edges.fdr if edges.fwer is None else familywise <= edges.fwer,
        }
    )


def detectable_correlation(edges: "Edges", among: Flags | None = None) -> float:
    """Return the partial correlation at which a lone edge is found with probability `POWER`.

    A lone edge must pass Bonferroni's bound under either error rate. The standard error, on
    Fisher's scale, is the median over the stored tests (or those `among` them), so it includes
    the degrees of freedom and every correction that the test made.
    """
    columns = edges.statistics.columns
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.abs(np.arctanh(columns["partial_correlation"]) / columns["zscore"])
    errors = errors[np.isfinite(errors) & (True if among is None else among)]
    if not len(errors):
        return np.nan
    tails = 1 if edges.details.get("alternative") in ("greater", "less") else 2
    searched = edges.statistics.n_tests * len(np.unique(columns.get("lag", 0)))
    rate, dof = (edges.fwer or edges.fdr) / tails / searched, edges.statistics.dof or 1e9
    needed = special.stdtrit(dof, POWER) - special.stdtrit(dof, rate)
    return float(np.tanh(np.median(errors) * needed))


def _nodes(edges: "Edges") -> tuple[pd.Index, list[Indices], Flags]:
    """Return all region names, each side's places among them, and side × name: was it tested?"""
    sides = [side for side in (edges.regions_a, edges.regions_b) if side is not None]
    names = pd.Index(dict.fromkeys(name for side in sides for name in side), name="region")
    places = [names.get_indexer(side) for side in sides]
    defined = np.isfinite(edges.statistics.columns["pvalue"])
    tested = np.zeros((len(sides), len(names)), bool)
    for flags, place, axis in zip(tested, places, edges.statistics.index, strict=True):
        flags[place[axis[defined]] if edges.cutoff is None else place] = True
    if edges.symmetric:
        tested[:] = tested.any(axis=0)
    return names, places, tested


def _by_region(networks: Networks, names: pd.Index) -> pd.Series:
    if isinstance(networks, Mapping | pd.Series):
        named = pd.Series(networks).rename(index=str)
        if named.index.has_duplicates:
            twice = named.index[named.index.duplicated()][0]
            raise InputError(f"networks lists region {twice!r} twice; give each one network.")
        return named.reindex(names)
    if np.shape(networks) != names.shape:
        raise InputError(
            f"networks has shape {np.shape(networks)}; give a label for each of {len(names)} "
            "regions, or a mapping from region name to network."
        )
    return pd.Series(networks, names)


def _shuffled_counts(
    labels: Indices, tested: Flags, ends: Indices, n_permutations: int, rng: np.random.Generator
) -> Indices:
    """Return labelling × network × network counts of edges; the true labelling comes first.

    A region keeps one label on both sides, and swaps only with those tested on the same sides.
    """
    size = int(labels.max()) + 1
    sides = tested[0] + 2 * tested[1]
    strata = [np.flatnonzero(sides == code) for code in (1, 2, 3)]
    counts = np.empty((n_permutations + 1, size, size), np.int32)
    step = max(1, _ENTRIES_AT_ONCE // max(len(labels), ends.shape[1], size**2))
    for start in range(0, len(counts), step):
        part = counts[start : start + step]
        drawn = np.tile(labels.astype(np.int16), (len(part), 1))
        shuffled = drawn[1:] if start == 0 else drawn
        for members in strata:
            shuffled[:, members] = rng.permuted(shuffled[:, members], axis=1)
        cells = (drawn * size)[:, ends[0]] + drawn[:, ends[1]]
        cells = cells + size**2 * np.arange(len(part))[:, None]
        part[:] = np.bincount(cells.ravel(), minlength=part.size).reshape(part.shape)
    return counts


def _permutation_pvalues(counts: Indices) -> tuple[Floats, Floats]:
    """Return the first row's upper-tail p-values, alone and against each row's smallest."""
    own, smallest = np.empty(counts.shape[1]), np.ones(len(counts))
    for cell, column in enumerate(counts.T):
        tail = np.cumsum(np.bincount(column)[::-1])[::-1][column] / len(counts)
        own[cell], smallest = tail[0], np.minimum(smallest, tail)
    return own, np.searchsorted(np.sort(smallest), own, side="right") / len(counts)
