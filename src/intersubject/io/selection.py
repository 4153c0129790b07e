"""Choose among files by their entities, and never mix different data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from intersubject.errors import InputError
from intersubject.io.bids import Entities, entity, extension
from intersubject.io.fmriprep import image_for
from intersubject.io.formats import IMAGES
from intersubject.io.ledger import Dropped, files_left_out
from intersubject.io.names import natural_key
from intersubject.wording import first_few

# Files that differ in one of these are different data, not more of the same.
_VARIANTS = {
    "task": ("tasks", "--task"),
    "atlas": ("atlases", "--atlas"),
    "desc": ("denoising variants", "--denoise"),
}
_BIDS_VARIANTS = ("space", "res", "den", "stat", "echo", "part", "rec", "ce", "hash", "condition")
_ABSENT = "none"

_Labels = dict[Path, Entities]


@dataclass(frozen=True)
class Selection:
    """What the names of the files to read must say.

    Attributes:
        wanted: The values, separated by commas, that each entity must have.
        denoise: The `desc` that time series must have or, for images, a way to denoise them.
        image_format: The extension of the images to look for in folders, if any.
    """

    wanted: Mapping[str, str] = field(default_factory=dict)
    denoise: str | None = None
    image_format: str | None = None

    def apply(self, labels: _Labels) -> tuple[_Labels, list[Dropped]]:
        """The files that are chosen, and entries for the others."""
        reasons: dict[Path, str] = {}
        for key, value in (entity(key, str(value)) for key, value in self.wanted.items()):
            labels = _keep(labels, key, value, reasons)
        if any(extension(path) in IMAGES[1:] for path in labels):
            # A strategy suggests the image to start from, if there is a choice.
            usual = image_for(self.denoise)
            if any(own.get("desc", "").lower() == usual.lower() for own in labels.values()):
                labels = _keep(labels, "desc", usual, reasons)
        elif self.denoise is not None and "desc" not in self.wanted:
            labels = _keep(labels, "desc", self.denoise, reasons)
        return labels, files_left_out(reasons)


def refuse_mixtures(labels: _Labels, only_tasks: bool) -> None:
    """Refuse files of several tasks, atlases, denoising variants or spaces."""
    # Outside BIDS, a name such as part-1 may well be a participant's.
    bids = any({"sub", "name"} & own.keys() for own in labels.values())
    mixed = []
    for key in ["task"] if only_tasks else [*_VARIANTS, *(_BIDS_VARIANTS if bids else ())]:
        if len({own.get(key, _ABSENT) for own in labels.values()}) > 1:
            what, option = _VARIANTS.get(key, (f"values of {key}", f"--select {key}=..."))
            mixed.append(f"several {what} ({_listed(labels, key)}): choose one with {option}")
    if mixed:
        raise InputError(f"the files hold {'; and '.join(mixed)}")


def _keep(labels: _Labels, key: str, value: str, reasons: dict[Path, str]) -> _Labels:
    """The files with one of these values. The others are added to `reasons`."""
    values = {entity(key, part.removeprefix(f"{key}-"))[1].lower() for part in value.split(",")}
    kept = {path: own for path, own in labels.items() if own.get(key, _ABSENT).lower() in values}
    if not kept:
        raise InputError(f"no file has {key}-{value}; the files have {_listed(labels, key)}")
    reasons |= {path: f"only {key}-{value} is read" for path in labels if path not in kept}
    return kept


def _listed(labels: _Labels, key: str) -> str:
    values = {own.get(key, _ABSENT) for own in labels.values()}
    return first_few(sorted(values, key=natural_key), 30)
