"""The CONN toolbox's ROI_Subject*_Condition*.mat."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from intersubject.io.recording import Recording, as_floats

_NOT_A_REGION = re.compile(
    r"Gr[ae]y Matter|White Matter|CSF|Effect of .*|realignment|scrubbing|QC_timeseries"
)


def from_conn(variables: Mapping[str, Any], source: str) -> list[Recording]:
    """CONN keeps one cell a region, each time × component, with all sessions end to end."""
    names = [str(name) for name in variables["names"]]
    xyz = {
        name: np.ravel(point) for name, point in zip(names, variables.get("xyz", []), strict=False)
    }
    located = {name: point for name, point in xyz.items() if point.size == 3}
    # The files of conditions append covariates, which alone have no place in the brain.
    nowhere = {name for name, point in located.items() if np.isnan(point).all()}
    nowhere = nowhere if len(nowhere) < len(located) else set()
    ignored = [name for name in names if _NOT_A_REGION.fullmatch(name) or name in nowhere]
    regions = [
        (n, cell) for n, cell in zip(names, variables["data"], strict=True) if n not in ignored
    ]
    # A region's first component is its mean signal.
    values = np.column_stack(
        [as_floats(cell, source).reshape(len(cell), -1)[:, 0] for _, cell in regions]
    )
    sessions = np.ravel(variables.get("data_sessions", np.ones(len(values))))
    located = {name: located[name] for name, _ in regions if name in located}
    info = pd.DataFrame.from_dict(located, orient="index", columns=list("xyz")) if located else None
    return [
        Recording(
            values[sessions == session],
            f"{source}, session {session:g}",
            tuple(name for name, _ in regions),
            run=f"ses-{session:g}",
            ignored=tuple((name, "a tissue signal, covariate or task effect") for name in ignored),
            region_info=info,
        )
        for session in np.unique(sessions)
    ]
