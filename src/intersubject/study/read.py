"""Read a study from files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from intersubject.errors import InputError
from intersubject.io.bids import extension, stem
from intersubject.io.ledger import checksum
from intersubject.io.options import ReadOptions
from intersubject.io.read import TEXT, PathName, bytes_needed, read_options, read_recordings
from intersubject.io.recording import Recording
from intersubject.memory import require_memory
from intersubject.parallel import parallel_map
from intersubject.study.assemble import assemble
from intersubject.study.find import Scan, find_scans, scan_of
from intersubject.study.naming import name_regions
from intersubject.study.pairing import Runs, pair_runs
from intersubject.study.regions import natural_key
from intersubject.study.study import Dropped, InputFile, Study
from intersubject.wording import first_few

_FILES_AT_ONCE = 16
_WORKING_BYTES = 2**28


def read_study(
    paths: PathName | Iterable[PathName],
    *,
    task: str | None = None,
    atlas: PathName | None = None,
    denoise: str | None = None,
    select: Mapping[str, str] | None = None,
    exclude: Collection[str] = (),
    orientation: str | None = None,
    header: bool | None = None,
    variable: str | None = None,
    regions: Any = None,
    brain_mask: PathName | None = None,
    id_column: str | None = None,
    match_regions: bool = True,
    tr: float | None = None,
    trim: int = 0,
    confounds: Any = None,
    mask: Any = None,
    progress: Callable[[int, int], None] | None = None,
    _skim: bool = False,
) -> Study:
    """Read subjects' files and align them on stimulus time and on regions.

    Args:
        paths: Files (one a subject, BIDS-named runs, or a stack of subjects), or a folder of
            them, such as the output of XCP-D, giga_connectome or fMRIPrep.
        task: The task to read, where the files have several.
        atlas: The atlas in the files' names or, for images, the path of a label image.
        denoise: The denoising variant (`desc-`) in the files' names. For fMRIPrep images, one of
            nilearn's strategies: "simple" (the default), "scrubbing", "compcor" or "ica_aroma",
            with "+gsr" to remove the global signal too; or "none".
        select: Other entities that file names must have, such as `{"run": "1,2"}`.
        exclude: Subjects to leave out.
        orientation: The axes in order, such as "region-by-time" or "time-by-region-by-subject",
            for files that do not show them.
        header: Whether a text file's first row names the regions, where that is ambiguous.
        variable: The variable to read from `.mat` or `.npz` files that hold several.
        regions: A table, or its path, of the regions' names, networks and coordinates.
        brain_mask: An image of the voxels to use. Without an atlas, each voxel is a region.
        id_column: The column by which to match rows that are samples.
        match_regions: If false, each side keeps its own columns.
        tr: Seconds between rows, in place of what the files say.
        trim: Rows to drop from the start of each run.
        confounds: As in `as_study`. Files with BIDS names go to the subject and run they name.
        mask: Time points to keep, given like `confounds`.
        progress: Called with the number of files read so far, and the number in all.

    Raises:
        InputError: If a file is damaged or ambiguous, or the files do not make one study.
    """
    given = [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
    labels = Path(atlas) if atlas is not None and extension(Path(atlas)) == ".nii" else None
    images = labels is not None or brain_mask is not None
    wanted = {"task": task, "atlas": None if labels else atlas, "desc": None if images else denoise}
    chosen = {key: str(value) for key, value in wanted.items() if value is not None}
    scans, dropped = find_scans(
        given, {**chosen, **(select or {})}, images=images, two_sides=not match_regions
    )
    if images and not any(extension(scan.path) == ".nii" for scan in scans):
        raise InputError("a label image or brain mask applies to images, and there are none")
    options = read_options(orientation, header, variable, id_column, labels, brain_mask)
    options = replace(options, denoise=denoise, skim=_skim)

    exclude = [exclude] if isinstance(exclude, str) else exclude
    unwanted = {name for given in exclude for name in (given, f"sub-{given}")}
    known = {scan.subject for scan in scans}
    scans = [scan for scan in scans if scan.subject not in unwanted]
    read = _read_all([scan.path for scan in scans], options, progress)
    subjects = _by_subject(scans, [recordings for recordings, _ in read])
    known |= subjects.keys()
    if unknown := [name for name in exclude if not {name, f"sub-{name}"} & known]:
        raise InputError(
            f"cannot exclude {first_few(unknown)}: the subjects are {first_few(sorted(known))}"
        )
    dropped += [Dropped("subject", name, "excluded") for name in sorted(known & unwanted)]
    subjects = {name: runs for name, runs in subjects.items() if name not in unwanted}
    if not subjects:
        raise InputError("every subject is excluded")

    paired, unpaired = pair_runs(subjects, may_drop_subjects=True)
    study = assemble(
        paired,
        match_regions=match_regions,
        mask=_by_name(mask, paired),
        trim=trim,
        confounds=_by_name(confounds, paired),
        tr=tr,
    )
    if regions is None and labels and (table := labels.with_name(f"{stem(labels)}.tsv")).exists():
        regions = table
    if regions is not None:
        study = name_regions(study, regions)
    extras = [
        path for item in (labels, brain_mask, regions, confounds, mask) for path in _paths(item)
    ]
    return replace(
        study,
        dropped=(*dropped, *unpaired, *study.dropped),
        inputs=(*(file for _, file in read), *(checksum(path) for path in extras)),
    )


def _paths(given: Any) -> list[Path]:
    items = given if isinstance(given, list | tuple) else [given]
    return [Path(item) for item in items if isinstance(item, str | PathLike)]


def _read_all(
    paths: Sequence[Path], options: ReadOptions, progress: Callable[[int, int], None] | None
) -> list[tuple[list[Recording], InputFile]]:
    sizes = [bytes_needed(path, options) for path in paths]
    working = max((extra for _, extra in sizes), default=0)
    # Large files, and so all images, are read one at a time.
    at_once = min(_FILES_AT_ONCE, max(1, _WORKING_BYTES // (working + 1)))
    # Aligning runs and regions makes a second copy.
    needed = 2 * sum(size for size, _ in sizes) + min(at_once, len(paths)) * working
    require_memory(needed, f"Reading {paths[0] if len(paths) == 1 else f'{len(paths)} files'}")
    read = []
    for start in range(0, len(paths), at_once):
        batch = paths[start : start + at_once]
        # The HDF5 and MNE libraries keep global state, so only text is read on several threads.
        if len(batch) > 1 and all(extension(path) in TEXT for path in batch):
            outcomes = parallel_map(_read, batch, options)
        else:
            outcomes = [_read(path, options) for path in batch]
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                raise outcome
            read.append(outcome)
        if progress:
            progress(len(read), len(paths))
    return read


def _read(path: Path, options: ReadOptions) -> tuple[list[Recording], InputFile] | InputError:
    """Errors are returned, so that the first bad file is named whichever thread is quickest."""
    try:
        recordings = read_recordings(path, options)
    except InputError as error:
        return error
    return recordings, InputFile(str(path), "") if options.skim else checksum(path)


def _by_subject(
    scans: Sequence[Scan], read: Sequence[list[Recording]]
) -> dict[str, list[Recording]]:
    subjects: dict[str, dict[str | None, Recording]] = defaultdict(dict)
    for scan, recordings in zip(scans, read, strict=True):
        for recording in recordings:
            subject = recording.subject or scan.subject
            run = "_".join(name for name in (scan.run, recording.run) if name) or None
            if (other := subjects[subject].get(run)) is not None:
                raise InputError(
                    f"{other.source} and {recording.source} are both {subject}'s "
                    f"{run or 'recording'}; give one of them, or name them as runs (run-1, run-2)"
                )
            subjects[subject][run] = replace(recording, run=run)
    return {
        subject: [runs[run] for run in sorted(runs, key=lambda run: natural_key(run or ""))]
        for subject, runs in subjects.items()
    }


def _by_name(given: Any, subjects: Runs) -> Any:
    """Hand BIDS-named files of confounds or censoring to the subjects and runs that they name."""
    named = [scan for path in _paths(given) if (scan := scan_of(path))]
    if not named:
        return given
    files = {}
    for subject, runs in subjects.items():
        own = [scan for scan in named if scan.subject == subject]
        if not own:
            raise InputError(f"no file like {named[0].path.name} was given for {subject}")
        if len(own) == 1 and (len(runs) == 1 or "run-" not in (own[0].run or "")):
            files[subject] = [own[0].path]
            continue
        files[subject] = []
        for run in runs:
            parts = {part for part in (run.run or "").split("_") if part[:4] in ("ses-", "run-")}
            matches = [scan.path for scan in own if parts <= set((scan.run or "").split("_"))]
            if len(matches) != 1:
                raise InputError(
                    f"{run.source} needs one file like {own[0].path.name}, not {len(matches)}"
                )
            files[subject] += matches
    return files
