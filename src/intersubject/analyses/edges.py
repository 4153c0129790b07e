"""The main question: which regions are linked once all others are accounted for?"""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

from intersubject.errors import InputError, check_choice
from intersubject.inference.chord.options import ChordOptions
from intersubject.pipeline.analysis import Analysis, StudyEdges, alone
from intersubject.pipeline.conditional import classed, coupling_graph, described
from intersubject.pipeline.design import GROUP, PAIR
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.levels import Settings, analyze_clusters, analyze_levels
from intersubject.pipeline.whole_brain import is_whole_brain, study_or_voxels, whole_brain
from intersubject.results.records.main import Links
from intersubject.study.voxels import Voxels

RESOLUTIONS = ("auto", "regions", "networks")


def analyze(
    subjects: Any,
    *,
    population: bool | None = None,
    resolution: int | str = "auto",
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
    """Find what links subjects' regions, and gather what is needed to judge it.

    Two subjects get the pair's test, as in `infer_edges`. More get `infer_coupling` and
    `infer_group_edges`. The options from `mask` on are those of `as_study`.

    Args:
        subjects: One time × region array, DataFrame or path a subject, or a `Study`.
        population: Whether a group's tests generalise over people as well as over time. By
            default they do if there are eight people or more. `record.population` says which.
        resolution: What else to analyse, in `coarse`: a number of clusters, `"networks"`, nothing
            (`"regions"`), or clusters if the regions are too many for the rows (`"auto"`).
        method: `"conditional"` or, for two subjects, `"untangle-and-chord"`.
        independent: Whether rows are independent samples, not a time series.
        chord: Settings for untangle and chord.
        fdr: The false discovery rate at which tests are significant.
        fwer: A family-wise error rate to use instead.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.

    Examples:
        >>> import intersubject as isa
        >>> analysis = isa.analyze(isa.simulate.fmri_subjects(n_regions=30).subjects)
        >>> analysis.coupling.effect.shape, analysis.edges.subject_values.shape
        ((30, 30), (12, 30, 30))
        >>> analysis.coupling.record.population
        True

    References:
        Ma, Lu and Liu (2021), Journal of the American Statistical Association 116(534).
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    if not isinstance(resolution, Integral):
        check_choice("resolution, unless a number of clusters,", resolution, RESOLUTIONS)
    settings = Settings(method, independent, chord, Rates.of(fdr, fwer), population)
    study = study_or_voxels(subjects, inputs.of_samples(independent))
    by_default = method == "conditional" and not independent
    if isinstance(study, Voxels) and not by_default:
        raise InputError("a whole brain is a time series, and takes the conditional method")
    if isinstance(study, Voxels) or (by_default and is_whole_brain(study, resolution)):
        return whole_brain(
            study, resolution, settings.rates, partial(analyze_clusters, settings=settings)
        )
    return analyze_levels(study, settings, resolution)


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
    rates, study = Rates.of(fdr, fwer), inputs.of_samples(independent).study({"X": X, "Y": Y})
    settings = Settings(method, independent, chord, rates, False)
    edges = settings.edges(study, settings.prepare(study, PAIR))
    return alone(study, edges, Links(analysis=PAIR.name, independent=independent))


def infer_group_edges(
    subjects: Any,
    *,
    population: bool | None = None,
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
        population: Whether a group's tests generalise over people as well as over time. By
            default they do if there are eight people or more. `record.population` says which.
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
    rates, study = Rates.of(fdr, fwer), inputs.of_samples(independent).study(subjects)
    settings = Settings("conditional", independent, None, rates, population)
    prepared = settings.prepare(study, GROUP)
    graphs = settings.graphs(study, prepared)
    first, second = graphs.edges.significant_entries()[0]
    coupling = coupling_graph(prepared, graphs) if (first != second).any() else None
    edges = described(prepared, classed(graphs.edges, coupling))
    return alone(study, edges, Links(analysis=GROUP.name, independent=independent))


def infer_coupling(
    subjects: Any,
    *,
    population: bool | None = None,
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
    """Test which pairs of different regions the stimulus couples in a group.

    A coupling is the two regions' partial correlation in the mean subject, less what it would be
    if each followed a signal of its own. So each brain's intrinsic connections cancel.
    The options from `mask` on are those of `as_study`.

    Args:
        subjects: One time × region array or DataFrame a subject, or anything `as_study` takes.
        population: Whether a group's tests generalise over people as well as over time. By
            default they do if there are eight people or more. `record.population` says which.
        independent: Whether rows are independent samples, not a time series.
        fdr: The false discovery rate at which tests are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        Symmetric region × region tests in Fisher's z, with NaN on the diagonal.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.

    Examples:
        >>> import intersubject as isa, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> signal = rng.standard_normal((400, 6))
        >>> signal[:, 1] += signal[:, 0]
        >>> coupling = isa.infer_coupling(list(signal + rng.standard_normal((10, 400, 6))))
        >>> coupling.head(1)[["region_a", "region_b", "significant"]].to_numpy().tolist()
        [['0', '1', True]]

    References:
        Simony et al. (2016), Nature Communications 7, 12141, for its marginal counterpart, ISFC.
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    settings = Settings("conditional", independent, None, Rates.of(fdr, fwer), population)
    study = inputs.of_samples(independent).study(subjects)
    prepared = settings.prepare(study, GROUP)
    if (coupling := coupling_graph(prepared, settings.graphs(study, prepared))) is None:
        raise InputError("coupling is between different regions, and only one can be analysed")
    return alone(study, coupling, Links(analysis=GROUP.name, independent=independent))
