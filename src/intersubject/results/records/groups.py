"""Records of differences between two groups of people."""

from collections.abc import Iterator
from dataclasses import dataclass

from intersubject.results.bundle import Question
from intersubject.results.record import Effect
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

    Only results that release 0.1 saved have this record.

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


@dataclass(frozen=True, kw_only=True)
class BetweenGroups(Whitened):
    """A comparison of two groups' subjects' values.

    Attributes:
        groups: The first and the second group.
        n_permutations: The random divisions that checked family-wise p-values, if any did.
    """

    method: str = "second-level"
    population: bool = True
    groups: list[str]
    n_permutations: int = 0

    @property
    def title(self) -> str:
        return "Inter-subject contrast"

    @property
    def between(self) -> list[str]:
        return self.groups

    def _comparison(self) -> Iterator[str]:
        yield (
            "The groups' means of these values, {} less {}, were compared by t tests with unequal "
            "variances."
        ).format(*self.between)
        if self.n_permutations:
            yield (
                "Family-wise p-values were the larger of Holm's and those of the largest t in "
                f"{self.n_permutations:,} random divisions of the people."
            )


@dataclass(frozen=True, kw_only=True)
class GroupDifference(BetweenGroups, tag="group-difference"):
    """The difference of each edge between two groups, both `evaluated_at` one size."""

    evaluated_at: int

    def methods(self) -> Iterator[str]:
        yield from super().methods()
        yield (
            "Each subject's value was the edge of a group of "
            f"{self.evaluated_at} people like them, to first order."
        )
        yield from self._comparison()


@dataclass(frozen=True, kw_only=True)
class CouplingDifference(BetweenGroups, tag="group-coupling-difference"):
    """The difference of each coupling between two groups."""

    unit = "coupling"

    @property
    def effect(self) -> Effect:
        return Effect(
            "coupling_difference", "difference", "the first group's coupling less the second's"
        )

    def methods(self) -> Iterator[str]:
        yield from self.whitening_methods()
        yield (
            "Each subject's value of a coupling was their jackknife pseudo-value, adjusted for "
            "their share of censored time points."
        )
        yield from self._comparison()
