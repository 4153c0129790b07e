"""Does an edge differ between two conditions of the same people?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from intersubject.errors import InputError, check_choice
from intersubject.memory import require_memory
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.pipeline.contrast import differences
from intersubject.pipeline.design import design_of
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.measures import MEASURES
from intersubject.pipeline.prepare import prepare
from intersubject.pipeline.synchrony_contrast import contrast_synchrony
from intersubject.results.records.contrasts import Conditions
from intersubject.study.conditions import two_kinds_of_event, two_recordings
from intersubject.study.dyads import refuse_dyads
from intersubject.study.select import present_rows
from intersubject.thresholds.conditional import HAEMODYNAMIC_DELAY
from intersubject.thresholds.marginal import RESAMPLES


def contrast_conditions(
    subjects: Any,
    versus: Any = None,
    *,
    events: Any = None,
    column: str = "trial_type",
    between: Sequence[str] | None = None,
    delay: float = HAEMODYNAMIC_DELAY,
    measure: str = "edges",
    population: bool | None = None,
    n_resamples: int = RESAMPLES,
    seed: int = 0,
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
    """Test whether each edge, or ISC or ISFC, differs between two conditions of the same subjects.

    The options from `mask` on are those of `as_study`. They apply to `versus` too.

    Args:
        subjects: Two subjects or a group, as in `analyze`.
        versus: The same subjects' recordings in the second condition. Give this or `events`.
        events: Events tables that mark both conditions in `subjects`, as in `analyze_scenes`.
        column: The events' column that names the conditions.
        between: The first and the second condition. Needed if the column has more than two.
        delay: Seconds by which the signal follows the events.
        measure: "edges" (conditional), or plain correlations, which also suit brief events: "isc",
            "isfc" or "networks" (mean ISFC between networks).
        population: Whether a group's tests generalise over people as well as over time. By
            default they do if there are eight people or more. `record.population` says which.
        n_resamples: Rotations of the events, for plain correlations.
        seed: Seeds the shuffles that replace those if the events are periodic.
        fdr: The false discovery rate at which differences are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        In `edges`, the first condition less the second. A positive z means that the partial
        correlation is higher in the first. In a group, `coupling` has the couplings' differences.

    Raises:
        InputError: If the recordings or the events cannot be used.
        NoValidTestError: If a condition is too short.

    Examples:
        >>> import intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(n_subjects=4, n_regions=20).subjects
        >>> halves = [s[:300] for s in subjects], [s[300:] for s in subjects]
        >>> isa.contrast_conditions(*halves).edges.n_significant
        0
    """
    refuse_dyads(subjects)
    if (versus is None) == (events is None):
        raise InputError("give either a second set of recordings (versus) or events, and not both")
    check_choice("measure", measure, ("edges", *MEASURES))
    if measure != "edges" and population is not None:
        raise InputError(f"population applies to conditional edges, not to {measure}; leave it out")
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), inputs.study(subjects)
    if events is None:
        two = two_recordings(study, inputs.study(versus), between)
    else:
        two = two_kinds_of_event(study, events, column, between, delay)
    if measure != "edges":
        return contrast_synchrony(two, measure, rates, n_resamples, seed)
    study, conditions = two.study, two.names
    design = design_of(study)
    design.require_whole_graph(study, "A contrast")
    entries = len(study.regions[0]) * len(study.regions[-1])
    needed = 48 * sum(s.size for s in study.data) + 8 * (3 * len(study.subjects) + 120) * entries
    require_memory(needed, "The contrast")

    population, prepared = design.about_population(study, population), prepare(study, design)
    parts = dict(zip(conditions, (two.first, two.second), strict=True))
    found = differences(parts, prepared, present_rows(study), rates, population, events is not None)
    question = Conditions(between=list(conditions), condition_rows=found.sizes)
    if events is not None:
        question = replace(question, column=column, delay=float(delay))
    return conclude(study, found.edges, question, tables=prepared.tables(), coupling=found.coupling)
