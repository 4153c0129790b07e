"""Read a table with a row for each dyad and a file for each role."""

import re
from collections.abc import Sequence
from pathlib import Path

from intersubject.errors import InputError
from intersubject.io.bids import extension
from intersubject.io.formats import TABLES
from intersubject.io.side_table import SideTable, read_side_table

_DYAD = ("dyad", "dyad_id", "pair", "pair_id", "id", "name")
_FILE_NAME = re.compile(r"\w\.[a-z][a-z\d]+$", re.IGNORECASE)
# A larger table holds recordings, and is too slow to read as text.
_LARGEST = 300_000
_ROWS_TO_CHECK = 5


def lists_files(path: Path) -> bool:
    """Whether this is a table of file names, and not one of time series."""
    if extension(path) not in TABLES or not path.is_file() or path.stat().st_size > _LARGEST:
        return False
    cells = read_side_table(path, "dyads", lambda cells: True).cells
    return any(map(_FILE_NAME.search, cells.tail(_ROWS_TO_CHECK).to_numpy().ravel()))


def dyad_files(path: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """Each dyad's files by its name, and the columns that gave them: one, or one for each role."""

    def located(cell: str) -> Path:
        return path.parent / cell.replace("\\", "/")

    def is_header(cells: Sequence[str]) -> bool:
        return sum(map(bool, cells)) > 1 and not any("." in cell.strip(".") for cell in cells)

    table = read_side_table(path, "dyads", is_header)
    if not table.has_header and any(located(cell).is_file() for cell in table.cells.iloc[0]):
        raise InputError(f"{path}: add a first row that names the roles, such as speaker, listener")
    identifier = table.find(*_DYAD)
    roles = [name for name in table.cells if name != identifier]
    roles = [role for role in roles if any(map(_FILE_NAME.search, table.cells[role]))]
    if len(roles) > 2:
        roles = [
            r for r in roles if any(cell and located(cell).exists() for cell in table.cells[r])
        ]
    if len(roles) not in (1, 2) or not table.has_header:
        raise InputError(
            f"{path}: give two recordings, or a table with a row for each dyad and two columns of "
            "file names, one for each role"
        )
    names = _names(table, identifier, roles)
    files = [list(map(located, row)) for row in table.cells[roles].to_numpy()]
    return dict(zip(names, files, strict=True)), roles


def _names(table: SideTable, identifier: str | None, roles: list[str]) -> list[str]:
    faulty = (table.cells[roles] == "").any(axis=1)
    if identifier:
        faulty |= table.cells[identifier].duplicated()
    if faulty.any():
        raise InputError(
            f"{table.where(faulty.idxmax())}: each dyad needs one row, with a file for both roles"
        )
    if identifier:
        return table.cells[identifier].tolist()
    return [str(number + 1) for number in range(len(table.cells))]
