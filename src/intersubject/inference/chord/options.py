"""The settings of untangle and chord."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal, Self, get_args

from intersubject.errors import InputError
from intersubject.thresholds.solver import PAPER_SLACK, SLACK

RowKind = Literal["lasso", "l1"]
Variance = Literal["empirical", "gaussian", "paper"]
Split = Literal["alternate", "halves"]

_CHOICES = {
    "rows": get_args(RowKind),
    "refit": (True, False),
    "variance": get_args(Variance),
    "split": get_args(Split),
    "cross_fit": (True, False),
}


@dataclass(frozen=True)
class ChordOptions:
    """Settings for `infer_edges(method="untangle-and-chord")`.

    Below, d is the number of regions of both subjects, and n the number of rows in a half.

    Attributes:
        alpha: The STRINGS penalty λ. None is √(log d / n). `"validate"` is the paper's choice: the
            best of 50 penalties by its validation loss, here on the second half.
        slack: The bound λ′ on ‖M S′ − I‖_max, in units of √(log d / n).
        rows: `"lasso"` for the feasible rows of least variance, or `"l1"` for the paper's rows of
            least ℓ₁ norm, each of which costs a linear programme.
        refit: Whether to refit Θ̂, M and P on the regions that STRINGS selects, which removes the
            bias from shrinking Θ̂. The penalty stops short of `alpha` if it selects over n/4.
        variance: `"empirical"` allows rows of unequal variance. `"gaussian"` assumes identical
            Gaussian rows. `"paper"` is the published ξ², which gives NaN where it is negative.
        split: `"alternate"` deals the rows out in turn; `"halves"` cuts them in the middle.
        cross_fit: Whether to run again with the halves' roles exchanged, and average the two.

    Examples:
        >>> import intersubject as isa
        >>> X, Y = isa.simulate.design_2017(d=20, s=3, seed=0).sample(500, seed=0)
        >>> options = isa.ChordOptions(variance="gaussian")
        >>> edges = isa.infer_edges(X, Y, "untangle-and-chord", independent=True, chord=options)
        >>> edges.zscore.shape
        (10, 10)

    References:
        Ma, Lu and Liu (2021). Inter-subject analysis: a partial Gaussian graphical model approach.
        Journal of the American Statistical Association 116(534), 746–755. arXiv:1709.07036.
    """

    alpha: float | Literal["validate"] | None = None
    slack: float = SLACK
    rows: RowKind = "lasso"
    refit: bool = True
    variance: Variance = "empirical"
    split: Split = "alternate"
    cross_fit: bool = True

    def __post_init__(self) -> None:
        if self.alpha not in (None, "validate") and not _is_positive(self.alpha):
            raise InputError(
                f"alpha must be a positive number, 'validate' or None, not {self.alpha!r}."
            )
        if not _is_positive(self.slack):
            raise InputError(f"slack must be a positive number, not {self.slack!r}.")
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value not in choices:
                raise InputError(f"{name} must be one of {choices}, not {value!r}.")
        # NumPy's scalars would not survive the JSON of a saved result.
        for name, value in vars(self).items():
            object.__setattr__(self, name, value.item() if hasattr(value, "item") else value)

    @classmethod
    def paper(cls) -> Self:
        """Return the published recipe, which finds false edges among strongly coupled regions."""
        return cls(
            alpha="validate",
            slack=PAPER_SLACK,
            rows="l1",
            refit=False,
            variance="paper",
            split="halves",
            cross_fit=False,
        )


def _is_positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf
