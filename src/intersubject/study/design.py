"""Events and groups in the forms that the analyses take."""

from collections.abc import Sequence
from typing import Any

from intersubject.arrays import Flags
from intersubject.io.dyad_table import dyad_files
from intersubject.io.ledger import InputFile
from intersubject.io.participants import read_participants
from intersubject.io.side_table import label
from intersubject.study.events import event_table, scene_rows
from intersubject.study.participants import _one_spelling, two_levels
from intersubject.study.study import Study

__all__ = ["dyad_files", "label", "scene_moments", "subject_groups", "two_levels"]


def scene_moments(
    study: Study, events: Any, column: str, delay: float
) -> tuple[dict[str, Flags], tuple[InputFile, ...]]:
    """Return the time points of each level of an events column, and the files that were read."""
    timed, table = event_table(study, events, column)
    return scene_rows(timed, table, delay), timed.inputs[len(study.inputs) :]


def subject_groups(
    subjects: Sequence[str], groups: Any, column: str
) -> tuple[list[str], tuple[InputFile, ...]]:
    """Return each subject's group, or "" if it is blank, and the files that were read."""
    table = read_participants(groups, subjects, column, len(subjects))
    return _one_spelling(table.column(column)).tolist(), table.files
