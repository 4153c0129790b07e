"""The options that every analysis takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from intersubject.errors import InputError
from intersubject.results.edges import check_rate
from intersubject.study.gather import as_study
from intersubject.study.lines import remove_lines
from intersubject.study.study import Study


class Inputs(NamedTuple):
    """How to turn what a caller passed into a study. The fields are options of `as_study`."""

    mask: Any = None
    trim: int = 0
    confounds: Any = None
    tr: float | None = None
    region_info: Any = None
    names: Sequence[str] | None = None
    match_regions: bool = True
    keep_lines: bool = False
    allow_similar: bool = False

    def of_samples(self, independent: bool) -> "Inputs":
        """Allow for rows that are `independent` samples, and so have no lines and no owner."""
        return self._replace(keep_lines=True, allow_similar=True) if independent else self

    def study(self, subjects: Any) -> Study:
        """Return the recordings, checked, aligned and free of narrow lines."""
        return self.cleaned(self.aligned(subjects))

    def aligned(self, subjects: Any, min_subjects: int = 2) -> Study:
        """Return the recordings, checked and aligned."""
        options = self._asdict()
        del options["keep_lines"]
        return as_study(subjects, min_subjects=min_subjects, **options)

    def cleaned(self, study: Study) -> Study:
        """Return a study without the narrow lines that its subjects share, unless they are kept."""
        return study if self.keep_lines else remove_lines(study)


@dataclass(frozen=True)
class Rates:
    """The error rate at which tests are significant: `fwer` if it is set, and otherwise `fdr`."""

    fdr: float = 0.05
    fwer: float | None = None

    @classmethod
    def of(cls, fdr: float | None, fwer: float | None) -> "Rates":
        """Check a caller's rates."""
        check_rate("fdr", fdr)
        check_rate("fwer", fwer)
        if (rate := fdr or fwer) is None:
            raise InputError("give an error rate, as fdr or as fwer")
        return cls(rate, fwer)
