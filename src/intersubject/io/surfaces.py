"""The parts of GIFTI and CIFTI files that say where their columns lie."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.geometry import Geometry, Grid, Surfaces
from intersubject.geometry.meshes import HEMISPHERES
from intersubject.geometry.surfaces import UNNAMED, Structure, structure_name
from intersubject.io.recording import Recording


def parcel_geometry(axis: Any) -> Geometry | None:
    """Return the geometry in the parcel axis of a `.ptseries.nii` file, if it lists any points."""
    volume = None if axis.affine is None else Grid(tuple(axis.volume_shape), axis.affine)
    members = {
        (structure_name(name), int(size)): [parcel.get(name, []) for parcel in axis.vertices]
        for name, size in axis.nvertices.items()
    }
    if volume is not None:
        members[UNNAMED, 0] = [
            np.ravel_multi_index(np.reshape(voxels, (-1, 3)).astype(int).T, volume.shape, order="F")
            for voxels in axis.voxels
        ]
    structures, owners = [], []
    for (name, n_vertices), parcels in members.items():
        indices = np.concatenate(parcels).astype(int)
        if indices.size:
            order = np.argsort(indices)
            structures.append(Structure(name, indices[order], n_vertices))
            owners.append(np.repeat(np.arange(len(parcels)), list(map(len, parcels)))[order])
    if not structures:
        return None
    space, names = Surfaces(tuple(structures), volume, "parcels"), tuple(map(str, axis.name))
    return Geometry(space, names, np.arange(space.size), np.concatenate(owners), from_atlas=True)


def join_hemispheres(first: Recording, second: Recording) -> Recording:
    """Make one recording of the left and right GIFTI files of a run, given in either order."""
    sides = {_hemisphere(run): run for run in (first, second)}
    if sides.keys() != HEMISPHERES.keys():
        raise InputError(
            f"{first.source} and {second.source} are not a left and a right hemisphere; give one "
            "of them, or name them hemi-L and hemi-R"
        )
    left, right = (sides[name] for name in HEMISPHERES)
    if len(left.values) != len(right.values):
        raise InputError(
            f"{left.source} has {len(left.values)} time points but {right.source} has "
            f"{len(right.values)}; give the two hemispheres of one run"
        )
    a: Any = left.geometry
    b: Any = right.geometry
    names = a.names + b.names
    if len(set(names)) < len(names):
        names = (*(f"L_{name}" for name in a.names), *(f"R_{name}" for name in b.names))
    geometry = Geometry(
        Surfaces(a.space.structures + b.space.structures, None, "gifti"),
        names,
        np.concatenate([a.points, b.points + a.space.size]),
        np.concatenate([a.owners, b.owners + len(a.names)]),
        a.from_atlas,
    )
    tables = [run.region_info for run in (left, right) if run.region_info is not None]
    return replace(
        left,
        values=np.hstack([left.values, right.values]),
        regions=names,
        region_info=pd.concat(tables).set_axis(list(names)) if len(tables) == 2 else None,
        geometry=geometry,
    )


def _hemisphere(run: Recording) -> str | None:
    space = run.geometry and run.geometry.space
    single = isinstance(space, Surfaces) and len(space.structures) == 1
    return space.structures[0].name if isinstance(space, Surfaces) and single else None
