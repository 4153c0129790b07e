"""`intersubject run` and `intersubject demo`: the main job."""

from enum import StrEnum
from typing import Annotated

import typer

from intersubject.cli.common import Job, Out, Overwrite
from intersubject.cli.inputs import Inputs


class Method(StrEnum):
    """The edge tests."""

    conditional = "conditional"
    untangle_and_chord = "untangle-and-chord"


def run(
    inputs: Inputs,
    job: Job,
    method: Annotated[Method, typer.Option(help="The edge test.")] = Method.conditional,
    independent: Annotated[
        bool, typer.Option("--independent", help="Rows are separate samples, not a time series.")
    ] = False,
) -> None:
    """Find the links between subjects that remain once all other regions are accounted for."""
    with job.start() as running:
        from intersubject.analyses.edges import analyze

        study = running.read(inputs)
        running.show("Testing the edges")
        analysis = analyze(
            study,
            method=method.value,
            independent=independent,
            **job.rates,
            match_regions=not inputs.different_regions,
        )
        running.save(analysis)


def demo(
    out: Out,
    seed: Annotated[int, typer.Option(help="The simulation's seed.", min=0)] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Analyse simulated subjects with known edges. Needs no data and no network."""
    with Job(out, overwrite=overwrite).start() as running:
        import numpy as np

        from intersubject.analyses.edges import analyze
        from intersubject.simulate.fmri import fmri_subjects

        running.show("Simulating subjects and testing their edges")
        simulated = fmri_subjects(seed=seed)
        analysis = analyze(simulated.subjects, tr=2.0)
        running.save(analysis)
    found, planted = np.triu(analysis.edges.significant), np.triu(simulated.edges)
    typer.echo(
        f"Found {(found & planted).sum()} of {planted.sum()} planted edges, "
        f"and {(found & ~planted).sum()} that were not planted."
    )
