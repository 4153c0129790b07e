"""The aligned recordings that every analysis starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from intersubject.arrays import Floats, Indices
from intersubject.geometry import Geometry
from intersubject.io.ledger import Dropped, InputFile


@dataclass(frozen=True, eq=False)
class Study:
    """Subjects' recordings, aligned so that a row is the same moment for everyone.

    Attributes:
        data: One time × region array a subject, runs one after another. A censored time point is
            a row of NaN. A region that the subject lacks, or that is constant, is NaN throughout
            that run. There are no other NaN, and no infinities. Never written to: the arrays may
            be the caller's own, in float32 or float64.
        subjects: The subjects' names.
        regions: Each subject's column names. They are equal for all subjects unless the study was
            built with `match_regions=False`.
        run_lengths: Rows in each run or epoch.
        run_names: The runs' names.
        tr: Seconds between rows, where known.
        run_starts: For each run, the rows trimmed from its start; empty if none were.
        region_info: Indexed by region name, with any of the columns `network`, `x`, `y`, `z`.
        dropped: What was left out, and why.
        inputs: The files that were read.
        participants: What is known of the subjects, indexed by their names.
        geometry: The voxels or vertices of each region, if the recordings were images.
        shifts: Subject × run: the rows by which each was late, if `realign` corrected that.
        steps: What has been done to the recordings, as sentences for a methods paragraph.
        entities: The BIDS entities that all the files' names have, such as the task.
        start_times: By run name, the seconds from the start of the stimulus to the first row
            before trimming, where that is not 0: slice timing moves it, for one.

    Examples:
        >>> import intersubject as isa
        >>> study = isa.as_study(isa.simulate.fmri_subjects(3, 100, 20).subjects, trim=5)
        >>> len(study.subjects), study.run_lengths, study.data[0].shape
        (3, (95,), (95, 20))
    """

    data: tuple[Floats, ...]
    subjects: tuple[str, ...]
    regions: tuple[tuple[str, ...], ...]
    run_lengths: tuple[int, ...]
    run_names: tuple[str, ...]
    tr: float | None = None
    run_starts: tuple[int, ...] = ()
    region_info: pd.DataFrame | None = None
    dropped: tuple[Dropped, ...] = field(default=())
    inputs: tuple[InputFile, ...] = field(default=())
    participants: pd.DataFrame | None = None
    geometry: Geometry | None = None
    shifts: Indices | None = None
    steps: tuple[str, ...] = ()
    entities: Mapping[str, str] = field(default_factory=dict)
    start_times: Mapping[str, float] = field(default_factory=dict)
