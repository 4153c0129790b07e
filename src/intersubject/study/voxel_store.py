"""Keep on disk what arrives a subject at a time, and is used a block of voxels at a time."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.memory import format_bytes


class VoxelStore:
    """A private temporary file, which the system removes even if the program is killed.

    It is read and not mapped, because mapped pages would count as the program's memory.
    """

    def __init__(self, blocks: Sequence[slice], expected_bytes: int) -> None:
        folder = tempfile.gettempdir()
        if expected_bytes > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"Reading every voxel needs {format_bytes(expected_bytes)} in the temporary folder "
                f"{folder}, which has {format_bytes(free)} free; set TMPDIR to a larger one"
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._blocks = blocks
        self._places: list[list[tuple[int, tuple[int, ...]]]] = []

    def append(self, series: Floats) -> None:
        """Add a subject's time × voxel recording."""
        places = []
        for columns in self._blocks:
            block = np.ascontiguousarray(series[:, columns], np.float32)
            places.append((self._file.tell(), block.shape))
            try:
                self._file.write(block.data)
            except OSError as error:
                raise InputError(
                    f"Could not write in the temporary folder {tempfile.gettempdir()} "
                    f"({error.strerror}); set TMPDIR to another"
                ) from error
        self._places.append(places)

    def block(self, number: int) -> list[Floats]:
        """Return each subject's time × voxel values in one of the blocks."""
        subjects = []
        for start, shape in (places[number] for places in self._places):
            subjects.append(np.empty(shape, np.float32))
            self._file.seek(start)
            self._file.readinto(subjects[-1].data)
        return subjects
