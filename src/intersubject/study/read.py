"""Read a study from files."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from intersubject.io.read import PathName
from intersubject.study.assemble import Assembly
from intersubject.study.plan import plan_study
from intersubject.study.study import Study


def read_study(
    paths: PathName | Iterable[PathName],
    *,
    task: str | None = None,
    atlas: PathName | Sequence[PathName] | None = None,
    denoise: str | None = None,
    select: Mapping[str, str] | None = None,
    exclude: Collection[str] = (),
    orientation: str | None = None,
    header: bool | None = None,
    variable: str | None = None,
    regions: Any = None,
    brain_mask: PathName | Sequence[PathName] | None = None,
    id_column: str | None = None,
    match_regions: bool = True,
    match_rows: str | None = None,
    allow_similar: bool = False,
    tr: float | None = None,
    trim: int = 0,
    confounds: Any = None,
    mask: Any = None,
    progress: Callable[[int, int], None] | None = None,
) -> Study:
    """Read subjects' files and align them on stimulus time and on regions.

    Each file, row and column that could hold data is either used once or listed in `Study.dropped`.

    Args:
        paths: Files (one a subject, BIDS-named runs, or a stack of subjects), or a folder of
            them, such as the output of XCP-D, giga_connectome or fMRIPrep.
        task: The task to read, where the files have several.
        atlas: The atlas in the files' names or, for images, the path of a label image, or a list
            with one a subject or hemisphere.
        denoise: The denoising variant (`desc-`) in the files' names. For fMRIPrep images, one of
            nilearn's strategies: "simple" (the default), "scrubbing", "compcor" or "ica_aroma",
            with "+gsr" to remove the global signal too; or "none".
        select: Other entities that file names must have, such as `{"run": "1,2"}`.
        exclude: Subjects to leave out.
        orientation: The axes in order, such as "region-by-time", "time-by-subject" or
            "time-by-region-by-subject", for files that do not show them.
        header: Whether a text file's first row names the regions, where that is ambiguous.
        variable: The variable, dataset or sheet to read from files that hold several.
        regions: A table, or its path, of the regions' names, networks and coordinates.
        brain_mask: An image of the voxels to use. Without an atlas, each voxel is a region.
        id_column: The column by which to match rows that are samples.
        match_regions: If false, each side keeps its own columns.
        match_rows: As in `as_study`.
        allow_similar: As in `as_study`.
        tr: Seconds between rows, in place of what the files say.
        trim: Rows to drop from the start of each run.
        confounds: As in `as_study`. Files with BIDS names go to the subject and run they name.
        mask: Time points to keep, given like `confounds`.
        progress: Called with the number of files read so far, and the number in all.

    Raises:
        InputError: If a file is damaged or ambiguous, or the files do not make one study.

    Examples:
        >>> import tempfile, numpy as np, intersubject as isa
        >>> folder, rng = tempfile.mkdtemp(), np.random.default_rng(0)
        >>> for name in "sub-01_run-1", "sub-01_run-2", "sub-02_run-1":
        ...     np.save(f"{folder}/{name}.npy", rng.normal(size=(100, 5)))
        >>> study = isa.read_study(folder, tr=2)
        >>> study.subjects, study.run_names
        (('sub-01', 'sub-02'), ('run-1',))
        >>> study.dropped
        (Dropped(what='run', name='run-2', reason='missing in sub-02'),)
    """
    plan = plan_study(
        paths,
        Assembly(match_regions, match_rows, mask, trim, confounds, tr, allow_similar),
        task=task,
        atlas=atlas,
        denoise=denoise,
        select=select,
        exclude=exclude,
        regions=regions,
        brain_mask=brain_mask,
        orientation=orientation,
        header=header,
        variable=variable,
        id_column=id_column,
    )
    return plan.read(progress=progress)
