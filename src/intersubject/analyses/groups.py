"""Does an edge differ between two groups of people?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from intersubject.errors import NoValidTestError, check_count
from intersubject.inference.contrasts import groups as permutation
from intersubject.inference.marginal import stimuli
from intersubject.memory import require_memory
from intersubject.parallel import blas_threads_for
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.pipeline.design import GROUP
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.prepare import prepare
from intersubject.results.records.groups import GroupContrast, Groups
from intersubject.study.participants import two_groups
from intersubject.study.select import of_subjects, present_rows
from intersubject.study.variables import with_groups
from intersubject.thresholds.conditional import FEWEST_SCENE_ROWS
from intersubject.wording import first_few

_FEWEST_PERMUTATIONS = 200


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
        n_permutations: How many random divisions of the people to compare with.
        seed: Seeds the divisions.
        fdr: The false discovery rate at which differences are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        In `edges`, the first group less the second, both at the size of the smaller. A positive z
        means that the partial correlation is higher in the first.

    Raises:
        InputError: If the recordings or the groups cannot be used.
        NoValidTestError: If a group has fewer than three people, or the stimuli differ.
    """
    check_count("n_permutations", n_permutations, _FEWEST_PERMUTATIONS)
    check_count("seed", seed, 0)
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), inputs.study(subjects)
    if between is None:
        with_groups(study, groups, column)
    two = two_groups(study, groups, column, between)
    sides, everyone = list(two.names), np.array(study.subjects)
    members = {sides[0]: everyone[two.first].tolist(), sides[1]: everyone[two.second].tolist()}
    for name, people in members.items():
        if len(people) < permutation.FEWEST_SUBJECTS:
            raise NoValidTestError(
                f"the group {name} has only {first_few(people)}; a contrast needs "
                f"{permutation.FEWEST_SUBJECTS} people in each group"
            )
    kept = np.flatnonzero(two.first | two.second).tolist()
    study = of_subjects(two.study, kept, "in neither group")
    GROUP.require_whole_graph(study, "A contrast")
    isc = stimuli.overall_isc(study.data, study.run_lengths)
    if found := stimuli.apart(isc, two.first[kept], two.second[kept]):
        raise NoValidTestError(
            f"{stimuli.describe(sides, *found)}; the stimuli would count as a difference between "
            "the groups, so analyse each group by itself, or realign them"
        )
    needed = permutation.working_memory(len(kept), len(study.regions[0]), n_permutations)
    require_memory(16 * sum(subject.size for subject in study.data) + needed, "The contrast")

    prepared = prepare(study, GROUP)
    order = prepared.rows.order
    present = present_rows(study)[order].astype(float)
    together = present @ present.T
    if together.min() < FEWEST_SCENE_ROWS:
        pair = order[list(np.unravel_index(together.argmin(), together.shape))]
        raise NoValidTestError(
            f"{first_few(dict.fromkeys(study.subjects[i] for i in pair))}: only "
            f"{together.min():.0f} time points are usable, and each two people must share "
            f"{FEWEST_SCENE_ROWS}"
        )
    in_first = two.first[kept][order]
    with blas_threads_for(len(prepared.columns[0])):
        statistics = permutation.group_contrast(
            prepared.rows, in_first, together, n_permutations, seed
        )
    size = min(map(len, members.values()))
    record = GroupContrast(
        **prepared.facts(), groups=sides, evaluated_at=size, n_permutations=int(n_permutations)
    )
    question = Groups(between=sides, groups=members, seed=int(seed))
    edges = prepared.label(statistics, record, rates)
    return conclude(study, edges, question, tables=prepared.tables())
