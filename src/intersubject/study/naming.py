"""Give regions their names, networks and coordinates from a table."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from intersubject.errors import InputError
from intersubject.io.recording import reading
from intersubject.io.text import read_labels
from intersubject.study.regions import Names, natural_key, positions
from intersubject.study.study import Study
from intersubject.wording import first_few

_NUMBER = r"index|id|number|value|(roi|region|parcel|label)[ _]?(id|index|number|label)?"
_NAME = r"(roi|region|parcel)?[ _]?(name|label)|region|roi|node|parcel"
_DETAILS = {
    "network": r"network.*|.*[ _]network",
    "x": r"(mni[ _.]?)?x([ _.]?mni)?|r",
    "y": r"(mni[ _.]?)?y([ _.]?mni)?|a",
    "z": r"(mni[ _.]?)?z([ _.]?mni)?|s",
}


def name_regions(study: Study, table: Any) -> Study:
    """Attach a table of regions, matched by name, else by label number, else by position."""
    source = "the table of regions"
    if not isinstance(table, pd.DataFrame):
        source = str(table)
        with reading(Path(table)):
            table = read_labels(Path(table))
    elif not isinstance(table.index, pd.RangeIndex):
        table = table.reset_index(names="name" if "name" not in table else "label")
    table = table.rename(columns=str).reset_index(drop=True)
    details = {key: _column(table, pattern, key != "network") for key, pattern in _DETAILS.items()}
    texts = [c for c in table if table[c].dtype.kind not in "iuf" and c != details["network"]]
    number = _column(table, _NUMBER, numeric=True)
    name = _column(table[texts], _NAME, numeric=False) or next(iter(texts), None)
    if number is not None:
        table = table.sort_values(number)
        if name is not None:
            table = table[~table[name].astype(str).str.fullmatch("background|unknown", case=False)]

    renamed: dict[Names, Names] = {}
    described = []
    for regions in dict.fromkeys(study.regions):
        keys, by_name = _keys(table, regions, texts, number, source)
        names = keys if by_name or name is None else table[name].astype(str).tolist()
        new = dict(zip(keys, names, strict=True))
        renamed[regions] = tuple(new.get(region, region) for region in regions)
        if len(set(renamed[regions])) < len(regions):
            raise InputError(f"{source}: two regions have the same name; give each its own")
        info = pd.DataFrame(
            {key: table[c].to_numpy() for key, c in details.items() if c}, index=names
        )
        if study.region_info is not None:
            info = info[~info.index.duplicated()].combine_first(study.region_info.rename(index=new))
        described.append(info[~info.index.duplicated()].reindex(renamed[regions]))
    info = pd.concat(described)
    old_to_new = {a: b for old, new in renamed.items() for a, b in zip(old, new, strict=True)}
    return replace(
        study,
        regions=tuple(renamed[regions] for regions in study.regions),
        region_info=info[~info.index.duplicated()] if info.shape[1] else None,
        dropped=tuple(
            replace(item, name=old_to_new.get(item.name, item.name))
            if item.what == "region"
            else item
            for item in study.dropped
        ),
    )


def _column(table: pd.DataFrame, pattern: str, numeric: bool) -> str | None:
    named = [column for column in table if re.fullmatch(pattern, column.strip(), re.IGNORECASE)]
    return next((c for c in named if not numeric or table[c].dtype.kind in "iuf"), None)


def _keys(
    table: pd.DataFrame, regions: Names, texts: list[str], number: str | None, source: str
) -> tuple[list[str], bool]:
    """The region that each row of the table describes, and whether that is already its name."""
    if regions == positions(len(regions)):
        if len(table) != len(regions):
            raise InputError(
                f"{source} lists {len(table)} regions but the data have {len(regions)} unnamed "
                "columns, so they cannot be matched"
            )
        return list(regions), False
    candidates = [(table[column].astype(str).tolist(), True) for column in texts]
    if number is not None:
        candidates.append(([f"{value:.12g}" for value in table[number]], False))
    elif set(regions) == set(positions(len(table) + 1)[1:]):
        candidates.append((list(positions(len(table) + 1)[1:]), False))
    best: tuple[list[str], bool] = max(
        candidates, key=lambda keys: len(set(keys[0]) & set(regions)), default=([], False)
    )
    unlisted = sorted(set(regions) - set(best[0]), key=natural_key)
    if len(unlisted) == len(regions) or (unlisted and not best[1]):
        raise InputError(
            f"{source} does not list the regions {first_few(unlisted, 4)}; it needs a column of "
            "the data's region names, or an index column of their label numbers"
        )
    return best
