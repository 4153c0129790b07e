"""Take narrow lines, such as mains hum, out of a study."""

from dataclasses import replace

from intersubject.study.study import Dropped, Study
from intersubject.whitening.lines import find_lines
from intersubject.whitening.notch import without_lines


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
    step = f"Narrow lines shared by the recordings were regressed out ({', '.join(names)})."
    return replace(
        study,
        data=tuple(
            without_lines(values, study.run_lengths, lines, study.tr) for values in study.data
        ),
        dropped=(*study.dropped, *(Dropped("line", name, reason) for name in names)),
        steps=(*study.steps, step),
    )
