"""All that a reader should know before relying on the results, each with what to do about it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from intersubject.report.dataset import folder_remover
from intersubject.report.ranking import levels, main_tests
from intersubject.results.bundle import Results
from intersubject.wording import counted, first_few

_SHIFTED = "seems shifted"


class Caution(NamedTuple):
    """A warning.

    Attributes:
        text: What was noticed.
        advice: What to do.
        options: What to add to the command in order to do it.
        python: The same in Python.
    """

    text: str
    advice: str = ""
    options: str = ""
    python: str = ""


def cautions(results: Results) -> list[Caution]:
    """Return every warning once."""
    found = [*_subjects(results), *_left_out(results)]
    for edges in main_tests(levels(results)[0]):
        found += map(Caution, edges.record.cautions())
    if (cutoff := results.edges.cutoff) is not None:
        text = f"Only tests with p < {cutoff:.2g} were saved."
        found.append(Caution(text, "The error rate still counts every test."))
    return list(dict.fromkeys(found))


def _subjects(results: Results) -> Iterator[Caution]:
    subjects = results.tables.get("subjects", pd.DataFrame())
    if "flag" not in subjects:
        return
    flags = subjects["flag"].astype(object).fillna("").map(str)
    shifted = flags.str.startswith(_SHIFTED)
    if shifted.any():
        listed = [
            f"{row.subject} ({_shift(row.flag, getattr(row, 'lag', 0))})"
            for row in subjects[shifted].itertuples()
        ]
        seem = f"{len(listed)} of {len(subjects)} subjects {'seem' if len(listed) > 1 else 'seems'}"
        advice = "Check when the stimulus began in their recordings, or have the shifts corrected."
        text = f"{seem} shifted in time: {', '.join(listed)}."
        yield Caution(text, advice, "--realign", "isa.realign(subjects)")
    others = subjects["subject"][(flags != "") & ~shifted].map(str)
    for flag, names in others.groupby(flags, sort=False):
        text = f"{len(names)} of {len(subjects)} subjects flagged ({flag}): {', '.join(names)}."
        advice = "Check their recordings, and see whether the findings hold without them."
        options = " ".join(f"--exclude {shlex.quote(name)}" for name in names)
        yield Caution(text, advice, options, f"isa.read_study(files, exclude={names.tolist()})")


def _shift(flag: str, lag: int) -> str:
    """Return a shift with its direction, which the first release kept in the `lag` column alone."""
    shift = flag.removeprefix(_SHIFTED).removeprefix(":").removeprefix(" by").strip()
    return f"{shift} {'late' if lag > 0 else 'early'}" if shift == f"{abs(lag)} rows" else shift


def _left_out(results: Results) -> Iterator[Caution]:
    names: dict[str, dict[str, None]] = {}
    without_folders = folder_remover(results)
    for item in results.summary.get("dropped") or ():
        names.setdefault(item["what"], {})[without_folders(item["name"])] = None
    if lines := names.get("line"):
        text = f"Narrow lines that the recordings share were removed, at {first_few(lines, 12)}."
        advice = "If they are responses, as in frequency tagging, keep them."
        yield Caution(text, advice, "--keep-lines", "keep_lines=True")
    for what in ("subject", "dyad", "run", "scene", "region"):
        if left := names.get(what):
            # A region that only some subjects lack may still be tested in the others.
            text = f"Left out{' of some or all subjects' * (what == 'region')}: "
            text += f"{counted(len(left), what)}, namely "
            yield Caution(f"{text}{first_few(left, 12)}.", "The report's quality checks say why.")
