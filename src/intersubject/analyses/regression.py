"""How does synchrony depend on age, diagnosis, behaviour or kinship?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.marginal import stimuli
from intersubject.inference.second_level.design import Design, Predictors
from intersubject.inference.second_level.run import regress_pairs
from intersubject.inference.second_level.spaces import same
from intersubject.pipeline.analysis import Analysis
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.measures import Measure, strongest_tests
from intersubject.results.edges import Edges
from intersubject.results.records.measures import N_SHOWN
from intersubject.results.records.regression import Coefficient, Regression
from intersubject.study.participants import with_participants
from intersubject.study.terms import Column, Terms, model_terms
from intersubject.thresholds import regression as thresholds
from intersubject.thresholds.marginal import FEWEST_IN_GROUP
from intersubject.wording import first_few

_MOST_POINTS = 1500


def regress(
    subjects: Any,
    participants: Any,
    formula: str,
    *,
    measure: str = "isc",
    cluster: str | None = None,
    pairs: Mapping[str, Any] | None = None,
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
    """Test how synchrony depends on what is known of the subjects, and of pairs of them.

    The options from `mask` on are those of `as_study`.

    Args:
        subjects: Everyone's recordings of one stimulus, as in `analyze`.
        participants: A DataFrame or a file with a row for each subject, matched by name, or by
            position if the subjects have no names. Whoever lacks a value is left out, and listed.
        formula: The terms, such as "age * sex + motion". Text columns are categories, and `C(x)`
            makes numbers so. Terms of pairs are `similar(x)`, which is −|x_i − x_l|;
            `anna_karenina(x)`, the lower of the two ranks; `same(x)`; and the names in `pairs`.
        measure: "isc", "isfc", "networks" (mean ISFC between networks), "edges" (conditional
            edges) or "coupling". The last two take no terms of pairs.
        cluster: A column that names families or sites, whose members need not be independent.
        pairs: Symmetric subject × subject matrices by name: arrays in the subjects' order, or
            DataFrames or files with the subjects' names on both sides.
        fdr: The false discovery rate of each term.
        fwer: A family-wise error rate to use instead.

    Returns:
        `tests` has an `Edges` for each term, and `edges` is the first. An `estimate` is the change
        in a pair's Fisher z for one more unit in one of its two people, or in the pair's own term.
        `arrays["subject_values"]` is subject × test: each subject's mean over their partners.

    Raises:
        InputError: If the recordings, the table or the formula cannot be used.
        NoValidTestError: If there are too few people or clusters, or groups had different stimuli.

    Examples:
        >>> import numpy as np, pandas as pd
        >>> from intersubject.analyses.regression import regress
        >>> rng = np.random.default_rng(0)
        >>> age, film = rng.uniform(8, 18, 30), rng.normal(size=(200, 1))
        >>> subjects = [rng.normal(size=(200, 3)) + film * [years / 20, 0.5, 0] for years in age]
        >>> model = regress(subjects, pd.DataFrame({"age": age}), "age")
        >>> model.tests["age"].pvalue.argmin().item()
        0

    References:
        Chen, Taylor, Shin, Reynolds and Cox (2017), NeuroImage 147, 825–840.
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), with_participants(inputs.study(subjects), participants)
    terms = model_terms(study, formula, cluster, pairs or {})
    _check_size(terms, cluster)
    source = Measure.of(terms.study, measure)
    untested = _unlike_groups(terms)
    predictors = _within_clusters(terms.predictors) if cluster else terms.predictors
    values = source.pairs()
    fit, means = regress_pairs(values, predictors.among(source.order))

    tests, points = {}, []
    for column in (column for column in terms.columns if column.name not in untested):
        columns, dof = fit.column(column.position)
        if dof is None:
            untested[column.name] = "it rests on one person or cluster, or nobody's signal varies"
            continue
        record = Coefficient(
            measure=measure,
            n_subjects=len(source.order),
            term=column.name,
            kind=column.kind,
            levels=list(column.between),
            cluster=cluster,
            n_clusters=len(set(predictors.clusters)) if cluster else None,
        )
        tests[column.name] = edges = source.edges(columns, record, rates, dof)
        points += _scatters(column, edges, predictors.among(source.order), source, values, means)
    if not tests:
        raise NoValidTestError("{} cannot be tested: {}".format(*min(untested.items())))
    added = f"same({cluster})" if predictors is not terms.predictors else None
    question = Regression(formula=formula, cluster=cluster, added=added, untested=untested)
    tables = {
        "participants": terms.table.reset_index(names="subject", allow_duplicates=True),
        "strongest": pd.concat(points, ignore_index=True),
    }
    arrays = {"subject_values": source.in_study_order(means.T)}
    return source.conclude(next(iter(tests.values())), question, tables, arrays, tests)


def _check_size(terms: Terms, cluster: str | None) -> None:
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


def _within_clusters(predictors: Predictors) -> Predictors:
    """Twins resemble each other and share their age, which a term of pairs must not be given."""
    if not len(predictors.pairs):
        return predictors
    wider = replace(
        predictors, pairs=np.concatenate([predictors.pairs, [same(predictors.clusters)]])
    )
    return wider if Design.of(wider).estimable.all() else predictors


def _unlike_groups(terms: Terms) -> dict[str, str]:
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
        for two in combinations(levels, 2):
            if found := stimuli.apart(isc, *(np.asarray(labels == level) for level in two)):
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


def _scatters(
    column: Column,
    edges: Edges,
    predictors: Predictors,
    source: Measure,
    values: Any,
    means: Floats,
) -> list[pd.DataFrame]:
    """Return the points behind a term's strongest tests: subjects, or a sample of the pairs."""
    shown, frames = strongest_tests(edges, N_SHOWN), []
    people = np.array(source.study.subjects)[source.order]
    for test, name in zip(shown, source.test_names(shown), strict=True):
        if column.kind == "subjects":
            who, x, y = people, predictors.subjects[:, column.position], means[test]
        else:
            first, second = np.triu_indices(len(people), 1)
            x = predictors.pairs[column.position - predictors.subjects.shape[1]][first, second]
            kept = _sample(x)
            first, second, x = first[kept], second[kept], x[kept]
            who = np.strings.add(np.strings.add(people[first], " – "), people[second])
            y = values.one(*(axis[test] for axis in source.index))[first, second]
        frames.append(
            pd.DataFrame(
                {"term": column.name, "test": name, "who": who, "predictor": x, "value": y}
            )
        )
    return frames


def _sample(x: Floats) -> Any:
    """Return positions of some values, among which a rare one, such as being twins, survives."""
    order = np.random.default_rng(0).permutation(len(x))
    if len(levels := np.unique(x)) > 10:
        return order[:_MOST_POINTS]
    return np.concatenate(
        [order[x[order] == level][: _MOST_POINTS // len(levels)] for level in levels]
    )
