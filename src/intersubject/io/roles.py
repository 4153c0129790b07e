"""Tell a table's regions from its index, time, trigger, ID and label columns."""

import re

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.errors import InputError
from intersubject.io.clocks import CLOCK, is_evenly_spaced, ticks
from intersubject.thresholds import reading as limits
from intersubject.wording import first_few

TIME = "time or index"
IDENTIFIER = re.compile(r"(.*[ _.-])?id|(sample|subject|participant|animal|mouse)(id)?", re.I)
REGION = re.compile(r"(region|roi|parcel|node|channel|voxel)s?([ _.]?(name|label|id))?", re.I)
_ROW_NAMES = re.compile(r"x|index|(unnamed: \d+)?", re.IGNORECASE)
_GROUPS = {
    "subject": re.compile(r"(sub|subj|subject|participant)([ _.]?id)?", re.IGNORECASE),
    "run": re.compile(r"run|session|epoch|trial", re.IGNORECASE),
}
_TRIGGER = re.compile(
    r"(mark(er)?|trig(ger)?|event|stim(ulus)?|sti|ttl|status|sync|condition|block|run|session)s?"
    r"[ _.-]?(\d+|code|id|channel|value)?",
    re.IGNORECASE,
)
_ANY_ROLE = re.compile(
    "|".join(f"(?:{one.pattern})" for one in (CLOCK, _TRIGGER, *_GROUPS.values())), re.IGNORECASE
)
_SCREEN_ROWS = 8

Words = dict[int, np.ndarray]


def column_roles(
    values: Floats, words: Words, names: list[str], rows: Flags, id_column: str | None, source: str
) -> dict[int, str]:
    """What each column that is not a region is.

    Args:
        values: The table as numbers.
        words: The columns that are text throughout.
        names: The columns' names.
        rows: The rows that are not blank.
        id_column: The column that the user says identifies rows.
        source: The table's name, for messages.
    """
    roles: dict[int, str] = {}
    if id_column is not None:
        folded = [name.casefold() for name in names]
        if id_column.casefold() not in folded:
            raise InputError(f"{source}: there is no column {id_column!r}, only {first_few(names)}")
        roles[folded.index(id_column.casefold())] = "ID"
    if not rows.any() or not names:
        return roles
    named = {column for column, name in enumerate(names) if _ANY_ROLE.fullmatch(name)}
    # A clock starts again with each subject and run, so it is sought in the first one's rows.
    first = rows.copy()
    for column in sorted(named - set(roles)):
        cells = words.get(column, values[:, column])
        if role := _group_role(names[column], cells[rows], source):
            roles[column] = role
            first &= cells == cells[rows][0]
    first = first if first.sum() >= _SCREEN_ROWS else rows
    for column in sorted({0, *words, *named, *_suspects(values, first)} - set(roles)):
        name = names[column]
        if column in words:
            role = _text_role(name, words[column][rows], column == 0, source)
        else:
            role = _number_role(name, values[rows, column], values[first, column])
        if role:
            roles[column] = "label" if role == "ID" and "ID" in roles.values() else role
    return dict(sorted(roles.items()))


def _suspects(values: Floats, rows: Flags) -> list[int]:
    """The columns that a few rows do not show to be signals."""
    places = np.flatnonzero(rows)
    spread = places[:: max(1, len(places) // _SCREEN_ROWS)]
    with np.errstate(invalid="ignore"):
        steps = np.diff(values[spread], axis=0)
        steady = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
        whole = (values[places[:4]] % 1 == 0).all(axis=0)
    return np.flatnonzero(steady | whole).tolist()


def _is_whole(cells: Floats) -> bool:
    return bool(np.isfinite(cells).all() and not (cells % 1).any())


def _group_role(name: str, cells: np.ndarray, source: str) -> str | None:
    role = next((role for role, pattern in _GROUPS.items() if pattern.fullmatch(name)), None)
    text = cells.dtype.kind == "U"
    given = cells[cells != "" if text else ~np.isnan(cells)]
    if role is None or not given.size or not (text or _is_whole(given)):
        return None
    kinds = len(np.unique(given))
    if len(given) < len(cells) and 1 < kinds < len(cells) / 2:
        raise InputError(f"{source}: some rows have no {name}; fill the column in on every row")
    return role if kinds < len(given) == len(cells) else None


def _text_role(name: str, cells: np.ndarray, first: bool, source: str) -> str:
    cells = cells[cells != ""]
    kinds = len(np.unique(cells))
    if REGION.fullmatch(name) and 1 < kinds < len(cells):
        raise InputError(
            f"{source}: column {name!r} lists regions down the rows; pivot the table so that each "
            "region has its own column"
        )
    if IDENTIFIER.fullmatch(name):
        return "ID" if kinds > 1 else "label"
    if CLOCK.fullmatch(name) and not _ROW_NAMES.fullmatch(name):
        return TIME
    return "ID" if first and kinds == len(cells) else "label"


def _number_role(name: str, cells: Floats, of_one_run: Floats) -> str | None:
    if _TRIGGER.fullmatch(name) and _is_whole(cells[~np.isnan(cells)]):
        return "trigger"
    if IDENTIFIER.fullmatch(name) and _is_whole(cells):
        return "ID" if np.ptp(cells) else "label"
    named = CLOCK.fullmatch(name)
    cells = of_one_run[np.isfinite(of_one_run)] if named else of_one_run
    if is_evenly_spaced(cells):
        return TIME
    if len(cells) < _SCREEN_ROWS or not np.isfinite(cells).all():
        return None
    steps = np.diff(cells)
    if named:
        # It may start again with each run, jitter, or have been shuffled with its rows.
        close = np.ptp(cells) < limits.SPARSEST_ROW_NUMBERS * len(cells)
        shuffled = _is_whole(cells) and close and len(np.unique(cells)) == len(cells)
        stamps = (steps >= 0).all() and "stamp" in name.lower()
        rising = stamps or np.mean(steps > 0) > limits.RISING_SHARE
        grid = ticks(cells)
        return TIME if rising or shuffled or (grid and grid.complete) else None
    if (steps > 0).all() and np.mean(steps < limits.EVEN_STEP * steps.min()) > limits.EVEN_SHARE:
        return TIME
    return "counter" if _is_whole(cells) and np.mean(steps == 1) > limits.RISING_SHARE else None
