"""The columns of the participants table that a model uses, as numbers or as categories."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.io.cells import is_number
from intersubject.io.ledger import InputFile
from intersubject.io.names import person
from intersubject.io.participants import read_participants
from intersubject.io.side_table import SideTable, as_numbers, label, read_side_table
from intersubject.study.participants import ascending, with_participants
from intersubject.study.study import Study


@dataclass(frozen=True, eq=False)
class Variables:
    """Columns under the names that a formula gives them, with NaN where a value is missing.

    Attributes:
        values: Numbers, or categories where a column holds text.
        labels: Categories, for the columns that are wanted as such.
    """

    values: pd.DataFrame
    labels: pd.DataFrame


def variables(
    participants: pd.DataFrame, numbers: Collection[str], labels: Collection[str]
) -> Variables:
    """Find columns in any letter case, and give each its type."""
    table = SideTable(participants.map(label), "the participants table")
    values = {name: _typed(table.column(name)) for name in sorted(numbers)}
    categories = {name: _categories(table.column(name)) for name in sorted(labels)}
    return Variables(*(pd.DataFrame(own, participants.index) for own in (values, categories)))


def group_labels(study: Study, groups: Any, column: str) -> tuple[Study, dict[str, str | None]]:
    """Return the study with its participants, and each subject's group by name."""
    study = with_groups(study, groups, column)
    assert study.participants is not None
    labels = SideTable(study.participants.map(label), "the participants table").column(column)
    return study, {subject: name or None for subject, name in labels.items()}


def with_groups(study: Study, groups: Any, column: str) -> Study:
    """Attach the participants, and refuse a column of groups that is really a measurement."""
    study = with_participants(study, groups, column)
    assert study.participants is not None
    cells = SideTable(study.participants.map(label), "the participants table").column(column)
    values = as_numbers(cells)
    if values is not None and (count := cells[cells != ""].nunique()) > 2:
        raise InputError(
            f"{column} has {count} different numbers, not two groups; test it with regress "
            f"(--formula {column}), or with C({column}) there if the numbers are categories"
        )
    return study


def pair_matrix(study: Study, name: str, given: Any) -> tuple[Floats, tuple[InputFile, ...]]:
    """Return a user's subject × subject matrix in the study's order, and the file that held it."""
    n_subjects, files = len(study.subjects), tuple[InputFile, ...]()
    if isinstance(given, pd.DataFrame) and given.index.equals(pd.RangeIndex(given.shape[1])):
        given = given.to_numpy()
    if isinstance(given, pd.DataFrame | str | PathLike):
        matrix, files = _by_name(study, name, given)
    else:
        try:
            matrix = np.array(given, float)
        except (TypeError, ValueError):
            raise InputError(f"the matrix {name} must hold numbers") from None
    if matrix.shape != (n_subjects, n_subjects):
        raise InputError(
            f"the matrix {name} has shape {matrix.shape}; give a row and a column for each of the "
            f"{n_subjects} subjects"
        )
    np.fill_diagonal(matrix, 0)
    if not np.allclose(matrix, matrix.T, equal_nan=True):
        raise InputError(f"the matrix {name} is not symmetric; fill or average its two triangles")
    return matrix, files


def _by_name(study: Study, name: str, given: Any) -> tuple[Floats, tuple[InputFile, ...]]:
    if isinstance(given, pd.DataFrame):
        given = given.rename_axis(given.index.name or "participant_id")
    people = set(map(person, study.subjects))
    table = read_side_table(given, f"matrix {name}", lambda row: people <= set(map(person, row)))
    who, *columns = table.cells.columns
    places = [_places(study, name, names) for names in (table.cells[who].tolist(), columns)]
    values = np.column_stack([table.numbers(column) for column in columns])
    return values[np.ix_(*places)], table.files


def _places(study: Study, name: str, names: Sequence[str]) -> list[int]:
    listed = pd.DataFrame({"participant_id": names, "place": range(len(names))})
    try:
        found = read_participants(listed, study.subjects, "place", len(study.subjects))
    except InputError:
        raise InputError(
            f"the matrix {name} must name each subject once in its first row and once in its "
            f"first column, as in {study.subjects[0]}"
        ) from None
    return list(map(int, found.cells["place"]))


def _typed(cells: pd.Series) -> Any:
    if (values := as_numbers(cells)) is not None:
        return values
    filled = cells[cells != ""]
    numeric = filled.map(is_number).astype(bool)
    if numeric.mean() > 0.5:
        raise InputError(
            f"{cells.name} holds numbers, but {filled[~numeric].iloc[0]!r} for "
            f"{filled[~numeric].index[0]}; correct that, write n/a if it is missing, or use "
            f"C({cells.name}) for categories"
        )
    return _categories(cells)


def _categories(cells: pd.Series) -> pd.Categorical:
    return pd.Categorical(cells.mask(cells == ""), ascending(cells[cells != ""].unique().tolist()))
