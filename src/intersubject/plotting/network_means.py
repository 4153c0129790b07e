"""The signed mean ISFC between networks."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from intersubject.plotting.style import (
    INK,
    VERBATIM,
    add_colourbar,
    prepare,
    shortened,
    signed_scale,
)


def plot_network_means(networks: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a table of `network_isfc` as a matrix, with a dot where the mean is significant."""
    ax = prepare(ax, frame=True)
    names = pd.Index(pd.unique(networks[["network_a", "network_b"]].to_numpy().ravel()))
    first, second = (names.get_indexer(networks[side]) for side in ("network_a", "network_b"))
    means = np.full((len(names),) * 2, np.nan)
    means[first, second] = means[second, first] = networks["pairwise_isfc"]
    scale, found = signed_scale(means), networks["significant"].to_numpy(bool)
    ax.imshow(means, cmap=scale.cmap, clim=scale.get_clim())
    dots = np.r_[first[found], second[found]], np.r_[second[found], first[found]]
    ax.plot(*dots, "o", ms=3.5, mfc=INK, mec="white", mew=0.6)
    ax.set_xticks(range(len(names)), shortened(names, 14), rotation=90, **VERBATIM)
    ax.set_yticks(range(len(names)), shortened(names, 14), **VERBATIM)
    add_colourbar(ax, scale, "mean pairwise ISFC")
    return ax
