"""What a user may say about files that do not speak for themselves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from intersubject.io.parcels import Parcellation


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. `read_study` documents each of these."""

    axes: tuple[str, ...] | None = None
    header: bool | None = None
    variable: str | None = None
    id_column: str | None = None
    parcellation: "Parcellation | None" = None
    denoise: str | None = None
    skim: bool = False
