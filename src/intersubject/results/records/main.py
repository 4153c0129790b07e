"""The question of the main analysis."""

from dataclasses import dataclass

from intersubject.results.bundle import Question


@dataclass(frozen=True, kw_only=True)
class Links(Question, tag="links"):
    """Which regions are linked once all others are accounted for?

    Attributes:
        independent: Whether rows were independent samples.
        strings_alpha: The penalty of `arrays["strings"]`.
    """

    independent: bool = False
    strings_alpha: float | None = None
