"""Records of differences between two groups of people."""

from collections.abc import Iterator
from dataclasses import dataclass

from intersubject.results.bundle import Question
from intersubject.results.records.conditional import Whitened


@dataclass(frozen=True, kw_only=True)
class Groups(Question, tag="groups"):
    """Does an edge differ between two groups of people?

    Attributes:
        between: The first and the second group.
        groups: The members of each.
        seed: What seeded the random divisions.
    """

    analysis: str = "contrast"
    between: list[str]
    groups: dict[str, list[str]]
    seed: int


@dataclass(frozen=True, kw_only=True)
class GroupContrast(Whitened, tag="permutation-contrast"):
    """The difference of each edge between two groups, against random divisions of the people.

    Attributes:
        groups: The first and the second group.
        evaluated_at: The group size at which both groups' edges were evaluated.
        n_permutations: The number of random divisions.
    """

    method: str = "permutation-contrast"
    population: bool = True
    groups: list[str]
    evaluated_at: int
    n_permutations: int

    @property
    def title(self) -> str:
        return "Inter-subject contrast"

    @property
    def between(self) -> list[str]:
        return self.groups

    @property
    def resampled(self) -> bool:
        return True

    def methods(self) -> Iterator[str]:
        yield from super().methods()
        yield "The effect tested was {} less {}.".format(*self.between)
        yield (
            f"Both groups' edges were evaluated at a size of {self.evaluated_at} people, and the "
            f"difference compared with {self.n_permutations:,} random divisions of them."
        )
