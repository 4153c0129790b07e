"""The settings that are simulated, and what the paper printed for them."""

import zlib
from dataclasses import dataclass

import numpy as np

from intersubject.arrays import Floats
from intersubject.simulate import Design, design_2017, design_2021, factor_covariance


@dataclass(frozen=True)
class Cell:
    """One setting: `d` regions in all, `n` rows in each sample, and the design's own parameter."""

    study: str
    d: int
    n: int
    parameter: float

    @property
    def name(self) -> str:
        return f"{self.study}-d{self.d}-n{self.n}-{self.parameter:g}"

    def draw(self, repetition: int) -> "Draw":
        """Return a new graph and new rows, which are the same for every method."""
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), repetition])
        if self.study == "2021":
            design = design_2021(self.d, self.parameter, seed=rng)
        elif self.study == "factor":
            design = factor_design(self.d, 10, self.parameter, rng)
        else:
            design = design_2017(self.d, int(self.parameter), seed=rng)
        return Draw(self, design, *(np.hstack(design.sample(self.n, rng)) for _ in range(3)))


@dataclass(frozen=True)
class Draw:
    """One repetition: a model and three independent samples of it."""

    cell: Cell
    design: Design
    training: Floats
    validation: Floats
    debiasing: Floats


def factor_design(d: int, s: int, strength: float, rng: np.random.Generator) -> Design:
    """Return a model with `s` cross edges in which each subject's covariance has eight factors.

    An edge is −`strength` √(a b), with a and b its regions' precisions within their own subjects.
    """
    width = d // 2
    own = [factor_covariance(width, seed=rng) for _ in range(2)]
    cross = np.zeros((width, width))
    cross.flat[rng.choice(width**2, s, replace=False)] = -strength
    cross *= np.sqrt(np.outer(*(np.diag(np.linalg.inv(block)) for block in own)))
    # Between whitened subjects, a singular value σ of the cross precision needs a diagonal of
    # (1 + √(1 + 4σ²)) / 2 to leave each subject's covariance as it is.
    first, second = (np.linalg.cholesky(block) for block in own)
    left, values, right = np.linalg.svd(first.T @ cross @ second)
    diagonal = (1 + np.sqrt(1 + 4 * values**2)) / 2
    left, right = np.linalg.solve(first.T, left), np.linalg.solve(second.T, right.T)
    return Design(
        np.block([[left * diagonal @ left.T, cross], [cross.T, right * diagonal @ right.T]])
    )


CELLS_2017 = [Cell("2017", d, 100, s) for s in (10, 30, 50) for d in (30, 60, 100, 250)]
INTERVALS_2017 = CELLS_2017[:4]
CELLS_2021 = [Cell("2021", d, 4 * d, p) for d in (50, 100, 200) for p in (0.04, 0.08, 0.12)]
GROWTH = [Cell("growth", 60, n, 10) for n in (400, 1600, 6400, 25600, 102400)]
FACTOR = [Cell("factor", 100, 500, strength) for strength in (0.3, 0.7)]

# By column and measure, in the order of the cells above.
_PRINTED = [
    ("strings", "f", CELLS_2017, ".53 .47 .47 .34 .58 .67 .63 .54 .60 .51 .75 .67"),
    (
        "graphical-lasso",
        "f_likelihood",
        CELLS_2017,
        ".36 .36 .36 .30 .49 .40 .37 .32 .54 .47 .38 .33",
    ),
    ("chord-paper", "cover_on", INTERVALS_2017, ".943 .943 .919 .906"),
    ("chord-paper", "cover_off", INTERVALS_2017, ".950 .952 .952 .963"),
    ("chord-paper", "length_on", INTERVALS_2017, ".246 .248 .272 .217"),
    ("chord-paper", "length_off", INTERVALS_2017, ".242 .264 .310 .289"),
    ("strings", "auc", CELLS_2021, ".997 .986 .974 .998 .990 .959 .994 .988 .961"),
    ("graphical-lasso", "auc", CELLS_2021, ".986 .958 .932 .978 .969 .922 .981 .963 .934"),
    ("pggm", "auc", CELLS_2021, ".959 .909 .877 .967 .944 .880 .958 .922 .891"),
    ("chord-paper", "cover_on", CELLS_2021, ".942 .927 .921 .930 .934 .928 .907 .907 .915"),
]
PUBLISHED = {
    (column, measure, cell): float(figure)
    for column, measure, cells, figures in _PRINTED
    for cell, figure in zip(cells, figures.split(), strict=True)
}
