"""The vertices of a GIFTI file, or the vertices and subcortical voxels of a CIFTI file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Literal, Self

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.geometry.grid import Grid
from intersubject.geometry.meshes import HEMISPHERES, Mesh, standard_mesh

UNNAMED = "Other"


@dataclass(frozen=True, eq=False)
class Structure:
    """One hemisphere's cortex, or one subcortical structure.

    Attributes:
        name: As in GIFTI, such as "CortexLeft".
        indices: The vertices that have data, or the voxels in the file's volume.
        n_vertices: The vertices of the whole mesh, or 0 for voxels.
    """

    name: str
    indices: Indices
    n_vertices: int = 0

    def mesh(self, inflated: bool = False) -> Mesh | None:
        """Return the standard mesh that these vertices lie on, if there is one."""
        return standard_mesh(self.name, self.n_vertices, inflated)


@dataclass(frozen=True, eq=False)
class Surfaces:
    """Points numbered through one structure after another.

    Attributes:
        structures: In the file's order.
        volume: The grid of those structures that are voxels.
        format: What the input was, and so what is written. "parcels" is parcellated CIFTI.
    """

    structures: tuple[Structure, ...]
    volume: Grid | None
    format: Literal["gifti", "cifti", "parcels"]

    @classmethod
    def of(cls, axis: Any) -> Self:
        """Return the space of a CIFTI file's brain model axis."""
        volume = None if axis.affine is None else Grid(tuple(axis.volume_shape), axis.affine)
        structures = []
        for name, _, model in axis.iter_structures():
            indices = model.vertex
            if volume is not None and name not in axis.nvertices:
                indices = np.ravel_multi_index(model.voxel.T, volume.shape, order="F")
            n_vertices = int(axis.nvertices.get(name, 0))
            structures.append(Structure(structure_name(name), indices, n_vertices))
        return cls(tuple(structures), volume, "cifti")

    @property
    def size(self) -> int:
        """The number of vertices and voxels."""
        return sum(len(structure.indices) for structure in self.structures)

    def matches(self, other: object) -> bool:
        """Whether another space has the same points in the same order."""
        return (
            isinstance(other, Surfaces)
            and len(self.structures) == len(other.structures)
            and (other.volume is None if self.volume is None else self.volume.matches(other.volume))
            and all(
                (a.name, a.n_vertices) == (b.name, b.n_vertices)
                and np.array_equal(a.indices, b.indices)
                for a, b in zip(self.structures, other.structures, strict=True)
            )
        )

    def split(self, points: Indices) -> Iterator[tuple[Structure, Flags, Indices]]:
        """Yield each structure, which of the points lie in it, and their vertices or voxels."""
        start = 0
        for structure in self.structures:
            inside = (points >= start) & (points < start + len(structure.indices))
            yield structure, inside, structure.indices[points[inside] - start]
            start += len(structure.indices)

    def coordinates(self, points: Indices) -> Floats:
        """Return each point's position in mm, which is NaN on a mesh that is not known."""
        positions = np.full((len(points), 3), np.nan)
        for structure, inside, indices in self.split(points):
            if mesh := structure.mesh():
                positions[inside] = mesh.coordinates[indices]
            elif self.volume and not structure.n_vertices:
                positions[inside] = self.volume.coordinates(indices)
        return positions

    def point_names(self, points: Indices) -> list[str]:
        """Name vertices by hemisphere and number, and voxels by position."""
        names = np.empty(len(points), object)
        for structure, inside, indices in self.split(points):
            if self.volume and not structure.n_vertices:
                names[inside] = self.volume.point_names(indices)
                continue
            prefix = HEMISPHERES.get(structure.name, structure.name) + "_"
            prefix = "" if structure.name == UNNAMED else prefix
            names[inside] = [f"{prefix}{vertex}" for vertex in indices.tolist()]
        return names.tolist()

    def neighbours(self, points: Indices) -> Indices | None:
        """Return 2 × pair: the places in `points` of those that touch, if the meshes are known."""
        pairs, voxels = [], np.full(len(points), -1)
        for structure, inside, indices in self.split(points):
            if not structure.n_vertices:
                voxels[inside] = indices
                continue
            if (mesh := structure.mesh()) is None:
                return None
            place = np.full(structure.n_vertices, -1)
            place[indices] = np.flatnonzero(inside)
            corners = place[mesh.triangles]
            sides = np.array([corners.ravel(), np.roll(corners, 1, axis=1).ravel()])
            pairs.append(sides[:, (sides >= 0).all(axis=0)])
        if self.volume:
            places = np.flatnonzero(voxels >= 0)
            pairs.append(places[self.volume.neighbours(voxels[places])])
        return np.hstack(pairs)

    def image(self, maps: np.ndarray, labels: Sequence[str] | None = None) -> Any:
        """Return an image of map × point values, which are region numbers given `labels`.

        A GIFTI image holds one hemisphere, so two make a CIFTI image.
        """
        if self.format == "gifti" and len(self.structures) == 1:
            return self.hemispheres(maps, labels)[self.structures[0].name]
        from nibabel import cifti2

        names = [f"map {number + 1}" for number in range(len(maps))]
        if labels is None:
            return cifti_image(maps, cifti2.ScalarAxis(names), self.axis(), "ConnDenseScalar")
        rows = cifti2.LabelAxis(names, _label_table(labels))
        return cifti_image(maps, rows, self.axis(), "ConnDenseLabel")

    def hemispheres(self, maps: np.ndarray, labels: Sequence[str] | None) -> dict[str, Any]:
        """Return a GIFTI image for each structure."""
        from nibabel import gifti

        table, images = gifti.GiftiLabelTable(), {}
        for key, (name, colour) in ({} if labels is None else _label_table(labels)).items():
            table.labels.append(gifti.GiftiLabel(key, *colour))
            table.labels[-1].label = name
        intent = "none" if labels is None else "label"
        for structure, inside, _ in self.split(np.arange(self.size)):
            images[structure.name] = gifti.GiftiImage(
                meta=gifti.GiftiMetaData(AnatomicalStructurePrimary=structure.name),
                labeltable=table,
                darrays=[gifti.GiftiDataArray(values[inside], intent) for values in maps],
            )
        return images

    def axis(self) -> Any:
        """Return the points as a CIFTI brain model axis."""
        from nibabel.cifti2 import BrainModelAxis

        models = []
        for part in self.structures:
            if self.volume and not part.n_vertices:
                voxels, grid = self.volume.indices(part.indices), self.volume
                models.append(BrainModelAxis(part.name, voxels, None, grid.affine, grid.shape))
            else:
                models.append(BrainModelAxis.from_surface(part.indices, part.n_vertices, part.name))
        return reduce(add, models)


def structure_name(cifti_name: str) -> str:
    """Turn CIFTI_STRUCTURE_CORTEX_LEFT into CortexLeft."""
    return cifti_name.removeprefix("CIFTI_STRUCTURE_").title().replace("_", "")


def cifti_image(maps: np.ndarray, rows: Any, columns: Any, intent: str) -> Any:
    """Return a CIFTI image with the intent by which viewers know its kind."""
    from nibabel import cifti2

    image = cifti2.Cifti2Image(maps, (rows, columns))
    image.nifti_header.set_intent(intent, name=intent)
    return image


def _label_table(labels: Sequence[str]) -> dict[int, tuple[str, tuple[float, ...]]]:
    colours = np.random.default_rng(0).uniform(0.2, 1, (len(labels), 3)).round(3).tolist()
    table = {key: (name, (*colours[key - 1], 1.0)) for key, name in enumerate(labels, 1)}
    return {0: ("???", (0.0, 0.0, 0.0, 0.0)), **table}
