"""One run of one subject, as a reader hands it on."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.geometry import Geometry
from intersubject.wording import first_few, one_line


@dataclass(frozen=True, eq=False)
class Recording:
    """A time × region table of numbers, and what its source says about it.

    Attributes:
        values: May hold NaN, and may be the caller's own array.
        source: The file or subject, for messages.
        regions: The columns' names, or None where the source gives only positions.
        subject: The subject's name, in a source that holds several.
        run: The run's name, in a source that holds several.
        tr: Seconds between rows.
        start: When an epoch's first row was recorded, in seconds.
        ids: What identifies each row, where rows are samples.
        clock: Each row's time or number, from a time or index column.
        blank_rows: Rows of a text file that hold only separators: censored, or mere spacing.
        confounds: Time × confound, to be regressed out.
        ignored: Columns that are not regions, each with the reason.
        region_info: Indexed by region name.
        geometry: Where the regions lie, if the source is an image.
    """

    values: Floats
    source: str
    regions: tuple[str, ...] | None = None
    subject: str | None = None
    run: str | None = None
    tr: float | None = None
    start: float | None = None
    ids: tuple[str, ...] | None = None
    clock: Floats | None = None
    blank_rows: tuple[int, ...] = ()
    confounds: Floats | None = None
    ignored: tuple[tuple[str, str], ...] = ()
    region_info: pd.DataFrame | None = None
    geometry: Geometry | None = None

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or not self.values.size:
            raise InputError(
                f"{self.source}: expected a time × region table, but the shape is "
                f"{self.values.shape}"
            )
        if self.regions is not None and len(set(self.regions)) < len(self.regions):
            repeated = [name for name, count in Counter(self.regions).items() if count > 1]
            raise InputError(
                f"{self.source}: more than one region is named {first_few(map(repr, repeated))}; "
                "give each its own name"
            )


def as_floats(values: Any, source: str) -> Floats:
    """Return float32 and float64 arrays as they are, and convert other numbers."""
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, as_floats(values.data, source))
    try:
        array = np.asarray(values)
        if array.dtype in (np.float32, np.float64):
            return array
        if array.dtype.kind not in "biufOU":
            raise TypeError(f"found {array.dtype}")
        return array.astype(np.float32 if array.dtype.itemsize <= 2 else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{source}: expected a table of real numbers ({one_line(error)})"
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises for a bad file into one line that names the file."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read the file") from None
    except PermissionError:
        raise InputError(f"{path}: you do not have permission to read the file") from None
    except Exception as error:
        raise InputError(
            f"{path}: the file is truncated, damaged or not what its name says ({one_line(error)})"
        ) from error
