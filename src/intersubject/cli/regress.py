"""`intersubject regress`: how synchrony depends on what is known of the subjects."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from intersubject.cli.common import Job
from intersubject.cli.inputs import Inputs
from intersubject.errors import InputError


class Modelled(StrEnum):
    """The measures."""

    isc = "isc"
    isfc = "isfc"
    networks = "networks"
    edges = "edges"
    coupling = "coupling"


def regress(
    inputs: Inputs,
    job: Job,
    participants: Annotated[
        Path, typer.Option(help="A table with a row for each subject.", metavar="FILE")
    ],
    formula: Annotated[
        str, typer.Option(help="The terms, as in 'age + sex + similar(iq)'.", metavar="TERMS")
    ],
    measure: Annotated[Modelled, typer.Option(help="What to model.")] = Modelled.isc,
    cluster: Annotated[
        str | None, typer.Option(help="The column of families or sites.", metavar="NAME")
    ] = None,
    pairs: Annotated[
        list[str] | None,
        typer.Option(help="A subject × subject table, as a term. Repeatable.", metavar="NAME=FILE"),
    ] = None,
) -> None:
    """Test how synchrony depends on age, diagnosis, behaviour or kinship."""
    matrices = {name: file for name, _, file in (item.partition("=") for item in pairs or ())}
    if len(matrices) < len(pairs or ()) or not all(matrices.values()):
        raise InputError("give each of --pairs its own name and a file, as in kinship=kinship.tsv")
    with job.start() as running:
        from intersubject.analyses import regression

        study = running.read(inputs)
        running.show("Fitting the model")
        analysis = regression.regress(
            study,
            participants,
            formula,
            measure=measure.value,
            cluster=cluster,
            pairs=matrices,
            **job.analysis_options,
        )
        running.save(analysis)
