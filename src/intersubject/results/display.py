"""How results describe themselves at a prompt and in a notebook."""

from html import escape
from typing import TYPE_CHECKING

from intersubject.wording import counted

if TYPE_CHECKING:
    from intersubject.results.edges import Edges


def unit(edges: "Edges") -> str:
    """Return what one test is of."""
    return "region" if edges.regions_b is None else "edge"


def error_rate(edges: "Edges") -> str:
    """Return the rate that `significant` controls, as in "a false discovery rate of 5%"."""
    if edges.fwer is None:
        return f"a false discovery rate of {100 * edges.fdr:g}%"
    return f"a family-wise error rate of {100 * edges.fwer:g}%"


def describe(edges: "Edges") -> str:
    """Return the outcome of a test in one line."""
    shape = " x ".join(map(str, edges.statistics.shape))
    kept = "" if edges.cutoff is None else f", only p < {edges.cutoff:.2g} kept"
    return (
        f"{edges.n_significant:,} of {counted(edges.statistics.n_tests, unit(edges))} significant "
        f"at {error_rate(edges)} ({edges.method}, {shape} regions{kept})"
    )


def notebook_view(description: str, edges: "Edges") -> str:
    """Return HTML for a description, above the strongest tests."""
    lines = "<br>".join(map(escape, description.splitlines()))
    table = edges.head().to_html(index=False, na_rep="", float_format="{:.3g}".format)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p>{table}</div>'
