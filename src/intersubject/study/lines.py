"""Take narrow lines, such as mains hum, out of a study."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from intersubject.io.names import natural_key
from intersubject.study.study import Dropped, Study
from intersubject.whitening.lines import find_lines
from intersubject.whitening.notch import without_lines
from intersubject.wording import first_few

_REMOVED = "Narrow lines shared by the recordings were regressed out"


def remove_lines(study: Study) -> Study:
    """Regress out the narrow lines that the subjects share, and list them in `dropped` and `steps`.

    A study with no such line is returned as it is. One that is sampled as slowly as fMRI cannot
    hold one, and is not searched.
    """
    lines = find_lines(study.data, study.run_lengths, study.tr)
    if not lines.size:
        return study
    names = [f"{f / study.tr:.1f} Hz" if study.tr else f"{f:.3f} cycles a row" for f in lines]
    reason = "a narrow line that the recordings share, such as mains hum (--keep-lines keeps it)"
    return replace(
        study,
        data=tuple(
            without_lines(values, study.run_lengths, lines, study.tr) for values in study.data
        ),
        dropped=(*study.dropped, *(Dropped("line", name, reason) for name in names)),
        steps=(*study.steps, _step(names)),
    )


def merged_steps(studies: Sequence[Study]) -> tuple[str, ...]:
    """Return the steps of several studies, each once, with one sentence for all their lines."""
    steps = [step for study in studies for step in study.steps if not step.startswith(_REMOVED)]
    lines = {item.name for study in studies for item in study.dropped if item.what == "line"}
    return (*dict.fromkeys(steps), *[_step(lines)] * bool(lines))


def _step(lines: Iterable[str]) -> str:
    return f"{_REMOVED} ({first_few(sorted(lines, key=natural_key), 10)})."
