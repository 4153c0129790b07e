"""Find subjects who do not follow the others, or who seem shifted in time."""

import numpy as np
import pandas as pd

from intersubject.arrays import Indices
from intersubject.inference.marginal import correlation
from intersubject.inference.marginal.alignment import align, stragglers
from intersubject.study.study import Study


def subject_quality(study: Study) -> pd.DataFrame:
    """Check each subject against the others.

    Returns:
        One row a subject: `subject`; `isc`, the mean leave-one-out ISC over regions; `lag`, the
        rows by which the subject is late (0 without a clear peak); `censored`, a count of rows;
        and `flag`, a short phrase or "". Subjects whose regions differ are not compared.
    """
    n_subjects = len(study.data)
    isc, lags, flags = np.full(n_subjects, np.nan), np.zeros(n_subjects, int), [""] * n_subjects
    if all(regions == study.regions[0] for regions in study.regions):
        values = correlation.isc(study.data, study.run_lengths, False, None)
        isc = correlation.summarise(values.T, "mean")
        agreement, lags, shifts = align(study.data, study.run_lengths)
        astray = stragglers(np.nan_to_num(isc), agreement)
        flags = [_flag(*facts, study.run_names) for facts in zip(shifts, astray, strict=True)]
    censored = [int(np.isnan(series).all(axis=1).sum()) for series in study.data]
    return pd.DataFrame(
        {"subject": study.subjects, "isc": isc, "lag": lags, "censored": censored, "flag": flags}
    )


def _flag(shifts: Indices, astray: bool, run_names: tuple[str, ...]) -> str:
    runs = np.flatnonzero(shifts)
    if not runs.size:
        return "does not follow the others" if astray else ""
    if (shifts == shifts[0]).all():
        return f"seems shifted by {abs(shifts[0])} rows"
    places = [
        f"{abs(shifts[run])} rows in {'run ' * run_names[run].isdigit()}{run_names[run]}"
        for run in runs[:3]
    ]
    return "seems shifted by " + ", ".join(places) + (" and more" if runs.size > 3 else "")
