"""The main question: which regions are linked once all others are accounted for?"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from scipy import sparse

from intersubject.errors import InputError, check_choice
from intersubject.inference.chord.options import ChordOptions
from intersubject.inference.conditional.run import ConditionalFit, strings_graph
from intersubject.pipeline.analysis import Analysis, StudyEdges, alone, conclude
from intersubject.pipeline.conditional import conditional_graphs
from intersubject.pipeline.context import plain_correlations, score_table
from intersubject.pipeline.design import GROUP, PAIR, Design, design_of
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.prepare import Prepared, prepare
from intersubject.results.edges import Edges
from intersubject.results.records.conditional import Chord
from intersubject.results.records.main import Links
from intersubject.results.tables import summary_tables
from intersubject.study.study import Study

METHODS = ("conditional", "untangle-and-chord")


def analyze(
    subjects: Any,
    *,
    method: str = "conditional",
    independent: bool = False,
    chord: ChordOptions | None = None,
    fdr: float | None = 0.05,
    fwer: float | None = None,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    match_regions: bool = True,
    keep_lines: bool = False,
) -> Analysis:
    """Find and test the edges between subjects, and gather what is needed to judge them.

    Two subjects get the pair's test, as in `infer_edges`. More get the group's.
    The options from `mask` on are those of `as_study`.

    Args:
        subjects: One time × region array, DataFrame or path a subject, or a `Study`.
        method: `"conditional"` or, for two subjects, `"untangle-and-chord"`.
        independent: Whether rows are independent samples, not a time series.
        chord: Settings for untangle and chord.
        fdr: The false discovery rate at which tests are significant.
        fwer: A family-wise error rate to use instead.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), inputs.study(subjects)
    design = design_of(study)
    edges, prepared, fit = _test(study, design, method, independent, chord, rates)
    isc, arrays = plain_correlations(study, edges)
    tables = summary_tables(edges, study.region_info, isc) | prepared.tables()
    alpha = None
    if fit is not None:
        alpha, cross = strings_graph(fit)
        index = prepared.columns[0][cross.row], prepared.columns[1][cross.col]
        arrays["strings"] = sparse.csr_array((cross.data, index), shape=edges.statistics.shape)
        if design.exchangeable:
            tables["scores"] = score_table(prepared, edges, fit)
    question = Links(analysis=design.name, independent=independent, strings_alpha=alpha)
    return conclude(study, edges, question, tables=tables, arrays=arrays)


def infer_edges(
    X: Any,
    Y: Any,
    method: str = "conditional",
    *,
    independent: bool = False,
    chord: ChordOptions | None = None,
    fdr: float | None = 0.05,
    fwer: float | None = None,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    match_regions: bool = False,
    keep_lines: bool = False,
) -> StudyEdges:
    """Test every edge between the regions of two subjects, given all their other regions.

    The options from `mask` on are those of `as_study`.

    Args:
        X: One subject, time × region, or a list of such runs. A row of NaN is censored.
        Y: The other, with the same time points and any regions.
        method: `"conditional"`, or the paper's `"untangle-and-chord"`.
        independent: Whether rows are independent samples, not a time series.
        chord: Settings for untangle and chord.
        fdr: The false discovery rate at which tests are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        Edges of shape (regions of X, regions of Y), which `save` writes with a report.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.

    Examples:
        >>> import intersubject as isa
        >>> x, y = isa.simulate.fmri_subjects(n_subjects=2, n_regions=20).subjects
        >>> isa.infer_edges(x, y[:, :15]).pvalue.shape
        (20, 15)

    References:
        Ma, Lu and Liu (2021), Journal of the American Statistical Association 116(534).
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), inputs.study({"X": X, "Y": Y})
    edges = _test(study, PAIR, method, independent, chord, rates)[0]
    return alone(study, edges, Links(analysis=PAIR.name, independent=independent))


def infer_group_edges(
    subjects: Any,
    *,
    independent: bool = False,
    fdr: float | None = 0.05,
    fwer: float | None = None,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    match_regions: bool = True,
    keep_lines: bool = False,
) -> StudyEdges:
    """Test every edge that a group shares: between half of its subjects and the other half.

    The result is the average over all ways to split, so it is symmetric and does not depend on
    the subjects' order. The options from `mask` on are those of `as_study`.

    Args:
        subjects: One time × region array or DataFrame a subject, or anything `as_study` takes.
        independent: Whether rows are independent samples, not a time series.
        fdr: The false discovery rate at which tests are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        Region × region edges, in which `kind` gives each significant edge's class.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.

    Examples:
        >>> import intersubject as isa
        >>> simulated = isa.simulate.fmri_subjects()
        >>> bool(isa.infer_group_edges(simulated.subjects).significant[simulated.edges].all())
        True
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), inputs.study(subjects)
    edges = _test(study, GROUP, "conditional", independent, None, rates)[0]
    return alone(study, edges, Links(analysis=GROUP.name, independent=independent))


def _test(
    study: Study,
    design: Design,
    method: str,
    independent: bool,
    chord: ChordOptions | None,
    rates: Rates,
) -> tuple[Edges, Prepared, ConditionalFit | None]:
    check_choice("method", method, METHODS)
    if method == "conditional":
        if chord is not None:
            raise InputError("chord= needs method='untangle-and-chord'")
        prepared = prepare(study, design, independent=independent)
        edges, fit = conditional_graphs(prepared, rates)
        return edges, prepared, fit
    if design.exchangeable:
        raise InputError(f"{method} tests two subjects; a group needs the conditional method")
    from intersubject.inference.chord.test import untangle_and_chord

    prepared, chord = (
        prepare(study, design, independent=independent, weighted=False),
        chord or ChordOptions(),
    )
    x, y = (prepared.rows.without_nuisance(side).astype(float) for side in prepared.rows.data)
    statistics, passes = untangle_and_chord(x, y, chord)
    record = Chord(**prepared.facts(), options=asdict(chord), passes=passes)
    return prepared.label(statistics, record, rates), prepared, None
