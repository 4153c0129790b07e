"""Records of scenes, and of differences between conditions or between groups."""

from collections.abc import Iterator
from dataclasses import dataclass

from intersubject.results.bundle import Question, Results
from intersubject.results.records.conditional import Conditional
from intersubject.wording import counted


@dataclass(frozen=True, kw_only=True)
class ByEvents(Question):
    """An analysis of parts of a recording.

    Attributes:
        column: The events' column that names the parts, if events marked them.
        delay: Seconds by which the signal was taken to follow the events.
    """

    column: str | None = None
    delay: float | None = None

    def methods(self, results: Results) -> Iterator[str]:
        if self.column is not None:
            yield f"Rows were assigned to events by {self.column}, {self.delay:g} s later."


@dataclass(frozen=True, kw_only=True)
class Scenes(ByEvents, tag="scenes"):
    """Which edges does each scene have?"""

    analysis: str = "scenes"

    def title(self, results: Results) -> str:
        return "Inter-subject analysis by scene"

    def findings(self, results: Results) -> Iterator[str]:
        scenes = results.tables["scenes"]
        yield (
            f"That is for the whole recording. Of {counted(len(scenes), 'scene')}, "
            f"{scenes['tested'].sum()} could be tested, with significant edges in "
            f"{(scenes['n_significant'] > 0).sum()}."
        )

    def methods(self, results: Results) -> Iterator[str]:
        yield from super().methods(results)
        yield "Each scene's rows were also tested alone, with one error rate over all scenes."


@dataclass(frozen=True, kw_only=True)
class Conditions(ByEvents, tag="conditions"):
    """Does an edge differ between two conditions of the same people?

    Attributes:
        between: The first and the second condition.
        condition_rows: The independent rows of each.
    """

    analysis: str = "contrast"
    between: list[str]
    condition_rows: list[int]


@dataclass(frozen=True, kw_only=True)
class ConditionContrast(Conditional, tag="conditional-contrast"):
    """The difference of each edge between two conditions."""

    method: str = "conditional-contrast"
    conditions: list[str]

    @property
    def title(self) -> str:
        return "Inter-subject contrast"

    @property
    def between(self) -> list[str]:
        return self.conditions

    def methods(self) -> Iterator[str]:
        yield from super().methods()
        yield "The effect tested was {} less {}.".format(*self.between)
