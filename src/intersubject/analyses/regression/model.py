"""The model of subjects and pairs, from a formula to named tests."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from intersubject.analyses.regression.checks import check_size, unlike_groups, within_clusters
from intersubject.analyses.regression.examples import scatters
from intersubject.arrays import Floats
from intersubject.errors import InputError, NoValidTestError, check_choice
from intersubject.inference.second_level.design import Predictors
from intersubject.inference.second_level.model import Fit
from intersubject.inference.second_level.run import regress_pairs
from intersubject.pipeline.analysis import Analysis
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.measures import MEASURES, Measure
from intersubject.pipeline.subject_values import coupling_values, edge_values, prepare_people
from intersubject.results.records.regression import Coefficient, Regression
from intersubject.study.dyads import refuse_dyads
from intersubject.study.participants import with_participants
from intersubject.study.scores import matched_study
from intersubject.study.study import Study
from intersubject.study.terms import model_terms
from intersubject.thresholds import regression as thresholds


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
        >>> import intersubject as isa
        >>> rng = np.random.default_rng(0)
        >>> age, film = rng.uniform(8, 18, 30), rng.normal(size=(200, 1))
        >>> subjects = [rng.normal(size=(200, 3)) + film * [years / 20, 0.5, 0] for years in age]
        >>> model = isa.regress(subjects, pd.DataFrame({"age": age}), "age")
        >>> model.tests["age"].pvalue.argmin().item()
        0

    References:
        Chen, Taylor, Shin, Reynolds and Cox (2017), NeuroImage 147, 825–840.
    """
    refuse_dyads(subjects)
    check_choice("measure", measure, (*MEASURES, "edges", "coupling"))
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), with_participants(inputs.study(subjects), participants)
    terms = model_terms(matched_study(study, "A model"), formula, cluster, pairs or {})
    if measure not in MEASURES and len(terms.predictors.pairs):
        raise InputError(f"{measure} has no value for a pair; use terms of pairs with 'isfc'")
    check_size(terms, cluster)
    untested = unlike_groups(terms)
    predictors = within_clusters(terms.predictors) if cluster else terms.predictors
    source, fit, means, values = _fit(terms.study, measure, predictors)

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
        points += scatters(column, edges, predictors, source, values, means)
    if not tests:
        raise NoValidTestError("{} cannot be tested: {}".format(*min(untested.items())))
    added = f"same({cluster})" if predictors is not terms.predictors else None
    question = Regression(formula=formula, cluster=cluster, added=added, untested=untested)
    tables = {
        "participants": terms.table.reset_index(names="subject", allow_duplicates=True),
        "examples": pd.concat(points, ignore_index=True),
    }
    arrays = {"subject_values": source.in_study_order(means.T)}
    return source.conclude(next(iter(tests.values())), question, tables, arrays, tests)


def _fit(study: Study, name: str, predictors: Predictors) -> tuple[Measure, Fit, Floats, Any]:
    """Return the measure, its fit, test × subject values, and the pairs' values if it has any."""
    if name in MEASURES:
        source = Measure.of(study, name)
        pairs = source.pairs()
        return source, *regress_pairs(pairs, predictors.among(source.order)), pairs
    prepared = prepare_people(study)
    if name == "edges":
        size = min(thresholds.EDGE_GROUP_SIZE, len(study.subjects) // 2)
        subjects = edge_values(study, prepared, size)
    elif (coupling := coupling_values(study, prepared)) is not None:
        subjects = coupling
    else:
        raise NoValidTestError("these recordings allow no test of coupling; use another measure")
    source = Measure.conditional(study, name, subjects.order)
    return source, subjects.regress(predictors), subjects.values, None
