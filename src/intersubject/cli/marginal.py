"""`intersubject isc` and `intersubject isfc`: plain correlations between subjects, tested."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from intersubject.cli.common import Fdr, Fwer, Job, Jobs, Out, Overwrite, Scheduler, job
from intersubject.cli.inputs import Inputs, with_inputs


class Resampling(StrEnum):
    """The tests."""

    time_shift = "time-shift"
    phase = "phase"
    sign_flip = "sign-flip"
    bootstrap = "bootstrap"
    permutation = "permutation"


class Average(StrEnum):
    """The summaries over subjects."""

    mean = "mean"
    median = "median"


Method = Annotated[
    Resampling | None,
    typer.Option(help="The test. Default: time-shift, or permutation with --groups."),
]
Resamples = Annotated[int, typer.Option(help="Surrogates or resamples to draw.", metavar="N")]
Pairwise = Annotated[
    bool, typer.Option("--pairwise", help="Correlate pairs, not each subject with the others.")
]
Summary = Annotated[Average, typer.Option(help="The summary over subjects or pairs.")]
Groups = Annotated[
    Path | None,
    typer.Option(
        help="Compare two groups: a table with subjects first, such as participants.tsv.",
        metavar="FILE",
    ),
]
GroupBy = Annotated[str, typer.Option(help="The column of --groups to use.", metavar="COLUMN")]
Window = Annotated[
    int | None, typer.Option(help="Also compute sliding windows this long.", metavar="ROWS")
]
Step = Annotated[int, typer.Option(help="Rows between windows' starts.", metavar="ROWS")]
Seed = Annotated[int, typer.Option(help="Seeds the resampling.", metavar="N")]
Side = Annotated[
    list[str] | None,
    typer.Option(help="Regions on this side, as in '*Vis*'. Repeatable.", metavar="PATTERN"),
]


@with_inputs
def isc(
    inputs: Inputs,
    out: Out,
    method: Method = None,
    resamples: Resamples = 1000,
    pairwise: Pairwise = False,
    summary: Summary = Average.mean,
    groups: Groups = None,
    group_by: GroupBy = "group",
    window: Window = None,
    step: Step = 1,
    seed: Seed = 0,
    fdr: Fdr = 0.05,
    fwer: Fwer = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Test how alike each region's time course is across subjects (ISC)."""
    with job(out, overwrite, jobs, scheduler) as running:
        _analyse(
            running,
            inputs,
            method,
            groups,
            group_by,
            summary=summary.value,
            n_resamples=resamples,
            pairwise=pairwise,
            window=window,
            step=step,
            seed=seed,
            fdr=fdr,
            fwer=fwer,
        )


@with_inputs
def isfc(
    inputs: Inputs,
    out: Out,
    method: Method = None,
    resamples: Resamples = 1000,
    pairwise: Pairwise = False,
    summary: Summary = Average.mean,
    side_a: Side = None,
    side_b: Side = None,
    groups: Groups = None,
    group_by: GroupBy = "group",
    window: Window = None,
    step: Step = 1,
    seed: Seed = 0,
    fdr: Fdr = 0.05,
    fwer: Fwer = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Test the correlation of each region with every region in the other subjects (ISFC)."""
    with job(out, overwrite, jobs, scheduler) as running:
        _analyse(
            running,
            inputs,
            method,
            groups,
            group_by,
            sides=(side_a or ["*"], side_b or ["*"]),
            summary=summary.value,
            n_resamples=resamples,
            pairwise=pairwise,
            window=window,
            step=step,
            seed=seed,
            fdr=fdr,
            fwer=fwer,
        )


def _analyse(
    running: Job,
    inputs: Inputs,
    method: Resampling | None,
    groups: Path | None,
    group_by: str,
    **options: Any,
) -> None:
    from intersubject.api.marginal_analysis import marginal_analysis, read_groups

    labels = None if groups is None else read_groups(groups, group_by)
    method = method or (Resampling.permutation if groups else Resampling.time_shift)
    study = running.read(inputs)
    running.show("Resampling")
    running.save(marginal_analysis(study, method=method.value, groups=labels, **options))
