"""Whom an edge joins. That is decided once, and everything that depends on it is asked here."""

from collections.abc import Callable
from dataclasses import dataclass

from intersubject.errors import InputError, NoValidTestError, check_choice
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.pair import PairModel
from intersubject.inference.conditional.tested import Model
from intersubject.memory import require_memory
from intersubject.results.records.conditional import Conditional, GroupConditional
from intersubject.study.description import Recordings
from intersubject.study.study import Study
from intersubject.thresholds.conditional import MOST_FLIPS
from intersubject.thresholds.group import ENOUGH_FOR_POPULATION, FEWEST_FOR_POPULATION
from intersubject.thresholds.results import MOST_STORED
from intersubject.whitening.table import Rows


@dataclass(frozen=True)
class Design:
    """A pair, a group or dyads.

    Attributes:
        name: What `summary["analysis"]` calls it.
        exchangeable: Whether any subject could stand for any other. Then all have the same
            regions, one filter and one scale serve them all, and edges are symmetric.
        model: Builds the conditional test from independent rows.
        record: Describes that test.
    """

    name: str
    exchangeable: bool
    model: Callable[[Rows], Model]
    record: type[Conditional]

    def n_edges(self, study: Recordings) -> int:
        """Return the number of edges, or refuse regions that do not fit the design."""
        first, second = len(study.regions[0]), len(study.regions[-1])
        if self.exchangeable and len(set(study.regions)) > 1:
            raise InputError("a group's subjects must have the same regions; match them by name")
        return first * (first + 1) // 2 if self.exchangeable else first * second

    def about_population(self, study: Study, asked: bool | None) -> bool:
        """Decide whether tests generalise over people. By default they do, given enough."""
        check_choice("population", asked, (None, True, False))
        if asked and len(study.subjects) < FEWEST_FOR_POPULATION:
            raise NoValidTestError(
                f"a test of the population needs {FEWEST_FOR_POPULATION} subjects, not "
                f"{len(study.subjects)}; leave population unset for a test about these people"
            )
        return len(study.subjects) >= ENOUGH_FOR_POPULATION if asked is None else bool(asked)

    def require_memory(self, study: Study) -> None:
        """Refuse a study whose edges cannot be tested in the memory that is free."""
        cells, n_edges = sum(subject.size for subject in study.data), self.n_edges(study)
        needed = 60 * cells + 250 * min(n_edges, 2 * MOST_STORED)
        if self.exchangeable:
            flipped = 8 * MOST_FLIPS * study.data[0].size
            needed = 16 * cells + flipped + 16 * n_edges * (3 * len(study.data) + MOST_FLIPS + 60)
        require_memory(needed, "Testing the edges")

    def require_whole_graph(self, study: Recordings, job: str) -> None:
        """Refuse a study with too many edges for a job that must hold all of their tests."""
        if (n_edges := self.n_edges(study)) > MOST_STORED:
            raise InputError(
                f"{job} takes at most {MOST_STORED:,} pairs of regions, not {n_edges:,}; use a "
                "coarser atlas or a smaller mask"
            )


PAIR = Design("pair", False, PairModel, Conditional)
GROUP = Design("group", True, GroupModel, GroupConditional)
DYADS = Design("dyads", False, PairModel, Conditional)


def design_of(study: Study) -> Design:
    """Two subjects are a pair, and more are a group."""
    return GROUP if len(study.subjects) > 2 else PAIR
