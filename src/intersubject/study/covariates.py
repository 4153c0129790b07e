"""Masks and confounds, given once for all or once a subject, cut into runs."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Flags, Floats
from intersubject.errors import InputError
from intersubject.io.bids import extension
from intersubject.io.recording import as_floats, reading
from intersubject.io.text import parse_table
from intersubject.wording import first_few


def masks_by_run(mask: Any, names: Sequence[str], lengths: Sequence[int]) -> list[list[Flags]]:
    """For each subject and run, the rows to keep."""
    everything = [np.ones(length, bool) for length in lengths]
    masks = []
    for name, given in zip(names, _one_each(mask, "mask", names, lengths), strict=True):
        if given is None:
            masks.append(everything)
            continue
        runs = _cut(given, f"the mask of {name}", lengths)
        if any(run.shape[1] != 1 or not np.isin(run, (0, 1)).all() for run in runs):
            raise InputError(
                f"the mask of {name} must hold one True (keep) or False (censor) a time point"
            )
        masks.append([run[:, 0] == 1 for run in runs])
    return masks


def confounds_by_run(
    confounds: Any, names: Sequence[str], lengths: Sequence[int]
) -> list[Sequence[Floats | None]]:
    """For each subject and run, the time × confound table."""
    return [
        [None] * len(lengths) if given is None else _cut(given, f"the confounds of {name}", lengths)
        for name, given in zip(
            names, _one_each(confounds, "confounds", names, lengths), strict=True
        )
    ]


def _one_each(given: Any, what: str, names: Sequence[str], lengths: Sequence[int]) -> list[Any]:
    given = _loaded(given)
    if isinstance(given, Mapping):
        by_name = {str(name): item for name, item in given.items()}
        if unknown := set(by_name) - set(names):
            raise InputError(f"{what}: there is no subject named {first_few(sorted(unknown))}")
        return [by_name.get(name) for name in names]
    stacked = isinstance(given, np.ndarray) and given.shape[:2] == (len(names), sum(lengths))
    if not stacked and not _is_list_of_tables(given):
        return [given] * len(names)
    given = [_loaded(item) for item in given]
    if len(lengths) > 1 and [0 if item is None else len(item) for item in given] == list(lengths):
        return [given] * len(names)
    if len(given) == len(names):
        return given
    if len(given) == 1:
        return given * len(names)
    raise InputError(
        f"{what}: got {len(given)} for {len(names)} subjects of {len(lengths)} run(s); give one "
        "for all, one a run or one a subject"
    )


def _is_list_of_tables(given: Any) -> bool:
    kinds = (list, tuple, np.ndarray, pd.DataFrame, pd.Series, str, PathLike)
    return isinstance(given, list | tuple) and any(isinstance(item, kinds) for item in given[:50])


def _loaded(given: Any) -> Any:
    if not isinstance(given, str | PathLike):
        return given
    path = Path(given)
    with reading(path):
        if extension(path) == ".npy":
            return np.load(path, allow_pickle=False)
        frame = parse_table(path).frame
    if (
        any(re.search("outlier|framewise", str(name)) for name in frame)
        and frame.shape[1] == 1
        and frame.isin([0, 1]).all(axis=None)
    ):
        raise InputError(f"{path}: this marks outliers with 1, but a censor file has 1 to keep")
    return as_floats(frame, str(path))


def _cut(given: Any, what: str, lengths: Sequence[int]) -> list[Floats]:
    pieces = given if _is_list_of_tables(given) else [given]
    tables = [np.atleast_1d(as_floats(_loaded(piece), what)) for piece in pieces]
    tables = [table.reshape(len(table), -1) if table.size else table for table in tables]
    found = [len(table) for table in tables]
    if found == list(lengths):
        return tables
    if found == [sum(lengths)]:
        return np.split(tables[0], np.cumsum(lengths)[:-1])
    raise InputError(
        f"{what}: {first_few(found)} rows, but the recordings have {first_few(lengths)} before "
        "any trimming; give one row a time point"
    )
