"""The record of the test of coupling."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from intersubject.results.record import Effect, Source
from intersubject.results.records.conditional import GROUP_COLUMNS, Whitened, population_methods
from intersubject.wording import counted

STOREY = Source(
    "Storey, Taylor and Siegmund, 2004",
    "Storey JD, Taylor JE, Siegmund D (2004). Strong control, conservative point estimation and "
    "simultaneous conservative consistency of false discovery rates: a unified approach. Journal "
    "of the Royal Statistical Society B 66(1), 187–205.",
)
GENOVESE = Source(
    "Genovese, Roeder and Wasserman, 2006",
    "Genovese CR, Roeder K, Wasserman L (2006). False discovery control with p-value weighting. "
    "Biometrika 93(3), 509–524.",
)


@dataclass(frozen=True, kw_only=True)
class Coupling(Whitened, tag="coupling"):
    """The test of whether the stimulus couples two different regions.

    Attributes:
        referenced: Whether a common signal seemed to have been subtracted from all regions.
        weighted_fdr: Whether likelier pairs had more of the false discovery rate.
        conditions: The first and the second condition, if the test is of their difference.
    """

    sources = (STOREY, GENOVESE)
    unit = "coupling"

    method: str = "coupling"
    referenced: bool = False
    weighted_fdr: bool = False
    conditions: list[str] = field(default_factory=list)

    @property
    def effect(self) -> Effect:
        if self.conditions:
            return Effect("coupling_difference", "difference", "the first coupling less the second")
        return Effect(
            "coupling",
            "coupling",
            "the two regions' partial correlation in the mean subject, less what it would be if "
            "each followed a signal of its own, in Fisher's z",
        )

    @property
    def title(self) -> str:
        return "Stimulus coupling"

    @property
    def between(self) -> list[str]:
        return self.conditions

    def headline(self, n_found: int, unit: str) -> str:
        if self.conditions or not n_found:
            return super().headline(n_found, unit)
        return f"The stimulus couples {counted(n_found, 'pair')} of regions"

    def meaning(self) -> Iterator[str]:
        if self.conditions:
            yield from super().meaning()
            return
        yield (
            "A coupling means that two regions' responses to the stimulus vary together, beyond "
            "what the other regions and each brain's own connections account for. It has no "
            "direction. A third region that is measured with noise leaves part of an indirect "
            "link, and smoothing couples neighbours."
        )

    def methods(self) -> Iterator[str]:
        yield from self.whitening_methods()
        yield (
            "The coupling of two regions was their partial correlation in the mean subject, less "
            "that of a model in which each region follows an independent signal on top of the "
            "subjects' own covariance, in Fisher's z."
        )
        if self.band_weighted:
            yield "Where frequencies held no shared signal, it stood in for the mean's covariance."
        if self.referenced:
            yield "A common signal had been removed, so only contrasts between regions were used."
        yield "What strong couplings imply for neighbouring pairs was discounted."
        if self.conditions:
            yield "The effect tested was {} less {}.".format(*self.conditions)
        yield population_methods(self.population)
        if not self.conditions:
            yield f"The share of uncoupled pairs was estimated for q-values ({STOREY})."
        if self.weighted_fdr:
            yield (
                "Pairs were weighted by their regions' shared signal and intrinsic connection "
                f"({GENOVESE})."
            )

    def glossary(self) -> dict[str, str]:
        return GROUP_COLUMNS
