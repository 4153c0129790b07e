"""Which voxels of an image make up each region."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import sparse

from intersubject.errors import InputError
from intersubject.io.recording import reading


@dataclass(frozen=True, eq=False)
class Parcels:
    """Regions on one voxel grid.

    Attributes:
        means: Region × voxel weights, with voxels in the order that NIfTI stores them.
        names: An atlas's label numbers, or voxels' positions in mm. A region with no voxel on this
            grid keeps its place, so that no other region takes its name.
        info: Each region's centre, `x`, `y` and `z`.
    """

    means: sparse.csr_array
    names: tuple[str, ...]
    info: pd.DataFrame


class Parcellation:
    """A label atlas, a mask whose voxels are each a region, or an atlas within a mask."""

    def __init__(self, atlas: Path | None, mask: Path | None) -> None:
        self._atlas = None if atlas is None else _load_labels(atlas)
        self._mask = None if mask is None else _load_labels(mask)
        self._name = " within ".join(str(path) for path in (atlas, mask) if path)
        self._last: tuple[bytes, Parcels] | None = None

    def on_grid(self, image: Any, source: str) -> Parcels:
        """The regions on an image's voxels."""
        grid = np.append(image.affine, image.shape[:3]).tobytes()
        if self._last is None or self._last[0] != grid:
            self._last = grid, self._resample(image, source)
        return self._last[1]

    def _resample(self, image: Any, source: str) -> Parcels:
        inside = np.ones(np.prod(image.shape[:3]), bool)
        if self._mask is not None:
            inside &= _resampled(self._mask, image) != 0
        if self._atlas is not None:
            labels = _resampled(self._atlas, image)
            inside &= labels != 0
        voxels = np.flatnonzero(inside)
        if not voxels.size:
            raise InputError(f"{source} does not overlap {self._name}; they must be in one space")
        if self._atlas is None:
            indices = np.column_stack(np.unravel_index(voxels, image.shape[:3], order="F"))
            centres = nib.affines.apply_affine(image.affine, indices)
            names = tuple(f"{x:g}_{y:g}_{z:g}" for x, y, z in (centres.round(2) + 0.0).tolist())
            region = np.arange(len(voxels))
        else:
            numbers, centres = _centres(self._atlas)
            names = tuple(map(str, numbers.tolist()))
            region = np.searchsorted(numbers, labels[voxels])
        weights = 1 / np.bincount(region)[region]
        means = sparse.csr_array((weights, (region, voxels)), shape=(len(names), len(inside)))
        return Parcels(means, names, pd.DataFrame(centres, index=names, columns=list("xyz")))


def _load_labels(path: Path) -> Any:
    with reading(path):
        image = nib.squeeze_image(nib.load(path))
        labels = np.nan_to_num(np.asanyarray(image.dataobj))
    if labels.ndim != 3 or not np.allclose(labels, labels.round(), rtol=0, atol=0.01):
        raise InputError(
            f"{path}: an atlas or mask must be a 3D image of whole numbers, not of probabilities"
        )
    return nib.Nifti1Image(labels.round().astype(np.int32), image.affine)


def _resampled(labels: Any, image: Any) -> np.ndarray:
    if labels.shape != image.shape[:3] or not np.allclose(labels.affine, image.affine):
        from nilearn.image import resample_img
        from nilearn.image.resampling import BoundingBoxError

        try:
            labels = resample_img(
                labels,
                image.affine,
                image.shape[:3],
                interpolation="nearest",
                copy_header=True,
                force_resample=True,
            )
        except BoundingBoxError:
            return np.zeros(np.prod(image.shape[:3]), int)
    return np.asanyarray(labels.dataobj).ravel(order="F")


def _centres(atlas: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = np.asanyarray(atlas.dataobj)
    where = np.nonzero(labels)
    numbers, region, sizes = np.unique(labels[where], return_inverse=True, return_counts=True)
    indices = np.column_stack([np.bincount(region, axis) / sizes for axis in where])
    return numbers, nib.affines.apply_affine(atlas.affine, indices)
