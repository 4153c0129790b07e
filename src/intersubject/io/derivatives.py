"""Put a pipeline's output back on stimulus time, from the files that it wrote alongside."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.io.bids import companion, entities, stem
from intersubject.io.recording import Recording, reading

_SCRUBBED = "NumberOfVolumesDiscardedByMotionScrubbing"
_UNSTEADY = "NumberOfVolumesDiscardedByNonsteadyStatesDetector"


class Sidecars:
    """What the files around a BIDS-named time series say about it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._metadata: dict[str, Any] = {}
        self._outliers = None
        self._pipeline = ""
        if "sub" not in entities(path):
            return
        if sidecar := companion(path, f"_{stem(path).rpartition('_')[2]}.json"):
            self._metadata = _json(sidecar)
        self._outliers = companion(path, "_outliers.tsv")
        self._pipeline = _pipeline(path)
        if self._outliers or entities(path).get("stat") == "mean":
            self._pipeline = "xcp"
        if _SCRUBBED in self._metadata:
            self._pipeline = "giga"

    @property
    def from_pipeline(self) -> bool:
        """Whether XCP-D or giga_connectome wrote the file, with a header and rows as time."""
        return self._pipeline != ""

    def apply(self, recording: Recording) -> Recording:
        """Give a recording its TR, and a row of NaN for each volume that was removed."""
        values = recording.values
        if self._pipeline == "xcp":
            values = self._restore_xcp(values)
        elif self._pipeline == "giga":
            values = self._restore_giga(values)
        rate = self._metadata.get("SamplingFrequency")
        tr = self._metadata.get("RepetitionTime")
        if not tr and isinstance(rate, int | float) and rate > 0:
            tr = 1 / rate
        if (
            not tr
            and self._pipeline == "xcp"
            and (bold := companion(self._path, "desc-denoised_bold.json"))
        ):
            tr = _json(bold).get("RepetitionTime")
        blank_rows = () if self._pipeline else recording.blank_rows
        return replace(
            recording, values=values, tr=float(tr) if tr else recording.tr, blank_rows=blank_rows
        )

    def _restore_xcp(self, values: Floats) -> Floats:
        if self._outliers is None:
            raise InputError(
                f"{self._path}: XCP-D may have deleted time points, and without the run's "
                "*_outliers.tsv beside this file they cannot be put back; copy it there"
            )
        with reading(self._outliers):
            flags = pd.read_csv(self._outliers, sep="\t")
            # Where there is a `denoising` column, it joins all the reasons for censoring.
            column = next((c for c in ("denoising", "framewise_displacement") if c in flags), None)
            flagged = flags[column or flags.columns[0]].to_numpy(float)
        if not np.isin(flagged, (0, 1)).all():
            raise InputError(f"{self._outliers}: expected a 0 or a 1 for each volume")
        kept = flagged == 0
        if len(values) not in (len(kept), kept.sum()):
            raise InputError(
                f"{self._path} has {len(values)} rows, but {self._outliers.name} lists {len(kept)} "
                f"volumes and keeps {kept.sum()}, so the rows cannot be put back on stimulus time"
            )
        restored = np.full((len(kept), values.shape[1]), np.nan, values.dtype)
        # Interpolated volumes were not measured, so they are censored like deleted ones.
        restored[kept] = values[kept] if len(values) == len(kept) else values
        return _after_gap(restored, self._dummy_volumes())

    def _dummy_volumes(self) -> int:
        for ending, separator in ("desc-linc_qc.tsv", "\t"), ("desc-linc_qc.csv", ","):
            if quality := companion(self._path, ending):
                with reading(quality):
                    return int(pd.read_csv(quality, sep=separator).get("num_dummy_volumes", [0])[0])
        return int(self._metadata.get("DummyScans", 0))

    def _restore_giga(self, values: Floats) -> Floats:
        scrubbed = self._metadata.get(_SCRUBBED)
        if scrubbed != 0:
            cause = (
                "its JSON sidecar, which says whether time points were deleted, is missing"
                if scrubbed is None
                else f"scrubbing deleted {scrubbed} time points and nothing records which"
            )
            raise InputError(
                f"{self._path}: {cause}, so subjects cannot be aligned even if their lengths "
                "match; use output made without scrubbing, or the fMRIPrep images"
            )
        return _after_gap(values, int(self._metadata.get(_UNSTEADY, 0)))


def _after_gap(values: Floats, rows: int) -> Floats:
    return np.pad(values, ((rows, 0), (0, 0)), constant_values=np.nan) if rows else values


def _json(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads(path.read_bytes()))


def _pipeline(path: Path) -> str:
    """Which of the pipelines that delete rows made the data set that holds this file, if any."""
    subject = next((p for p in path.absolute().parents[:3] if p.name.startswith("sub-")), None)
    if subject is None or not (description := subject.parent / "dataset_description.json").exists():
        return ""
    makers = _json(description).get("GeneratedBy") or [{}]
    name = str(makers[0].get("Name", "")).lower()
    return next((pipeline for pipeline in ("xcp", "giga") if name.startswith(pipeline)), "")
