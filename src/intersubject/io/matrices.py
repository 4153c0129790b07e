"""Time series in NumPy and MATLAB files, among them stacks of subjects and CONN's output."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.io.options import ReadOptions
from intersubject.io.orientation import TIME_BY_REGION, ask_orientation, confirm_time_runs_down
from intersubject.io.recording import Recording, as_floats
from intersubject.wording import first_few

_SERIES = re.compile(r"time_?series|ts|data|bold", re.IGNORECASE)
_REGIONS = re.compile(r"(regions?|rois?|parcels?|channels?|names|labels)(_?(names|labels))?", re.I)
_SUBJECTS = re.compile(r"(subs|subjects?|participants?)(_?(ids?|names))?", re.IGNORECASE)
_NOT_A_REGION = re.compile(r"Gr[ae]y Matter|White Matter|CSF|Effect of .*")


def read_numpy(path: Path, options: ReadOptions) -> list[Recording]:
    """Read `.npy` or `.npz`. Python objects are refused, since loading them can run code."""
    with path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            variables = {"data": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError(
                f"{path}: the file holds pickled objects or is not NumPy's, and is not safe to "
                "open; save plain arrays, with names as str"
            ) from None
    variable = options.variable if len(variables) > 1 else None
    return _from_variables(variables, str(path), variable, options.axes, conventional=True)


def read_matlab(path: Path, options: ReadOptions) -> list[Recording]:
    """Read a `.mat` file of any version."""
    from pymatreader import read_mat

    variables = {name: value for name, value in read_mat(path).items() if name[:2] != "__"}
    if isinstance(variables.get("data"), list) and "names" in variables:
        return _from_conn(variables, str(path))
    flat = _flattened(variables)
    return _from_variables(flat, str(path), options.variable, options.axes, conventional=False)


def _flattened(variables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in variables.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def _from_variables(
    variables: Mapping[str, Any],
    source: str,
    variable: str | None,
    axes: tuple[str, ...] | None,
    conventional: bool,
) -> list[Recording]:
    values = as_floats(variables[_choose(variables, variable, source)], source)
    regions, subjects = _labels(variables, _REGIONS), _labels(variables, _SUBJECTS)
    assumed = False
    if axes is None:
        axes, assumed = _axes(values.shape, regions, subjects, source, conventional)
    if len(axes) != values.ndim:
        raise ask_orientation(source, values.shape, f"the array does not have {len(axes)} axes")
    stacked = next((axis for axis in axes if axis not in TIME_BY_REGION), None)
    order = [axes.index(axis) for axis in (stacked, *TIME_BY_REGION) if axis]
    stack = values.transpose(order) if stacked else values.transpose(order)[np.newaxis]
    if regions is not None and len(regions) != stack.shape[2]:
        raise InputError(f"{source}: there are {len(regions)} names for {stack.shape[2]} regions")
    if assumed:
        confirm_time_runs_down(stack[0], source)
    tr = next((_number(value) for name, value in variables.items() if name.lower() == "tr"), None)
    if stacked is None:
        return [Recording(stack[0], source, regions, tr=tr)]
    names = [f"{stacked} {index + 1}" for index in range(len(stack))]
    if stacked == "subject" and subjects is not None and len(subjects) == len(stack):
        names = list(subjects)
    return [
        Recording(
            np.ascontiguousarray(part),
            f"{source}, {name}",
            regions,
            subject=name if stacked == "subject" else None,
            run=name if stacked == "run" else None,
            tr=tr,
        )
        for name, part in zip(names, stack, strict=True)
    ]


def _choose(variables: Mapping[str, Any], variable: str | None, source: str) -> str:
    matrices = [
        name
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.ndim in (2, 3) and value.dtype.kind in "biufc"
    ]
    if variable in matrices:
        return str(variable)
    if not matrices:
        raise InputError(f"{source}: the file holds no matrix of numbers with two or three axes")
    likely = [name for name in matrices if _SERIES.fullmatch(name)] or matrices
    if variable is None and len(likely) == 1:
        return likely[0]
    listed = first_few(f"{name} {variables[name].shape}" for name in matrices)
    raise InputError(f"{source}: choose the time series with --variable (variable=) from {listed}")


def _labels(variables: Mapping[str, Any], pattern: re.Pattern[str]) -> tuple[str, ...] | None:
    for name, value in variables.items():
        if pattern.fullmatch(name.rpartition(".")[2]):
            labels = np.asarray(value, object)
            if labels.ndim == 1:
                return tuple(_label(label) for label in labels)
    return None


def _label(label: Any) -> str:
    if isinstance(label, float):
        return f"{label:.12g}"
    return (label.decode() if isinstance(label, bytes) else str(label)).strip()


def _number(value: Any) -> float | None:
    array = np.asarray(value)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "iuf" else None


def _axes(
    shape: tuple[int, ...],
    regions: tuple[str, ...] | None,
    subjects: tuple[str, ...] | None,
    source: str,
    conventional: bool,
) -> tuple[tuple[str, ...], bool]:
    """The axes that the labels' lengths show, and whether convention had to settle the rest."""
    known = {}
    for axis, labels in ("region", regions), ("subject", subjects if len(shape) == 3 else None):
        if labels is not None and shape.count(len(labels)) == 1:
            known[shape.index(len(labels))] = axis
    found = set(known.values())
    if (len(shape) == 3 and "subject" not in found) or not ("region" in found or conventional):
        raise ask_orientation(source, shape, "nothing in the file says which axis is which")
    rest = iter(axis for axis in TIME_BY_REGION if axis not in found)
    return tuple(known.get(i) or next(rest) for i in range(len(shape))), "region" not in found


def _from_conn(variables: Mapping[str, Any], source: str) -> list[Recording]:
    """CONN keeps one cell a region, each time × component, with all sessions end to end."""
    names = [str(name) for name in variables["names"]]
    cells = [as_floats(cell, source) for cell in variables["data"]]
    regions = [i for i, name in enumerate(names) if not _NOT_A_REGION.fullmatch(name)]
    # A region's first component is its mean signal.
    values = np.column_stack([cells[i].reshape(len(cells[i]), -1)[:, 0] for i in regions])
    sessions = np.ravel(variables.get("data_sessions", np.ones(len(values))))
    xyz = [np.ravel(point) for point in variables.get("xyz", [])]
    located = {names[i]: xyz[i] for i in regions if i < len(xyz) and xyz[i].size == 3}
    info = pd.DataFrame.from_dict(located, orient="index", columns=list("xyz")) if located else None
    ignored = [name for name in names if _NOT_A_REGION.fullmatch(name)]
    return [
        Recording(
            values[sessions == session],
            f"{source}, session {session:g}",
            tuple(names[i] for i in regions),
            run=f"ses-{session:g}",
            ignored=tuple((name, "a tissue signal or task effect") for name in ignored),
            region_info=info,
        )
        for session in np.unique(sessions)
    ]
