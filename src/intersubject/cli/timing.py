"""`intersubject windows` and `intersubject responses`: what happens when."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from intersubject.cli.common import Job
from intersubject.cli.inputs import Inputs
from intersubject.cli.scenes import EVENTS, Delay
from intersubject.thresholds.marginal import RESAMPLES


class Windowed(StrEnum):
    """The measures."""

    isc = "isc"
    isfc = "isfc"
    networks = "networks"


Resamples = Annotated[int, typer.Option(help="Rotations or surrogates.", metavar="N")]
Seed = Annotated[int, typer.Option(help="Seeds the resampling.", metavar="N")]


def windows(
    inputs: Inputs,
    job: Job,
    window: Annotated[int, typer.Option(help="The length of a window.", metavar="ROWS")],
    step: Annotated[
        int | None,
        typer.Option(help="Between windows' starts. Default: half a window.", metavar="ROWS"),
    ] = None,
    follows: Annotated[
        Path | None, typer.Option(help="A time course, with a value a row.", metavar="FILE")
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="The column of --follows.", metavar="NAME")
    ] = None,
    delay: Delay = 0.0,
    measure: Annotated[Windowed, typer.Option(help="What to follow.")] = Windowed.isc,
    resamples: Resamples = RESAMPLES,
    seed: Seed = 0,
) -> None:
    """Test when synchrony departs from its average, or whether it follows a time course."""
    with job.start() as running:
        from intersubject.analyses.correlation.windows import window_test

        study = running.read(inputs)
        running.show("Resampling")
        analysis = window_test(
            study,
            window,
            follows=follows,
            column=column,
            delay=delay,
            step=step,
            measure=measure.value,
            n_resamples=resamples,
            seed=seed,
            **job.analysis_options,
        )
        running.save(analysis)


def responses(
    inputs: Inputs,
    job: Job,
    events: Annotated[list[Path], EVENTS],
    column: Annotated[
        str, typer.Option(help="The events' column that names their kinds.", metavar="NAME")
    ] = "trial_type",
    span: Annotated[
        tuple[float, float], typer.Option(help="Seconds from the onset.", metavar="FIRST LAST")
    ] = (0.0, 16.0),
    resamples: Resamples = RESAMPLES,
    seed: Seed = 0,
) -> None:
    """Average each region's signal around events, and test it against other moments."""
    with job.start() as running:
        from intersubject.analyses.correlation.responses import event_responses

        study = running.read(inputs)
        running.show("Resampling")
        analysis = event_responses(
            study,
            events,
            column,
            span=span,
            n_resamples=resamples,
            seed=seed,
            **job.analysis_options,
        )
        running.save(analysis)
