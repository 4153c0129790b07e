"""Records of analyses of interacting pairs."""

from collections.abc import Iterator
from dataclasses import dataclass

from intersubject.results.bundle import Question, Results
from intersubject.results.record import Source
from intersubject.wording import counted

SIDAK = Source(
    "Šidák, 1967",
    "Šidák Z (1967). Rectangular confidence regions for the means of multivariate normal "
    "distributions. Journal of the American Statistical Association 62(318), 626–633.",
)


@dataclass(frozen=True, kw_only=True)
class PooledDyads(Question, tag="pooled-dyads"):
    """Which edges join two roles, in the rows of all dyads together?

    Attributes:
        roles: The two roles.
        n_dyads: The number of dyads.
        population: Whether standard errors came from the differences between dyads.
        lag: Rows by which the second role was taken to follow the first.
        lags: The lags that were scanned.
    """

    sources = (SIDAK,)

    analysis: str = "dyads"
    roles: list[str]
    n_dyads: int
    population: bool
    lag: int | None = None
    lags: list[int] | None = None

    def title(self, results: Results) -> str:
        return "Inter-subject analysis of dyads"

    def headline(self, results: Results) -> str:
        if not (found := results.edges.n_significant):
            return super().headline(results)
        verb = "links" if found == 1 else "link"
        return f"{counted(found, 'edge')} {verb} partners in {counted(self.n_dyads, 'dyad')}"

    def findings(self, results: Results) -> Iterator[str]:
        if self.lags and results.edges.n_significant:
            lags = results.edges.head(results.edges.n_significant)["lag"]
            yield (
                f"Each edge is given at its strongest lag, most often {lags.mode()[0]:.0f}. At a "
                "positive lag the second role follows the first, by that many rows."
            )

    def methods(self, results: Results) -> Iterator[str]:
        if self.n_dyads > 1:
            yield f"The {self.n_dyads} dyads were whitened one by one and their rows pooled."
        if self.population:
            yield "Standard errors then came from a jackknife over dyads."
        if self.lag:
            yield f"The second role was taken to follow the first by {self.lag} rows."
        if self.lags:
            yield (
                f"Each edge was taken at the strongest of {len(self.lags)} lags from "
                f"{min(self.lags)} to {max(self.lags)} rows, and its p-value adjusted for the "
                f"search ({SIDAK})."
            )
