"""The record of the test that judges partners against strangers."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from intersubject.results.record import Effect, Record, Source
from intersubject.results.records.conditional import MA, PARTIAL_CORRELATION

HOEFFDING = Source(
    "Hoeffding, 1951",
    "Hoeffding W (1951). A combinatorial central limit theorem. Annals of Mathematical Statistics "
    "22(4), 558–566.",
)
SMYTH = Source(
    "Smyth, 2004",
    "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential "
    "expression in microarray experiments. Statistical Applications in Genetics and Molecular "
    "Biology 3(1), article 3.",
)
VALUE_COLUMNS = {
    "correlation": "partial_correlation",
    "envelope": "partial_correlation",
    "coherence": "squared_partial_coherence",
}
_COHERENCE = Effect(
    "partial_coherence",
    "partial coherence",
    "how closely two channels' rhythms keep one phase lag, from 0 to 1, once each person's other "
    "channels are accounted for",
)
_DIFFERENCES = {
    False: Effect(
        "partial_correlation_difference",
        "difference",
        "the first partial correlation less the second",
    ),
    True: Effect(
        "squared_partial_coherence_difference",
        "difference",
        "the first squared partial coherence less the second, each less what chance gives it",
    ),
}
_SIGNALS = {
    "correlation": "Each person's signal was whitened with one spectrum{}.",
    "coherence": (
        "Each person's signal was whitened with one spectrum{}, and taken as "
        "its complex analytic signal."
    ),
    "envelope": "The logarithm of each person's Hilbert amplitude{} was taken, and whitened.",
}


@dataclass(frozen=True, kw_only=True)
class PartnerTest(Record, tag="partners"):
    """Conditional coupling between two roles, with people cleared and filtered one by one.

    Attributes:
        measure: "correlation", "coherence" or "envelope".
        band: The band in Hz, if there was one.
        repaired: What was re-paired: "dyads", "trials", both or nothing.
        n_dyads: The dyads, or those of the first side.
        shared: Whether this is the test of the mismatched people or trials themselves.
        sides: The first and the second side of a contrast.
        paired: Whether those hold the same dyads.
        chromophores_apart: Whether HbO, HbR and so on were each tested alone.
        n_components: The components that were regressed out, if rows were too few for all.
        kept_faint: Whether the regression kept directions that cleaning had nearly emptied.
        channels: Whether the columns are a device's channels, and not regions of an image.
    """

    sources = (MA, HOEFFDING, SMYTH)

    method: str = "partners"
    measure: str
    band: list[float] | None = None
    repaired: list[str] = field(default_factory=list)
    n_dyads: int = 1
    shared: bool = False
    sides: list[str] = field(default_factory=list)
    paired: bool = False
    chromophores_apart: bool = False
    n_components: int | None = None
    kept_faint: bool = False
    channels: bool = True

    @property
    def node(self) -> str:  # type: ignore[override]
        return "channel" if self.channels else "region"

    @property
    def effect(self) -> Effect:
        if self.sides:
            return _DIFFERENCES[self.measure == "coherence"]
        return _COHERENCE if self.measure == "coherence" else PARTIAL_CORRELATION

    @property
    def between(self) -> list[str]:
        return self.sides

    def meaning(self) -> Iterator[str]:
        yield from super().meaning()
        if self.sides:
            return
        how = {
            "correlation": "vary together",
            "coherence": "keep a steady phase lag in the band",
            "envelope": "grow and fade together in the band",
        }[self.measure]
        edge = f"An edge means that a {self.node} in one person and one in the other {how}"
        if self.shared:
            yield f"{edge} even when their {self.repaired[0]} are mismatched: both follow the task."
            return
        beyond = {"dyads": " more than in strangers", "trials": " more than in mismatched trials"}
        yield (
            f"{edge}{beyond[self.repaired[0]] if self.repaired else ''}, once each person's other "
            f"{self.node}s are accounted for. It does not show that one person drives the other: "
            "anything that only these two share, such as a room or a camera, can link them."
        )

    def methods(self) -> Iterator[str]:
        yield _SIGNALS[self.measure].format(" in the band" if self.band else "")
        if self.chromophores_apart:
            yield "Each chromophore was analysed by itself, under one error rate."
        given = f"other {self.node}s"
        if self.n_components:
            given = f"{self.n_components} leading principal components"
        yield (
            f"Unusually loud moments were damped, and each {self.node} was regressed on the same "
            f"person's {given}. The covariance of two people's residuals is, to first order, the "
            f"inter-subject precision ({MA}). Its variance allowed for moments and frequencies "
            "that were loud in both."
        )
        yield from self._repairing()
        if self.measure == "coherence" and self.n_dyads > 1 and not (self.sides or self.shared):
            yield (
                "Coherence was tested both at one phase lag for all dyads and at each dyad's own, "
                "and the two p-values were combined by Simes's rule, allowing for their overlap."
            )
        if self.population:
            yield (
                f"Dyads were a random effect, whose variance was moderated across edges ({SMYTH})."
            )
        if self.sides:
            how = "within each dyad" if self.paired else "between the groups' means"
            yield "The two sides were processed separately, and {} less {} was tested {}.".format(
                *self.sides, how
            )

    def _repairing(self) -> Iterator[str]:
        if "trials" in self.repaired:
            yield "Each person's mean over trials was subtracted at each moment."
        if "dyads" in self.repaired:
            yield (
                "Each role's mean over dyads was subtracted at each moment, and frequencies at "
                "which it showed a clear response were damped."
            )
        if self.repaired:
            yield (
                f"That gives the statistic a mean of zero when {self.repaired[0]} are re-paired "
                f"({HOEFFDING}), and its variance was checked against re-paired {self.repaired[0]}."
            )

    def cautions(self) -> Iterator[str]:
        if self.repaired == ["trials"] and not self.shared:
            yield (
                "Only trials could be re-paired. That removes what recurs in every trial, but not "
                "a stimulus that changes between trials; three or more dyads would."
            )
        if self.kept_faint:
            yield (
                "Partners are coupled in a combination of channels that has almost no variance, "
                "as after ICA. That spreads over many edges, so trust only the strongest, and "
                "check for anything that was added to the recordings after they were cleaned."
            )
        if self.n_components:
            yield (
                f"The rows were too few to account for every channel, so {self.n_components} "
                "components stood for them, and some edges may be indirect."
            )

    def glossary(self) -> dict[str, str]:
        return {
            "lag": "the rows by which the second role follows the first",
            "lag_seconds": "the same in seconds",
            "phase_degrees": "the phase lag, positive if the second role follows the first",
            "phase_consistency": "1 if all dyads have the same phase lag, near 0 if they differ",
        }
