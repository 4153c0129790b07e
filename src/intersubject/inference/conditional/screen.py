"""Choose what to condition on, and check that it holds all the dependence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from intersubject.arrays import Indices
from intersubject.errors import NoValidTestError
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.pairs import Listed
from intersubject.inference.conditional.tested import EdgeTests, Model
from intersubject.inference.multiplicity import benjamini_hochberg, two_sided
from intersubject.moments.sources import Covariance
from intersubject.solver.path import Solution, solve_path
from intersubject.thresholds import conditional as limits
from intersubject.thresholds.results import MOST_STORED


@dataclass(frozen=True)
class Budget:
    """Shares of the independent rows that conditioning may use up.

    Attributes:
        active: For active regions.
        components: For each side's components, while the dependence looks sparse.
        dense: For everything together, once it does not.
    """

    active: float = limits.ACTIVE_SHARE
    components: float = limits.COMPONENT_SHARE
    dense: float = limits.DENSE_SHARE


class StringsFit(NamedTuple):
    """A rough STRINGS solution, the correlations that it fits, and the node of each column."""

    source: Covariance
    nodes: Indices
    solution: Solution


class Screened(NamedTuple):
    """The final tests, and how they were reached.

    Attributes:
        tested: The tests.
        mode: `sparse` if a few regions held all the dependence. Otherwise `full` if the tests
            condition on all regions, and `dense` if on more components, as far as the rows allow.
        widening: The factor on standard errors for dependence that is left even then.
        strings: The last STRINGS fit, if any penalty above the noise gave an edge.
    """

    tested: EdgeTests
    mode: Literal["sparse", "dense", "full"]
    widening: float
    strings: StringsFit | None


def screen(model: Model, budget: Budget, linked: Indices | None = None) -> Screened:
    """Test every edge under the smallest conditioning set that leaves no dependence behind."""
    n_rows, n_nodes = model.rows.dof, sum(side.width for side in model.sides)
    cap = int(budget.active * n_rows)
    if n_rows >= limits.ROWS_TO_SPARE * n_nodes:
        # With rows to spare, a long search would save little over conditioning on everything.
        cap = min(cap, max(limits.SHORT_SEARCH_NODES, n_nodes // 3))
    nodes, strings = _strings_nodes(model, cap)
    components = sparse_components(model, budget)
    nodes, tested = _search(model, nodes, components, cap)
    if (
        tested is not None
        and tested.residual_dependence.excess
        <= limits.RESIDUAL_DEPENDENCE_ERRORS * tested.residual_dependence.error
    ):
        if linked is not None and (missed := linked[~np.isin(linked, nodes)]).size:
            # A short scene misses edges that it has, and their echoes elsewhere would then pass.
            nodes = np.r_[nodes, missed][: int(budget.active * n_rows)]
            tested = model.test(Conditioning.of(model.sides, nodes, components))
        return Screened(model.finalise(tested), "sparse", 1.0, strings)

    most = int(budget.dense * n_rows)
    size = n_nodes if n_rows >= limits.ROWS_TO_SPARE * n_nodes else len(nodes) + sum(components)
    while (size := min(int(limits.GROWTH * size) + 4, most)) < n_nodes:
        tested = model.test(_filled(model, nodes, size))
        needed = _ends(tested, _passing(tested, model.n_tests))
        if size == most or (
            len(needed) <= cap
            and tested.residual_dependence.excess <= tested.residual_dependence.error
        ):
            tested = model.test(_filled(model, needed[:cap], size), final=True)
            widening = _widening(tested, n_rows, n_nodes)
            return Screened(tested.widened(widening), "dense", widening, strings)
    everything = Conditioning.of(model.sides, np.arange(n_nodes), [0] * len(model.sides))
    return Screened(model.test(everything, final=True), "full", 1.0, strings)


def _widening(tested: EdgeTests, n_rows: int, n_nodes: int) -> float:
    """Return the factor that gives z unit variance between inactive nodes, or refuse."""
    excess, error = tested.residual_dependence
    widening = float(np.sqrt(1 + excess)) if excess > error else 1.0
    if widening > limits.WIDEST:
        raise NoValidTestError(
            f"the subjects are linked in more ways than {n_rows} independent rows can tell apart "
            f"among {n_nodes} regions; use longer recordings or a coarser atlas"
        )
    return widening


def sparse_components(model: Model, budget: Budget) -> list[int]:
    """Return how many components of each side guard against active regions that were missed."""
    most = int(budget.components * model.rows.dof)
    return [min(side.axes.n_strong, most) for side in model.sides]


def _strings_nodes(model: Model, cap: int) -> tuple[Indices, StringsFit | None]:
    """Follow the STRINGS path down to the level of noise, or until `cap` nodes are active."""
    source, columns = model.covariance()
    noise = np.sqrt(2 * np.log(model.n_tests + 1) / model.rows.dof)
    steps = int(np.ceil(np.log(max(source.alpha_max / noise, 1)) / np.log(limits.GROWTH)))
    alphas = np.geomspace(max(source.alpha_max, noise), noise, steps + 1)[1:]
    nodes, fit = np.empty(0, int), None
    for last in solve_path(source, alphas, tol=1e-2):
        fit = StringsFit(source, columns, last)
        found = np.unique(columns[last.nodes])
        if len(found) > cap:
            break
        nodes = found
    return nodes, fit


def _search(
    model: Model, nodes: Indices, components: list[int], cap: int
) -> tuple[Indices, EdgeTests | None]:
    """Drop and add nodes until the edges that pass are all among them.

    Returns the nodes, and their tests unless more than `cap` nodes were needed.
    """
    seen: list[set[int]] = []
    # Among millions of pairs a few chance edges always come and go, and each round is dear.
    brief = 2 if model.n_tests > MOST_STORED else 1

    def test(nodes: Indices) -> EdgeTests:
        return model.test(Conditioning.of(model.sides, nodes, components))

    while len(nodes) <= cap:
        tested = test(nodes)
        seen.append(set(nodes))
        proposal = _ends(tested, _best(tested, _passing(tested, model.n_tests)))
        if set(proposal) in seen or len(seen) == limits.STEPWISE_ROUNDS // brief:
            return add_nodes(
                test, nodes, tested, model.n_tests, limits.CLOSING_ROUNDS // brief, cap
            )
        nodes = proposal
    return nodes[:cap], None


def add_nodes(
    test: Callable[[Indices], EdgeTests],
    nodes: Indices,
    tested: EdgeTests,
    n_tests: int,
    rounds: int,
    cap: int,
    close_to_best: float = 0.0,
) -> tuple[Indices, EdgeTests | None]:
    """Add the nodes of edges that pass the screen, so that each is tested given all the others.

    An edge whose |z| is under `close_to_best` of the strongest new one waits a round. Returns the
    nodes, and their tests unless more than `cap` nodes were needed.
    """
    for _ in range(rounds):
        edges = _passing(tested, n_tests)
        edges = edges[~np.isin([tested.first[edges], tested.second[edges]], nodes).all(axis=0)]
        if not edges.size:
            break
        size = np.abs(tested.columns.zscore[edges])
        needed = _ends(tested, edges[size >= close_to_best * size[0]])
        nodes = np.r_[nodes, needed[~np.isin(needed, nodes)]]
        if len(nodes) > cap:
            return nodes[:cap], None
        tested = test(nodes)
    return nodes, tested


def _passing(tested: EdgeTests, n_tests: int) -> Indices:
    """Return the edges that pass the screen, strongest first."""
    size = np.abs(tested.columns.zscore)
    edges = np.flatnonzero(size > limits.SMALLEST_SCREENED_Z)
    edges = edges[benjamini_hochberg(two_sided(size[edges]), n_tests) <= limits.SCREEN_FDR]
    return edges[np.argsort(-size[edges], kind="stable")]


def _best(tested: EdgeTests, edges: Indices) -> Indices:
    """Keep the edges among active nodes, and the new ones that lead at both of their ends."""
    active = tested.conditioning.active
    keep = active[tested.first[edges]] & active[tested.second[edges]]
    new = edges[~keep]
    ends = np.column_stack([tested.first[new], tested.second[new]])
    leader = np.full(len(active), len(new))
    np.minimum.at(leader, ends, np.arange(len(new))[:, None])
    size = np.abs(tested.columns.zscore[new])
    leads = (leader[ends] == np.arange(len(new))[:, None]).all(axis=1)
    keep[~keep] = leads & (size >= limits.CLOSE_TO_BEST * size.max(initial=0))
    return edges[keep]


def _ends(tested: EdgeTests, edges: Indices) -> Indices:
    """Return the nodes of some edges, in the edges' order."""
    return Listed(tested.first, tested.second).nodes(edges)


def _filled(model: Model, nodes: Indices, size: int) -> Conditioning:
    """Condition on `nodes`, and on components up to `size` variables, shared between the sides."""
    room, widths = size - len(nodes), [side.width for side in model.sides]
    narrow = min(min(widths), room // len(widths))
    counts = [narrow if width == min(widths) else room - narrow for width in widths]
    return Conditioning.of(model.sides, nodes, counts)
