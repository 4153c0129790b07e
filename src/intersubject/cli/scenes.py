"""`intersubject scenes`: one graph for each scene or condition."""

from pathlib import Path
from typing import Annotated

import typer

from intersubject.cli.common import Fdr, Fwer, Jobs, Out, Overwrite, Scheduler, job
from intersubject.cli.inputs import Inputs, with_inputs

EVENTS = typer.Option(
    help="A folder of BIDS events tables, or one table: repeat for each run.", metavar="PATH"
)
Delay = Annotated[
    float, typer.Option(help="How long the signal takes to follow an event.", metavar="SECONDS")
]


@with_inputs
def scenes(
    inputs: Inputs,
    out: Out,
    events: Annotated[list[Path], EVENTS],
    column: Annotated[
        str, typer.Option(help="The events' column that names the scenes.", metavar="NAME")
    ] = "trial_type",
    delay: Delay = 4.0,
    fdr: Fdr = 0.05,
    fwer: Fwer = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the links between subjects in each scene or condition."""
    with job(out, overwrite, jobs, scheduler) as running:
        from intersubject.api.scenes import analyze_scenes

        study = running.read(inputs)
        running.show("Testing the scenes")
        analysis = analyze_scenes(
            study,
            events,
            column,
            delay=delay,
            fdr=fdr,
            fwer=fwer,
            match_regions=not inputs.different_regions,
        )
        running.save(analysis)
