"""The voxels or vertices of each region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from intersubject.arrays import Floats, Indices
from intersubject.geometry.grid import Grid
from intersubject.geometry.surfaces import Surfaces, cifti_image

Space = Grid | Surfaces


@dataclass(frozen=True, eq=False, repr=False)
class Geometry:
    """The points, voxels or vertices, of each region.

    Regions are looked up by name, so a geometry stays valid when some are left out or reordered.

    Attributes:
        space: The input's grid or surfaces.
        names: The regions. One may have no point in this space.
        points: The points of the space that belong to a region.
        owners: The place in `names` of each point's region.
        from_atlas: Whether the regions came from an atlas, and not from single points.
    """

    space: Space
    names: tuple[str, ...]
    points: Indices
    owners: Indices
    from_atlas: bool = False

    @classmethod
    def of_points(cls, space: Space, points: Indices) -> Self:
        """Return the geometry in which each of these points is a region."""
        return cls(space, tuple(space.point_names(points)), points, np.arange(len(points)))

    def __repr__(self) -> str:
        return f"<Geometry: {len(self.names):,} regions of {len(self.points):,} {self.unit}>"

    @property
    def unit(self) -> str:
        """What the points are called."""
        return "voxels" if isinstance(self.space, Grid) else "vertices"

    @property
    def pointwise(self) -> bool:
        """Whether each region is a single voxel or vertex."""
        return not self.from_atlas and len(self.points) == len(self.names)

    def places(self, regions: Sequence[str]) -> Indices:
        """Return the place in `regions` of each point's region, or -1 if it is not among them."""
        return pd.Index(regions).get_indexer(pd.Index(self.names))[self.owners]

    def spread(self, regions: Sequence[str], values: Floats) -> Floats:
        """Turn a value a region, or map × region values, into map × point of the whole space."""
        values, places = np.atleast_2d(values), self.places(regions)
        maps = np.full((len(values), self.space.size), np.nan, np.float32)
        maps[:, self.points[places >= 0]] = values[:, places[places >= 0]]
        return maps

    def numbers(self, regions: Sequence[str]) -> Indices:
        """Return 1 × point of the whole space: the regions counted from 1, and 0 elsewhere."""
        numbers = np.zeros((1, self.space.size), np.int32)
        numbers[0, self.points] = self.places(regions) + 1
        return numbers

    def to_image(self, regions: Sequence[str], values: Floats) -> Any:
        """Return a nibabel image with each region's value at its points, and NaN elsewhere.

        Map × region values give an image of several maps.
        """
        if isinstance(self.space, Surfaces) and self.space.format == "parcels":
            return self._parcel_image(self.space, regions, np.atleast_2d(values))
        return self.space.image(self.spread(regions, values))

    def label_image(self, regions: Sequence[str]) -> Any:
        """Return a nibabel image in which the regions are numbered from 1, in this order."""
        return self.space.image(self.numbers(regions), regions)

    def merged(self, clusters: Mapping[str, str]) -> Self:
        """Return the geometry of clusters, given the name of each region's cluster.

        A region that has no cluster is left out.
        """
        codes, names = pd.factorize(np.array([clusters.get(name) for name in self.names], object))
        kept = codes[self.owners] >= 0
        return replace(
            self, names=tuple(names), points=self.points[kept], owners=codes[self.owners[kept]]
        )

    def renamed(self, new_names: Mapping[str, str]) -> Self:
        """Return the same geometry with some or all of the regions renamed."""
        return self.merged({name: new_names.get(name, name) for name in self.names})

    def touching(self, regions: Sequence[str]) -> sparse.csr_array | None:
        """Return which regions touch, as a symmetric matrix, or None if the mesh is not known."""
        pairs = self.space.neighbours(self.points)
        if pairs is None:
            return None
        first, second = self.places(regions)[np.hstack([pairs, pairs[::-1]])]
        apart = (first != second) & (first >= 0) & (second >= 0)
        entries = np.ones(apart.sum(), bool), (first[apart], second[apart])
        return sparse.csr_array(entries, shape=(len(regions), len(regions)))

    def adjacency(self, regions: Sequence[str]) -> sparse.csr_array | None:
        """Return which regions touch, where clusters of them should be connected; otherwise None.

        An atlas's parcels may be clustered into networks that are spread over the brain.
        """
        return None if self.from_atlas else self.touching(regions)

    def table(self) -> pd.DataFrame:
        """Return each region's centre `x`, `y` and `z`, where known, and each vertex's number."""
        positions = pd.DataFrame(self.space.coordinates(self.points), columns=list("xyz"))
        table = positions.groupby(self.owners).mean().dropna(axis=1, how="all")
        if self.pointwise and isinstance(self.space, Surfaces):
            for structure, inside, indices in self.space.split(self.points):
                table.loc[self.owners[inside], "structure"] = structure.name
                if structure.n_vertices:
                    table.loc[self.owners[inside], "vertex"] = indices
        return table.reindex(range(len(self.names))).set_axis(list(self.names))

    def _parcel_image(self, space: Surfaces, regions: Sequence[str], values: Floats) -> Any:
        """Every parcel of the input is written, in its order, as Workbench expects."""
        from nibabel import cifti2

        axis = space.axis()
        parcels = cifti2.ParcelsAxis.from_brain_models(
            [(name, axis[self.points[self.owners == i]]) for i, name in enumerate(self.names)]
        )
        maps = pd.DataFrame(values, columns=regions).reindex(columns=self.names).to_numpy("f4")
        rows = cifti2.ScalarAxis([f"map {number + 1}" for number in range(len(maps))])
        return cifti_image(maps, rows, parcels, "ConnParcelScalr")
