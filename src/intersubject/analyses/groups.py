"""Does an edge differ between two groups of people?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from intersubject.arrays import Flags
from intersubject.errors import NoValidTestError, check_count
from intersubject.inference.contrasts.groups import familywise_by_permutation
from intersubject.inference.marginal import stimuli
from intersubject.inference.multiplicity import holm
from intersubject.inference.second_level.design import Predictors
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.measures import Measure
from intersubject.pipeline.subject_values import (
    SubjectValues,
    coupling_values,
    edge_values,
    prepare_people,
)
from intersubject.results.edges import Edges
from intersubject.results.records.groups import (
    BetweenGroups,
    CouplingDifference,
    GroupDifference,
    Groups,
)
from intersubject.study.dyads import refuse_dyads
from intersubject.study.participants import two_groups
from intersubject.study.select import of_subjects
from intersubject.study.study import Study
from intersubject.study.variables import with_groups
from intersubject.thresholds.marginal import FEWEST_IN_GROUP
from intersubject.thresholds.regression import FEWEST_PERMUTATIONS
from intersubject.wording import first_few


def contrast_groups(
    subjects: Any,
    groups: Any,
    column: str = "group",
    *,
    between: Sequence[str] | None = None,
    n_permutations: int = 5000,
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
    """Test whether each edge differs between two groups of people who had the same stimulus.

    The options from `mask` on are those of `as_study`.

    Args:
        subjects: Everyone's recordings, as in `analyze`.
        groups: Each subject's group: labels in the subjects' order, a mapping by name, or a
            participants table (a path or DataFrame) with a `participant_id` column.
        column: The table's column that names the groups.
        between: The first and the second group. Needed if there are more than two.
        n_permutations: Random divisions of the people, which check the p-values of `fwer`.
        seed: Seeds the divisions.
        fdr: The false discovery rate at which differences are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        In `edges`, the first group less the second, both at the size of the smaller. A positive z
        means that the partial correlation is higher in the first. `coupling` has the same for
        the couplings, with an error rate of its own.

    Raises:
        InputError: If the recordings or the groups cannot be used.
        NoValidTestError: If a group has fewer than three people, or the stimuli differ.

    Examples:
        >>> import intersubject as isa
        >>> people = isa.simulate.fmri_subjects(n_subjects=12, n_rows=150, n_regions=20).subjects
        >>> isa.contrast_groups(people, ["patient"] * 5 + ["control"] * 7).edges.record.between
        ['control', 'patient']
    """
    refuse_dyads(subjects)
    check_count("n_permutations", n_permutations, FEWEST_PERMUTATIONS)
    check_count("seed", seed, 0)
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), inputs.study(subjects)
    if between is None:
        with_groups(study, groups, column)
    two = two_groups(study, groups, column, between)
    sides, everyone = list(two.names), np.array(study.subjects)
    members = {sides[0]: everyone[two.first].tolist(), sides[1]: everyone[two.second].tolist()}
    for name, people in members.items():
        if len(people) < FEWEST_IN_GROUP:
            raise NoValidTestError(
                f"the group {name} has only {first_few(people)}; a contrast needs "
                f"{FEWEST_IN_GROUP} people in each group"
            )
    kept = np.flatnonzero(two.first | two.second).tolist()
    study, in_first = of_subjects(two.study, kept, "in neither group"), two.first[kept]
    prepared = prepare_people(study)
    if found := stimuli.apart(
        stimuli.overall_isc(study.data, study.run_lengths), in_first, ~in_first
    ):
        raise NoValidTestError(
            f"{stimuli.describe(sides, *found)}; the stimuli would count as a difference between "
            "the groups, so analyse each group by itself, or realign them"
        )

    size, draws = min(map(len, members.values())), int(n_permutations) if rates.fwer else 0
    facts: dict[str, Any] = prepared.facts() | {"groups": sides, "n_permutations": draws}
    record = GroupDifference(**facts, evaluated_at=size)
    edges = _test(study, edge_values(study, prepared, size), in_first, record, rates, seed)
    values, coupling = coupling_values(study, prepared), None
    if values is not None:
        coupling = _test(study, values, in_first, CouplingDifference(**facts), rates, seed)
    question = Groups(between=sides, groups=members, seed=int(seed))
    return conclude(study, edges, question, tables=prepared.tables(), coupling=coupling)


def _test(
    study: Study,
    subjects: SubjectValues,
    in_first: Flags,
    record: BetweenGroups,
    rates: Rates,
    seed: int,
) -> Edges:
    columns, dof = subjects.regress(Predictors.of_subjects(in_first[:, None] * 1.0)).column(0)
    columns["effect"] = columns["estimate"]
    if subjects.scale is not None:
        columns["estimate"] = columns["effect"] * subjects.scale
        columns["stderr"] = columns["stderr"] * np.abs(subjects.scale)
    if record.n_permutations:
        # Holm's bound trusts the far tail of t, which a skewed edge in a small group can exceed.
        counted = familywise_by_permutation(
            subjects.values, in_first[subjects.order], record.n_permutations, seed
        )
        pvalues = columns["pvalue"]
        columns["pvalue_fwer"] = np.maximum(holm(pvalues, np.isfinite(pvalues).sum()), counted)
    name = "coupling" if subjects.scale is None else "edges"
    return Measure.conditional(study, name, subjects.order).edges(columns, record, rates, dof)
