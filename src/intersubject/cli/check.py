"""`intersubject check`: show what would be analysed."""

from collections import defaultdict
from typing import TYPE_CHECKING

import typer

from intersubject.cli.inputs import Inputs

if TYPE_CHECKING:
    from intersubject.study.study import Study

_MOST_LISTED = 40


def check(inputs: Inputs) -> None:
    """Show what would be analysed, and what would be left out, without analysing it."""
    from intersubject.study.gather import as_study

    plan = inputs.plan(skim=True)
    study = plan.read()
    typer.echo("\n".join([*_overview(study), "", *_subjects(study), "", *_left_out(study)]))
    if not plan.assembly.inspect:
        typer.echo("Only each image's first volumes were read.")
    as_study(study, match_regions=not inputs.different_regions)


def _overview(study: "Study") -> list[str]:
    from intersubject.wording import first_few

    runs = first_few(
        f"{name} ({rows})" for name, rows in zip(study.run_names, study.run_lengths, strict=True)
    )
    sides = " and ".join(
        f"{len(names)} ({first_few(names, 4)})" for names in dict.fromkeys(study.regions)
    )
    facts = {
        "Files": len(study.inputs),
        "Subjects": len(study.subjects),
        "Runs": f"{len(study.run_lengths)}: {runs}" if len(study.run_lengths) > 1 else 1,
        "Rows": sum(study.run_lengths),
        "Regions": sides,
        "TR": f"{study.tr:g} s" if study.tr else "not known",
    }
    if study.region_info is not None:
        facts["Details"] = ", ".join(study.region_info.columns)
    return [f"{label:<9} {fact}" for label, fact in facts.items()]


def _subjects(study: "Study") -> list[str]:
    import numpy as np

    width = max(len("Subject"), *map(len, study.subjects))
    lines = [f"{'Subject':<{width}}  Usable rows  Usable regions"]
    for name, data in zip(study.subjects, study.data, strict=True):
        known = ~np.isnan(data)
        lines.append(
            f"{name:<{width}}  {known.any(axis=1).sum():>11}  {known.any(axis=0).sum():>14}"
        )
    return lines


def _left_out(study: "Study") -> list[str]:
    from intersubject.wording import first_few

    names = defaultdict(list)
    for item in study.dropped:
        names[item.what, item.reason].append(item.name)
    lines = [
        f"  rows of {first_few(named, 12)}: {reason}"
        if what == "rows"
        else f"  {what} {first_few(named, 12)}: {reason}"
        for (what, reason), named in names.items()
    ]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED} more"]
    return ["Left out:", *lines] if lines else ["Nothing is left out."]
