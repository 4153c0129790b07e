"""`intersubject scenes`: one graph for each scene or condition."""

from pathlib import Path
from typing import Annotated

import typer

from intersubject.cli.common import Job
from intersubject.cli.inputs import Inputs

EVENTS = typer.Option(
    help="A folder of BIDS events tables, or one table: repeat for each run.", metavar="PATH"
)
Delay = Annotated[
    float, typer.Option(help="How long the signal takes to follow an event.", metavar="SECONDS")
]


def scenes(
    inputs: Inputs,
    job: Job,
    events: Annotated[list[Path], EVENTS],
    column: Annotated[
        str, typer.Option(help="The events' column that names the scenes.", metavar="NAME")
    ] = "trial_type",
    delay: Delay = 4.0,
) -> None:
    """Find the links between subjects in each scene or condition."""
    with job.start() as running:
        from intersubject.analyses.scenes import analyze_scenes

        study = running.read(inputs)
        running.show("Testing the scenes")
        analysis = analyze_scenes(
            study,
            events,
            column,
            delay=delay,
            **job.analysis_options,
            match_regions=not inputs.different_regions,
        )
        running.save(analysis)
