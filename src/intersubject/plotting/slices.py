"""Axial slices through a volume, whatever the order or angle of its axes."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from intersubject.arrays import Floats, Indices
from intersubject.geometry import Grid
from intersubject.plotting.style import MUTED, SMALL

_ROWS, _COLUMNS = 2, 4
_PIXELS = 160
"""Along the longer side of a slice."""
_MASK_GREY = 0.86
_TEMPLATE = "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"
_MNI_CODE = 4
# The fields of view of the usual MNI grids all end within this many mm of these corners.
_MNI_CORNERS, _MNI_MARGIN = np.array([[-88, -123, -72], [88, 87, 99]]), 16
_MNI_BRAIN = np.array([[-76, -110, -70], [76, 78, 84]])


def draw_slices(ax: Axes, grid: Grid, values: Floats, used: Indices, scale: ScalarMappable) -> None:
    """Colour a value a voxel, over a template if the grid is MNI's and else over the `used` voxels.

    The slices span the voxels that have a value. The left of the brain is on the left.
    """
    shown = np.flatnonzero(np.isfinite(values))
    heights = grid.coordinates(shown if shown.size else used)[:, 2]
    heights = np.unique(heights.round(1))
    count = min(len(heights), _COLUMNS * np.clip(len(heights) // _COLUMNS, 1, _ROWS))
    levels = heights[((np.arange(count) + 0.5) * len(heights) / count).astype(int)]
    if _in_mni_space(grid):
        (background_grid, greys), (low, high) = _template(), _MNI_BRAIN
    else:
        background_grid, greys = grid, np.zeros(grid.size, np.float32)
        greys[used] = _MASK_GREY
        positions, margin = grid.coordinates(used), np.abs(grid.affine[:3, :3]).sum(axis=1)
        low, high = positions.min(axis=0) - margin, positions.max(axis=0) + margin
    step = (high - low)[:2].max() / _PIXELS
    width, height = np.ceil((high - low)[:2] / step).astype(int)
    numbers = np.arange(1, grid.size + 1)
    gap = height // 8
    for place, level in enumerate(levels):
        affine = np.diag([step, step, 1, 1])
        affine[:3, 3] = low[0], low[1], level
        plane = Grid((width, height, 1), affine)
        grey, voxels = background_grid.resampled(greys, plane), grid.resampled(numbers, plane) - 1
        pixels = np.repeat(np.where(grey > 0, grey, 1)[:, np.newaxis], 3, axis=1)
        coloured = (voxels >= 0) & np.isfinite(values[voxels])
        pixels[coloured] = scale.to_rgba(values[voxels[coloured]])[:, :3]
        left, bottom = place % _COLUMNS * width, -(place // _COLUMNS) * (height + gap)
        extent = left, left + width, bottom, bottom + height
        ax.imshow(
            pixels.reshape(height, width, 3), origin="lower", extent=extent, interpolation="none"
        )
        text = f"z = {level:.0f}".replace("-", "−")
        ax.text(left + width / 2, bottom, text, ha="center", va="top", fontsize=SMALL, color=MUTED)
    for side, x, align in ("L", 0, "left"), ("R", width, "right"):
        ax.text(x, height, side, ha=align, va="top", fontsize=SMALL, color=MUTED)
    ax.set(xlim=(0, min(len(levels), _COLUMNS) * width), ylim=(bottom - gap, height))


def _in_mni_space(grid: Grid) -> bool:
    corners = np.sort(grid.coordinates(np.array([0, grid.size - 1])), axis=0)
    return grid.code == _MNI_CODE or bool((np.abs(corners - _MNI_CORNERS) <= _MNI_MARGIN).all())


@cache
def _template() -> tuple[Grid, Floats]:
    """Return the MNI ICBM152 template that nilearn ships, as light greys."""
    import nibabel as nib

    spec = find_spec("nilearn")
    assert spec is not None and spec.origin is not None
    image = nib.Nifti1Image.from_filename(Path(spec.origin).parent / _TEMPLATE)
    values = image.get_fdata(dtype=np.float32).ravel(order="F")
    return Grid.of(image), np.where(values > 0, 0.45 + 0.5 * values / values.max(), 0)
