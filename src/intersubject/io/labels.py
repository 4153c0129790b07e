"""Read an atlas or mask, and lay it on the voxels or vertices of an image."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from intersubject.arrays import Indices
from intersubject.errors import InputError
from intersubject.geometry import Grid, Surfaces
from intersubject.geometry.base import Space
from intersubject.geometry.meshes import HEMISPHERES
from intersubject.geometry.surfaces import UNNAMED, Structure
from intersubject.io.recording import reading

_HEMISPHERE = re.compile(r"(?:^|[._])(?:hemi-([LR])|([lr])h|([LR]))(?=[._])")


@dataclass(frozen=True, eq=False)
class Labels:
    """A whole number at each point of a space, which is 0 outside every region.

    Attributes:
        names: The name of each number that occurs, in rising order of the numbers.
    """

    path: Path
    space: Space
    values: Indices
    names: dict[int, str]

    def on(self, space: Space, source: str) -> Indices:
        """Return the numbers at the points of an image's space."""
        if isinstance(self.space, Grid) and isinstance(space, Grid):
            return self.space.resampled(self.values, space)
        if isinstance(self.space, Surfaces) and isinstance(space, Surfaces):
            parts = [self._on_structure(self.space, space, s, source) for s in space.structures]
            return np.concatenate(parts)
        raise InputError(
            f"{self.path} cannot be laid on {source}: NIfTI images need a NIfTI atlas or mask, "
            "and surface data a CIFTI or GIFTI one"
        )

    def _on_structure(
        self, own: Surfaces, space: Surfaces, structure: Structure, source: str
    ) -> Indices:
        parts = list(own.split(np.arange(own.size)))
        if structure.n_vertices:
            values = np.zeros(structure.n_vertices, np.int32)
            for part, inside, vertices in parts:
                if part.n_vertices and may_be_same(part.name, structure.name):
                    if part.n_vertices != structure.n_vertices:
                        raise InputError(
                            f"{self.path} is on a mesh of {part.n_vertices:,} vertices but "
                            f"{source} on one of {structure.n_vertices:,}; use one mesh"
                        )
                    values[vertices] = self.values[inside]
            return values[structure.indices]
        if own.volume is None or space.volume is None:
            return np.zeros(len(structure.indices), np.int32)
        values = np.zeros(own.volume.size, np.int32)
        for part, inside, voxels in parts:
            if not part.n_vertices:
                values[voxels] = self.values[inside]
        return own.volume.resampled(values, space.volume)[structure.indices]


def load_labels(path: Path) -> Labels:
    """Read a NIfTI, CIFTI or GIFTI image of whole numbers, or a FreeSurfer annotation."""
    with reading(path):
        space, values, table = _contents(path)
    values = np.nan_to_num(values).ravel(order="F")
    if len(values) != space.size or not np.allclose(values, values.round(), rtol=0, atol=0.01):
        raise InputError(
            f"{path}: an atlas or mask must be one image of whole numbers, not of probabilities"
        )
    values = values.round().astype(np.int32)
    names = {key: str(table.get(key) or key) for key in np.unique(values[values != 0]).tolist()}
    uses = Counter(names.values())
    names = {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in names.items()}
    return Labels(path, space, values, names)


def hemisphere_space(path: Path, n_vertices: int, image: Any = None) -> Surfaces:
    """Return one hemisphere's vertices. A GIFTI image's header says which, or else its name."""
    headers = [image.meta, image.darrays[0].meta] if image is not None else []
    stated = (header.get("AnatomicalStructurePrimary") for header in headers)
    name = next((name for name in stated if name in HEMISPHERES), UNNAMED)
    if name == UNNAMED and (found := _HEMISPHERE.search(path.name)):
        name = "CortexLeft" if found[found.lastindex or 0] in "Ll" else "CortexRight"
    return Surfaces((Structure(name, np.arange(n_vertices), n_vertices),), None, "gifti")


def may_be_same(first: str, second: str) -> bool:
    """Whether two structures' names are equal, or one is not known."""
    return first == second or UNNAMED in (first, second)


def _contents(path: Path) -> tuple[Space, np.ndarray, dict[int, str]]:
    if path.suffix.lower() == ".annot":
        values, _, names = nib.freesurfer.read_annot(path)
        table = {key: name.decode() for key, name in enumerate(names)}
        return hemisphere_space(path, len(values)), np.maximum(values, 0), table
    image: Any = nib.load(path)
    if isinstance(image, nib.GiftiImage):
        values = np.column_stack([array.data for array in image.darrays])
        table = image.labeltable.get_labels_as_dict()
        return hemisphere_space(path, len(values), image), values, table
    values = np.asanyarray(image.dataobj)
    if not isinstance(image, nib.Cifti2Image):
        return Grid.of(image), values, {}
    maps = image.header.get_axis(0)
    entries = maps.label[0] if isinstance(maps, nib.cifti2.LabelAxis) else {}
    table = {key: name for key, (name, _) in entries.items()}
    return Surfaces.of(image.header.get_axis(1)), values, table
