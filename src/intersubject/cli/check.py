"""`intersubject check`: show what would be analysed."""

import typer

from intersubject.cli.inputs import Inputs, with_inputs


@with_inputs
def check(inputs: Inputs) -> None:
    """Show what would be analysed, and what would be left out, without analysing it."""
    study = inputs.read()
    typer.echo(f"{len(study.subjects)} subjects, {sum(study.run_lengths)} rows")
    for item in study.dropped:
        typer.echo(f"  {item.what} {item.name}: {item.reason}")
