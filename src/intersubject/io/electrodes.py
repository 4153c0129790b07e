"""EEG, MEG and fNIRS recordings held by MNE."""

from pathlib import Path
from typing import Any

import numpy as np

from intersubject.errors import InputError
from intersubject.io.options import ReadOptions
from intersubject.io.recording import Recording


def is_mne(item: object) -> bool:
    """Whether this is an MNE Raw or Epochs, found without importing MNE."""
    return any(kind.__name__ in ("BaseRaw", "BaseEpochs") for kind in type(item).__mro__)


def read_fif(path: Path, options: ReadOptions) -> list[Recording]:
    """Read a `.fif` file of raw or epoched data."""
    try:
        import mne
    except ImportError:
        raise InputError(f"{path}: reading it needs MNE; install intersubject[eeg]") from None
    with mne.use_log_level("error"):
        read = mne.read_epochs if mne.what(path) == "epochs" else mne.io.read_raw_fif
        return from_mne(read(path), str(path))


def from_mne(item: Any, source: str) -> list[Recording]:
    """A Raw as one run, or each of an Epochs as a run named by when it starts.

    Only data channels are kept. Bad channels and spans annotated as bad are missing.
    """
    import mne

    with mne.use_log_level("error"):
        try:
            item = item.copy().load_data().pick("data", exclude=())
        except ValueError:
            raise InputError(f"{source}: there are no EEG, MEG or fNIRS channels") from None
        raw = isinstance(item, mne.io.BaseRaw)
        runs = item.get_data(reject_by_annotation="NaN")[np.newaxis] if raw else item.get_data()
    channels, tr = tuple(item.ch_names), 1 / item.info["sfreq"]
    runs[:, np.isin(channels, item.info["bads"])] = np.nan
    if raw:
        return [Recording(runs[0].T, source, channels, tr=tr)]
    if not len(runs):
        raise InputError(f"{source}: every epoch has been dropped")
    # Events keep counting samples at the original rate after epochs are decimated or resampled.
    rate = np.asarray(getattr(item, "_raw_sfreq", item.info["sfreq"])).item()
    starts = item.events[:, 0] / rate + item.tmin
    return [
        Recording(
            run.T,
            f"{source}, epoch at {start:.4f} s",
            channels,
            run=f"{start:.4f} s",
            tr=tr,
            start=start,
        )
        for start, run in zip(starts.tolist(), runs, strict=True)
    ]
