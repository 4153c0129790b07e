"""Records of scenes, and of differences between conditions or between groups."""

from collections.abc import Iterator
from dataclasses import dataclass

from intersubject.results.bundle import Question, Results
from intersubject.results.records.conditional import Conditional, population_methods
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

    def headline(self, results: Results) -> str:
        scenes, compared = results.tables["scenes"], results.tables.get("scene_differences")
        if compared is not None:
            names = " and ".join(map(str, scenes["scene"][scenes["tested"]]))
            differ = compared.filter(like="n_").to_numpy().any()
            return f"The scenes {names} {'differ' if differ else 'do not differ significantly'}"
        coupled = "n_couplings" in scenes and scenes["n_couplings"].any()
        unit, column = ("Couplings", "n_couplings") if coupled else ("Edges", "n_significant")
        tested = counted(scenes["tested"].sum(), "scene")
        return f"{unit} were found in {(scenes[column] > 0).sum() or 'none'} of {tested}"

    def findings(self, results: Results) -> Iterator[str]:
        scenes = results.tables["scenes"]
        yield (
            f"Of {counted(len(scenes), 'scene')}, {scenes['tested'].sum()} could be tested, with "
            f"significant edges in {(scenes['n_significant'] > 0).sum()}. Longer scenes have more "
            "power, so more findings in one scene do not show that it differs from another."
        )
        compared = results.tables.get("scene_differences")
        if compared is None:
            yield (
                "This analysis cannot tell whether the scenes differ. To compare two, use a "
                "contrast (intersubject contrast --between FIRST SECOND)."
            )
            return
        for row in compared.to_dict("records"):
            found = [
                counted(row[f"n_{unit}s"], unit)
                for unit in ("coupling", "edge")
                if row.get(f"n_{unit}s")
            ]
            verdict = (
                f"differ in {' and '.join(found)}" if found else "show no significant difference"
            )
            yield f"Compared directly, {row['scene_a']} and {row['scene_b']} {verdict}."

    def methods(self, results: Results) -> Iterator[str]:
        yield from super().methods(results)
        yield "Each scene's rows were also tested alone, with one error rate over all scenes."
        if "scene_differences" in results.tables:
            yield "Each two scenes were contrasted, with one error rate over all contrasts."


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
        if (self.n_subjects or 0) > 2:
            yield population_methods(self.population)
