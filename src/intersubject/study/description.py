"""What is known of recordings that are not held as one study, such as dyads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import pandas as pd

from intersubject.geometry import Geometry
from intersubject.study.study import Dropped, InputFile, Study


@dataclass(frozen=True, eq=False, kw_only=True)
class Description:
    """The fields of a `Study` that results report, without its data."""

    subjects: tuple[str, ...]
    regions: tuple[tuple[str, ...], ...]
    run_lengths: tuple[int, ...]
    run_names: tuple[str, ...]
    tr: float | None = None
    run_starts: tuple[int, ...] = ()
    region_info: pd.DataFrame | None = None
    dropped: tuple[Dropped, ...] = ()
    inputs: tuple[InputFile, ...] = ()
    geometry: Geometry | None = None
    steps: tuple[str, ...] = ()
    entities: Mapping[str, str] = field(default_factory=dict)


Recordings: TypeAlias = Study | Description
