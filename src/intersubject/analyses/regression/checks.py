"""What a model needs of its people before it can be trusted."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.marginal import stimuli
from intersubject.inference.second_level.design import Design, Predictors
from intersubject.inference.second_level.spaces import same
from intersubject.study.terms import Terms
from intersubject.thresholds import regression as thresholds
from intersubject.thresholds.marginal import FEWEST_IN_GROUP
from intersubject.wording import first_few


def check_size(terms: Terms, cluster: str | None) -> None:
    """Refuse too few people or clusters, and terms that cannot be told apart."""
    predictors = terms.predictors
    n_people, n_clusters = len(predictors.subjects), len(set(predictors.clusters))
    needed = thresholds.FEWEST_FOR_PAIRS if len(predictors.pairs) else thresholds.FEWEST_PEOPLE
    if n_people < (least := max(needed, predictors.n_columns + 1 + thresholds.FEWEST_RESIDUALS)):
        raise NoValidTestError(
            f"a model with {first_few(column.name for column in terms.columns)} needs {least} "
            f"people with all their values, and there are {n_people}"
        )
    if n_clusters < needed:
        raise NoValidTestError(
            f"{cluster} has {n_clusters} clusters, and this model needs {needed}; make it a term "
            f"of the formula instead: C({cluster})"
        )
    estimable = Design.of(predictors).estimable
    if tied := [column.name for column in terms.columns if not estimable[column.position]]:
        fault = "cannot be told apart; take one" if len(tied) > 1 else "does not vary; take it"
        raise InputError(f"{first_few(tied)} {fault} out of the formula")


def within_clusters(predictors: Predictors) -> Predictors:
    """Twins resemble each other and share their age, which a term of pairs must not be given."""
    if not len(predictors.pairs):
        return predictors
    wider = replace(
        predictors, pairs=np.concatenate([predictors.pairs, [same(predictors.clusters)]])
    )
    return wider if Design.of(wider).estimable.all() else predictors


def unlike_groups(terms: Terms) -> dict[str, str]:
    """Find terms whose categories had different stimuli, and refuse them unless modelled as such.

    Such a term would favour the larger group, whose members have more partners like themselves.
    """
    grouping = [
        c
        for c in terms.columns
        if c.variable and (c.between or terms.table[c.variable].nunique() == 2)
    ]
    if not grouping:
        return {}
    isc = stimuli.overall_isc(terms.study.data, terms.study.run_lengths)
    untested: dict[str, str] = {}
    for variable in dict.fromkeys(column.variable for column in grouping):
        labels = terms.table[variable]
        levels = [name for name, count in labels.value_counts().items() if count >= FEWEST_IN_GROUP]
        compared = list(combinations(levels, 2))
        for two in compared:
            first, second = (np.asarray(labels == level) for level in two)
            if found := stimuli.apart(isc, first, second, len(compared)):
                why = stimuli.describe(two, *found)
                if not any(
                    np.array_equal(same(labels.to_numpy()), own) for own in terms.predictors.pairs
                ):
                    raise NoValidTestError(
                        f"{why}; add same({variable}) to test other terms, or compare the groups' "
                        "own ISC with isc_test (isc --groups)"
                    )
                untested |= {c.name: why for c in grouping if c.variable == variable}
                break
    return untested
