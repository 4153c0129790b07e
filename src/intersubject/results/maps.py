"""Write regions' statistics as images in the input's format."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.geometry import Geometry, Grid
from intersubject.geometry.meshes import HEMISPHERES
from intersubject.wording import first_few

LABELS = "labels"
MAP_FILE = r"maps/[\w-]+\.(nii\.gz|(dscalar|pscalar|dlabel)\.nii|(func|label)\.gii)"
"""Matches the path of every file that `write_maps` may write in a folder named maps."""

_PLACES = ["x", "y", "z", "vertex"]


def mappable(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns of a table of regions that are statistics, and not places or text."""
    numbers = table.select_dtypes(["number", "bool"]).drop(columns=_PLACES, errors="ignore")
    return numbers.astype(float).dropna(axis=1, how="all")


def map_image(geometry: Geometry | None, maps: pd.DataFrame, name: str) -> Any:
    """Return one column of a region × map table, or the regions' "labels", as a nibabel image."""
    if geometry is None:
        raise InputError("these results have no geometry; maps need input that is read from images")
    if name == LABELS:
        return geometry.label_image(list(maps.index))
    if name not in maps:
        raise InputError(f"there is no map {name!r}; there are {first_few([*maps, LABELS], 30)}")
    return geometry.to_image(list(maps.index), maps[name].to_numpy(float))


def write_maps(geometry: Geometry, maps: Mapping[str, pd.Series], folder: Path) -> list[Path]:
    """Write each map in a folder, and return the files.

    Args:
        geometry: Where the regions lie.
        maps: A value for each region, by the file's stem. The map "labels" is written as a label
            image whose regions are numbered from 1, in the order of its index.
        folder: Created if needed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for stem, values in maps.items():
        numbers = None if stem == LABELS else values.to_numpy(float)
        for ending, image in _files(geometry, list(values.index), numbers).items():
            written.append(folder / f"{stem}{ending}")
            image.to_filename(written[-1])
    return written


def _files(geometry: Geometry, regions: Sequence[str], values: np.ndarray | None) -> dict[str, Any]:
    """Return the images of one map, or of the labels, by the endings of their files' names."""
    space = geometry.space
    if not isinstance(space, Grid) and space.format == "gifti":
        if values is None:
            images, kind = space.hemispheres(geometry.numbers(regions), regions), "label"
        else:
            images, kind = space.hemispheres(geometry.spread(regions, values), None), "func"
        sides = {name: f"_hemi-{letter}" for name, letter in HEMISPHERES.items()}
        return {f"{sides.get(name, '')}.{kind}.gii": image for name, image in images.items()}
    image = geometry.label_image(regions) if values is None else geometry.to_image(regions, values)
    if isinstance(space, Grid):
        return {".nii.gz": image}
    kind = "dlabel" if values is None else "pscalar" if space.format == "parcels" else "dscalar"
    return {f".{kind}.nii": image}
