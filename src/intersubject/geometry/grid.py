"""The voxels of a NIfTI image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from intersubject.arrays import Floats, Indices

_ALIGNED = 2
"""NIfTI's code for coordinates that are aligned to some other image."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A box of voxels, numbered in the order that NIfTI stores them.

    Attributes:
        shape: Voxels along each axis.
        affine: From a voxel's indices to its position in mm.
        code: NIfTI's code for what the positions refer to.
    """

    shape: tuple[int, ...]
    affine: Floats
    code: int = _ALIGNED

    @classmethod
    def of(cls, image: Any) -> Self:
        """Return the grid of a nibabel image."""
        code = int(image.header["sform_code"] or image.header["qform_code"] or _ALIGNED)
        return cls(tuple(map(int, image.shape[:3])), image.affine, code)

    @property
    def size(self) -> int:
        """The number of voxels."""
        return int(np.prod(self.shape))

    def matches(self, other: object) -> bool:
        """Whether another space has the same voxels in the same order."""
        return (
            isinstance(other, Grid)
            and self.shape == other.shape
            and np.allclose(self.affine, other.affine)
        )

    def indices(self, points: Indices) -> Indices:
        """Return each voxel's three indices."""
        return np.column_stack(np.unravel_index(points, self.shape, order="F"))

    def coordinates(self, points: Indices) -> Floats:
        """Return each voxel's position in mm."""
        return self.indices(points) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def point_names(self, points: Indices) -> list[str]:
        """Name voxels by their positions."""
        positions = self.coordinates(points).round(2) + 0.0  # Adding zero turns -0 into 0.
        return [f"{x:g}_{y:g}_{z:g}" for x, y, z in positions.tolist()]

    def resampled(self, values: np.ndarray, wanted: "Grid") -> np.ndarray:
        """Give each voxel of another grid the value of the voxel that holds its centre, or zero."""
        if self.matches(wanted):
            return values
        from scipy import ndimage

        # nilearn's resampling loses the outermost voxels of an oblique grid to rounding.
        mapping = np.linalg.solve(self.affine, wanted.affine)
        volume = values.reshape(self.shape, order="F")
        return ndimage.affine_transform(
            volume, mapping, output_shape=wanted.shape, order=0, mode="grid-constant"
        ).ravel(order="F")

    def neighbours(self, points: Indices) -> Indices:
        """Return 2 × pair: the places in `points` of the voxels that share a face."""
        place = np.full(self.size, -1)
        place[points] = np.arange(len(points))
        volume = place.reshape(self.shape, order="F")
        along = (np.moveaxis(volume, axis, 0) for axis in range(3))
        pairs = np.hstack([[rows[:-1].ravel(), rows[1:].ravel()] for rows in along])
        return pairs[:, (pairs >= 0).all(axis=0)]

    def image(self, maps: np.ndarray, labels: Sequence[str] | None = None) -> Any:
        """Return a NIfTI image of map × voxel values, which are region numbers given `labels`."""
        import nibabel as nib

        shape = self.shape if len(maps) == 1 else (*self.shape, len(maps))
        image = nib.Nifti1Image(maps.T.reshape(shape, order="F"), self.affine)
        image.set_sform(self.affine, self.code)
        image.header.set_xyzt_units("mm")
        if labels is not None:
            image.header.set_intent("label")
        return image
