"""Which voxels or vertices of an image make up each region."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.geometry import Geometry
from intersubject.geometry.base import Space
from intersubject.io import atlases
from intersubject.io.labels import Labels, load_labels

_SPACES_REMEMBERED = 2
"""One for each hemisphere."""


@dataclass(frozen=True, eq=False)
class Parcels:
    """Regions in one image's space.

    Attributes:
        geometry: A region with no point in this space keeps its place, so that no other region
            takes its name.
        info: Each region's centre, if that is the same for everyone.
    """

    geometry: Geometry
    info: pd.DataFrame | None

    def means(self, block: np.ndarray) -> Floats:
        """Turn time × point values, of the whole space, into time × region."""
        values = block.take(self.geometry.points, axis=1)
        if self.geometry.pointwise:
            return values
        # Some pipelines write NaN outside the brain: average the rest of such a region.
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            if known.all():
                return (self._members @ values.T).T / self._members.sum(axis=1)
            return (self._members @ np.where(known, values, 0).T / (self._members @ known.T)).T

    @cached_property
    def _members(self) -> sparse.csr_array:
        owners, n_regions = self.geometry.owners, len(self.geometry.names)
        entries = np.ones(len(owners)), (owners, np.arange(len(owners)))
        return sparse.csr_array(entries, shape=(n_regions, len(owners)))


class Parcellation:
    """A label atlas, a mask whose points are each a region, or an atlas within a mask.

    Either may be several files, one for each subject or hemisphere. With neither, each vertex of
    a surface is a region.

    Args:
        atlas: The label images.
        mask: The masks. Without an atlas, only the points that lie in all of them are used.
        images: The time series in the order given, for label images that name no subject.
    """

    def __init__(
        self,
        atlas: Path | Sequence[Path] | None,
        mask: Path | Sequence[Path] | None,
        *,
        images: Sequence[Path] = (),
    ) -> None:
        self._atlases, self._masks = _load(atlas), _load(mask)
        self._images = tuple(images)
        self._recent: list[tuple[list[Path], Parcels]] = []

    @property
    def has_atlas(self) -> bool:
        """Whether points are averaged within regions."""
        return bool(self._atlases)

    def for_image(self, path: Path, space: Space, fmriprep: bool = False) -> Parcels:
        """Return the regions in an image's space. `fmriprep` says whether that made the image."""
        candidates = atlases.on_same_hemisphere(self._atlases, space)
        masks = atlases.on_same_hemisphere(self._masks, space)
        atlas = next(iter(candidates), None)
        if len(candidates) > 1:
            atlases.require_one_atlas(candidates)
            atlas = atlases.own_labels(candidates, path, self._images)
            atlases.require_same_space(path, space, atlas)
        else:
            atlases.require_standard_space(path, space, atlas or next(iter(masks), None), fmriprep)
        if atlas and len(masks) > 1:
            masks = [atlases.own_labels(masks, path, self._images)]

        files = [labels.path for labels in (atlas, *masks) if labels]
        for used, parcels in self._recent:
            if used == files and parcels.geometry.space.matches(space):
                return parcels
        geometry = _geometry(atlas, masks, space, str(path))
        parcels = Parcels(geometry, None if len(candidates) > 1 else _centres(atlas, geometry))
        self._recent = [(files, parcels), *self._recent][:_SPACES_REMEMBERED]
        return parcels


def _load(paths: Path | Sequence[Path] | None) -> list[Labels]:
    return [load_labels(path) for path in ([paths] if isinstance(paths, Path) else paths or ())]


def _geometry(atlas: Labels | None, masks: list[Labels], space: Space, source: str) -> Geometry:
    inside = np.ones(space.size, bool)
    for mask in masks:
        inside &= mask.on(space, source) != 0
    numbers = inside if atlas is None else inside * atlas.on(space, source)
    points = np.flatnonzero(numbers)
    if not points.size:
        files = " within ".join(str(labels.path) for labels in (atlas, *masks) if labels)
        raise InputError(f"{source} does not overlap {files}; they must be in one space")
    if atlas is None:
        return Geometry.of_points(space, points)
    return _of_atlas(atlas, space, numbers)


def _of_atlas(atlas: Labels, space: Space, numbers: np.ndarray) -> Geometry:
    points = np.flatnonzero(numbers)
    owners = np.searchsorted(list(atlas.names), numbers[points])
    return Geometry(space, tuple(atlas.names.values()), points, owners, from_atlas=True)


def _centres(atlas: Labels | None, geometry: Geometry) -> pd.DataFrame | None:
    """An atlas's centres are taken on its own grid, so that they are the same for all images."""
    table = (geometry if atlas is None else _of_atlas(atlas, atlas.space, atlas.values)).table()
    return table if table.shape[1] else None
