"""Everything that one analysis produced."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from intersubject.results import display
from intersubject.results.edges import Edges
from intersubject.wording import first_few


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The contents of a results folder.

    Attributes:
        edges: The main test.
        summary: What `summary.json` holds: settings, inputs, rows kept, what was dropped and why.
        tests: Further tests by name, such as `scene:kitchen`.
        tables: Tidy tables by name, such as `regions`, `subjects` or `spectrum`.
        arrays: Dense or sparse matrices by name, such as `isfc`.
    """

    edges: Edges
    summary: dict[str, Any]
    tests: dict[str, Edges] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    arrays: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [display.describe(self.edges)]
        lines += [
            f"{part}: {first_few(names)}"
            for part, names in (
                ("subjects", self.summary.get("subjects")),
                ("tests", self.tests),
                ("tables", self.tables),
                ("arrays", self.arrays),
            )
            if names
        ]
        return f"<{type(self).__name__}: " + "\n  ".join(lines) + ">"

    def _repr_html_(self) -> str:
        return display.notebook_view(repr(self)[1:-1], self.edges)
