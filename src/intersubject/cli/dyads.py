"""`intersubject dyads`: edges between the two roles of interacting pairs."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from intersubject.cli.common import Job
from intersubject.cli.inputs import Inputs
from intersubject.errors import InputError


def dyads(
    inputs: Inputs,
    job: Job,
    lag: Annotated[
        int | None,
        typer.Option(help="Rows by which the second role follows the first.", metavar="ROWS"),
    ] = None,
    scan: Annotated[
        tuple[int, int] | None,
        typer.Option(help="Test each lag in a range, allowing for the search.", metavar="FROM TO"),
    ] = None,
    population: Annotated[
        bool, typer.Option("--population", help="Judge edges by how they vary between dyads.")
    ] = False,
) -> None:
    """Find the links between two roles, such as speaker and listener.

    INPUT is one pair's two files, or a table with a row for each dyad and a file for each role.
    """
    if lag is not None and scan is not None:
        raise InputError("give --lag or --scan, and not both")
    with job.start() as running:
        from intersubject.analyses.dyads import analyze_dyads, scan_lags
        from intersubject.io.bids import extension
        from intersubject.io.read import TEXT
        from intersubject.study.design import dyad_files

        inputs = replace(inputs, different_regions=True)
        if len(inputs.paths) == 1 and extension(inputs.paths[0]) in TEXT:
            files, roles = dyad_files(inputs.paths[0])
            if len(files) > 1 and (inputs.confounds or inputs.censor):
                raise InputError(
                    "--confounds and --censor cannot tell dyads apart; clean each dyad first, or "
                    "pass one study a dyad to analyze_dyads in Python"
                )
            studies = {n: running.read(replace(inputs, paths=pair)) for n, pair in files.items()}
        else:
            studies = {"1": running.read(inputs)}
            roles = list(studies["1"].subjects[:2])
        running.show("Testing the edges")
        options: dict[str, Any] = {"population": population, **job.rates}
        if scan is None:
            running.save(analyze_dyads(studies, lag=lag or 0, roles=roles, **options))
        else:
            lags = range(min(scan), max(scan) + 1)
            running.save(scan_lags(studies, lags, roles=roles, **options))
