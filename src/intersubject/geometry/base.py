"""What every kind of geometry offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

from scipy import sparse

from intersubject.arrays import Floats


class Geometry(ABC):
    """The voxels or vertices of each region.

    Regions are looked up by name, so a geometry stays valid when some are left out or reordered.
    """

    @abstractmethod
    def to_image(self, regions: Sequence[str], values: Floats) -> Any:
        """Return a nibabel image with each region's value at its voxels or vertices."""

    @abstractmethod
    def merged(self, clusters: Mapping[str, str]) -> Self:
        """Return the geometry of clusters, given the name of each region's cluster."""

    @abstractmethod
    def adjacency(self, regions: Sequence[str]) -> sparse.csr_array | None:
        """Return which regions touch, if each is a single voxel or vertex; otherwise None."""
