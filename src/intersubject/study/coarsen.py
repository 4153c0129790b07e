"""Average regions into clusters or networks."""

from collections import Counter
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from intersubject.arrays import Floats, Indices, run_slices
from intersubject.errors import InputError
from intersubject.study.clustering import pooled_rows, ward_clusters
from intersubject.study.scores import matched_study, zscores
from intersubject.study.study import Dropped, Study
from intersubject.thresholds.resolution import VANISHED_SUM

# A network enters a cluster's name if it holds this share of the members.
_NAMING_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class CoarseStudy(Study):
    """A study whose regions are averages of another's.

    Attributes:
        members: One row for each of the original regions that was used: `cluster`, `region`.
    """

    members: pd.DataFrame = field(kw_only=True)


def coarsen(subjects: Any, resolution: int | Literal["networks"]) -> CoarseStudy:
    """Average regions into fewer, which a short recording can tell apart.

    A cluster is the mean of those of its members that a subject has, each z-scored first. If the
    regions sum to zero, as after an average reference, they keep their scales, so that the
    clusters obey the same constraint.

    Args:
        subjects: One time × region array or DataFrame a subject, or anything `as_study` takes.
        resolution: A number of clusters, which Ward's method finds from the mean correlation
            within subjects; voxels merge only with those that they touch. Or `"networks"`, for
            the `network` column of the study's `region_info`.

    Returns:
        A study of time × cluster arrays, for any analysis. Its `members` lists each cluster's
        regions, and its `region_info` has their `size`, commonest `network` and centroid.

    Raises:
        InputError: If there are fewer regions than clusters, or no networks are known.

    Examples:
        >>> import numpy as np
        >>> import intersubject as isa
        >>> rng = np.random.default_rng(0)
        >>> sources = rng.normal(size=(5, 100, 2))
        >>> subjects = list(sources[..., [0, 0, 0, 1, 1]] + rng.normal(size=(5, 100, 5)))
        >>> coarse = isa.coarsen(subjects, 2)
        >>> coarse.data[0].shape, coarse.region_info["size"].tolist()
        ((100, 2), [3, 2])

    References:
        Ward (1963), Journal of the American Statistical Association 58, 236–244.
    """
    study = matched_study(subjects, "Averaging regions")
    regions = pd.Index(study.regions[0])
    info = pd.DataFrame() if study.region_info is None else study.region_info
    info = info.reindex(regions)
    if resolution == "networks":
        clusters, dropped = _networks(info)
        how = "networks"
    else:
        clusters, dropped = _clusters(study, resolution, info), ()
        how = "clusters, found by Ward's method on the mean correlation within subjects"
    labels, names = pd.factorize(clusters)
    columns = regions.get_indexer(clusters.index)
    membership = sparse.csr_array(
        (np.ones(len(labels), np.float32), (labels, columns)), (len(names), len(regions))
    )
    keep_scales = all(map(_sums_to_zero, study.data))
    members = pd.DataFrame({"cluster": clusters.to_numpy(), "region": clusters.index})
    changes = {
        "data": tuple(
            cluster_means(s, study.run_lengths, membership, keep_scales) for s in study.data
        ),
        "regions": (tuple(names),) * len(study.data),
        "region_info": _describe(info.iloc[columns], labels).set_axis(names),
        "geometry": study.geometry.merged(dict(clusters)) if study.geometry else None,
        "dropped": (*study.dropped, *dropped),
        "steps": (*study.steps, f"{len(clusters)} regions were averaged into {len(names)} {how}."),
        "members": members.iloc[np.argsort(labels, kind="stable")].reset_index(drop=True),
    }
    return CoarseStudy(**vars(study) | changes)


def _networks(info: pd.DataFrame) -> tuple[pd.Series, tuple[Dropped, ...]]:
    """Return the network of each region that has one, and the regions that have none."""
    if "network" not in info or info["network"].nunique() < 2:
        raise InputError(
            "averaging by network needs a table of regions whose `network` column names at least "
            "two (region_info=, or --regions); or give a number of clusters"
        )
    unassigned = info.index[info["network"].isna()]
    dropped = tuple(Dropped("region", name, "belongs to no network") for name in unassigned)
    return info["network"].dropna().astype(str), dropped


def _clusters(study: Study, count: Any, info: pd.DataFrame) -> pd.Series:
    """Return the name of each region's cluster. Regions that nobody has are in none."""
    if not isinstance(count, Integral) or int(count) < 2:
        raise InputError(
            f"resolution must be 'networks' or a whole number of clusters from 2, not {count!r}"
        )
    rows = pooled_rows(study)
    present = rows.any(axis=0)
    if count > present.sum():
        raise InputError(f"{present.sum()} regions cannot make {count} clusters; ask for fewer")
    if not present.all():
        rows, info = rows[:, present], info[present]
    adjacency = study.geometry.adjacency(list(info.index)) if study.geometry else None
    labels = pd.factorize(ward_clusters(rows, int(count), adjacency))[0]
    if study.geometry and not study.geometry.from_atlas and "network" not in info:
        centres = _describe(info, labels).filter(list("xyz"))
        names = [_place(number, centre) for number, centre in enumerate(centres.to_numpy(), 1)]
    else:
        names = _numbered(
            [
                _name(info.index[labels == label], networks, rows[:, labels == label])
                for label, networks in enumerate(_count_networks(info, labels))
            ]
        )
    return pd.Series(np.array(names, object)[labels], info.index)


def _place(number: int, centre: Floats) -> str:
    """Name a cluster of voxels or vertices, whose own names would say little."""
    if not centre.size or np.isnan(centre).any():
        return f"cluster {number}"
    return f"cluster {number} at ({', '.join(str(round(value)) for value in centre)})"


def _name(members: pd.Index, networks: Counter[str], rows: Floats) -> str:
    """Name a cluster by its main networks, or else by its most typical member."""
    if len(members) == 1:
        return str(members[0])
    if networks:
        main = [n for n, count in networks.most_common(2) if count >= _NAMING_SHARE * len(members)]
        if 2 * sum(networks[name] for name in main) < len(members):
            return f"{networks.most_common(1)[0][0]}+other"
        return "+".join(sorted(main))
    # Rounded, because the two members of a pair are equally typical.
    typical = members[(rows.sum(axis=1) @ rows).round(3).argmax()]
    return f"{'region ' * typical.isdigit()}{typical} and {len(members) - 1} more"


def _count_networks(info: pd.DataFrame, labels: Indices) -> list[Counter[str]]:
    """Return how many of each cluster's members lie in each network."""
    counts: list[Counter[str]] = [Counter() for _ in range(labels.max() + 1)]
    for label, network in zip(labels, info.get("network", ()), strict=False):
        if pd.notna(network):
            counts[label][str(network)] += 1
    return counts


def _numbered(names: list[str]) -> list[str]:
    """Tell equal names apart: Vis (1), Vis (2)."""
    totals = Counter(names)
    return [
        f"{name} ({names[: place + 1].count(name)})" if totals[name] > 1 else name
        for place, name in enumerate(names)
    ]


def _describe(info: pd.DataFrame, labels: Indices) -> pd.DataFrame:
    table = info.filter(list("xyz")).groupby(labels).mean()
    if "network" in info:
        counts = _count_networks(info, labels)
        table.insert(0, "network", [max(own, key=own.__getitem__, default=None) for own in counts])
    return table.assign(size=np.bincount(labels))


def _sums_to_zero(subject: Floats) -> bool:
    # Changes between rows are free of each region's offset.
    step = len(subject) // 50 + 1
    changes = np.nan_to_num(subject[1::step] - subject[:-1:step]).astype(float)
    return bool((changes.sum(axis=1) ** 2).sum() <= VANISHED_SUM * (changes**2).sum())


def cluster_means(
    subject: Floats, run_lengths: tuple[int, ...], membership: sparse.csr_array, keep_scales: bool
) -> Floats:
    """Average the members that a subject has, given a cluster × region matrix of ones."""
    scores = zscores(subject, run_lengths)
    values = scores.values * scores.scales.astype(np.float32) if keep_scales else scores.values
    means = np.ascontiguousarray((membership @ values.T).T)
    for run, present in zip(run_slices(run_lengths), scores.regions, strict=True):
        sizes = membership @ present
        means[run] /= np.where(sizes > 0, sizes, np.nan)
    means[~scores.rows] = np.nan
    return means
