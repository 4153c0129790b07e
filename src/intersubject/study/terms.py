"""Turn a formula over the participants into the predictors of a second level."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic import model_matrix
from formulaic.errors import FormulaicError
from scipy.stats import rankdata

from intersubject.arrays import Floats, Indices
from intersubject.errors import InputError
from intersubject.inference.second_level.design import Predictors
from intersubject.inference.second_level.spaces import clear_diagonal, same
from intersubject.study.formula import Factor, read_formula
from intersubject.study.select import of_subjects
from intersubject.study.study import Study
from intersubject.study.variables import Variables, pair_matrix, variables
from intersubject.wording import one_line

_CONTEXT = {"rank": rankdata, "sqrt": np.sqrt, "abs": np.abs}


@dataclass(frozen=True)
class Column:
    """One coefficient of the model.

    Attributes:
        name: The term as written, with the category in brackets if it has more than two.
        position: Where it stands among the predictors.
        kind: "subjects", one of `PAIR_FUNCTIONS`, or "pairs" for any other term of pairs.
        between: Its category and the reference category, if it is the difference of two.
        variable: The column of the participants table that it stands for alone, if any.
    """

    name: str
    position: int
    kind: str
    between: tuple[str, ...] = ()
    variable: str | None = None


@dataclass(frozen=True, eq=False)
class Terms:
    """A model of a study.

    Attributes:
        study: The subjects who have every value that the model needs.
        predictors: Its columns.
        columns: What they are, in the order of the formula.
        table: The values that were used.
    """

    study: Study
    predictors: Predictors
    columns: list[Column]
    table: pd.DataFrame


def model_terms(study: Study, formula: str, cluster: str | None, pairs: Mapping[str, Any]) -> Terms:
    """Evaluate a formula on `study.participants`, and on the user's matrices of `pairs`."""
    terms = read_formula(formula)
    factors = [factor for own in terms.values() for factor in own]
    supplied = {f"`{name}`": name for name in pairs}
    if unused := set(supplied) - {factor.code for factor in factors}:
        raise InputError(f"the matrix {supplied[min(unused)]} is not a term of the formula; add it")
    read = {code: pair_matrix(study, name, pairs[name]) for code, name in supplied.items()}
    files = [file for _, own in read.values() for file in own]
    study = replace(study, inputs=(*study.inputs, *files))

    assert study.participants is not None
    known = variables(
        study.participants,
        {name for factor in factors if factor.code not in supplied for name in factor.numbers},
        {name for factor in factors for name in factor.labels} | ({cluster} if cluster else set()),
    )
    study, kept = _complete(study, known, {supplied[code]: own[0] for code, own in read.items()})
    known = Variables(*(_rows(frame, kept) for frame in (known.values, known.labels)))
    matrices = {code: own[0][np.ix_(kept, kept)] for code, own in read.items()}
    matrices |= {f.code: _of_pairs(f, known) for f in factors if f.pair_function}

    own_terms = {n: own for n, own in terms.items() if not any(f.code in matrices for f in own)}
    subjects, columns = _subject_columns(own_terms, known)
    of_pairs: list[Floats] = []
    for term in (name for name in terms if name not in own_terms):
        kind = (len(terms[term]) == 1 and terms[term][0].pair_function) or "pairs"
        for name, matrix in _pair_columns(term, terms[term], matrices, known).items():
            columns[term] = [
                *columns.get(term, []),
                Column(name, subjects.shape[1] + len(of_pairs), kind),
            ]
            of_pairs.append(matrix)
    clusters = known.labels[cluster].cat.codes.to_numpy() if cluster else np.arange(len(kept))
    predictors = Predictors(subjects, np.reshape(of_pairs, (-1, len(kept), len(kept))), clusters)
    table = known.values.combine_first(known.labels)
    return Terms(study, predictors, [c for term in terms for c in columns[term]], table)


def _complete(study: Study, known: Variables, matrices: dict[str, Floats]) -> tuple[Study, Indices]:
    """Leave out whoever lacks a value, and say which."""
    lacks = [
        (name, own.isna()) for frame in (known.values, known.labels) for name, own in frame.items()
    ]
    for name, matrix in matrices.items():
        absent = np.isnan(matrix).sum(axis=1) == len(matrix) - 1
        if np.isnan(matrix[np.ix_(~absent, ~absent)]).any():
            raise InputError(f"the matrix {name} lacks some pairs; fill them, or exclude people")
        lacks.append((name, absent))
    kept = np.arange(len(study.subjects))
    for name, missing in lacks:
        has = np.flatnonzero(~np.asarray(missing)[kept])
        if not has.size:
            raise InputError(f"nobody who is left has a value of {name}; take it out of the model")
        study, kept = of_subjects(study, has.tolist(), f"no value of {name}"), kept[has]
    return study, kept


def _rows(frame: pd.DataFrame, kept: Indices) -> pd.DataFrame:
    frame = frame.iloc[kept]
    categorical = frame.select_dtypes("category")
    return frame.assign(**{n: own.cat.remove_unused_categories() for n, own in categorical.items()})


def _evaluate(terms: Sequence[Sequence[Factor] | str], known: Variables) -> Any:
    """Return formulaic's matrix, with an intercept."""
    codes = [own if isinstance(own, str) else ":".join(f.code for f in own) for own in terms]
    labels = sorted({n for own in terms if not isinstance(own, str) for f in own for n in f.labels})
    data = known.values.assign(**known.labels[labels])
    try:
        with np.errstate(all="ignore"):
            matrix = model_matrix(
                " + ".join(["1", *codes]), data, context=_CONTEXT, na_action="ignore"
            )
    except (FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"cannot compute the formula: {one_line(error)}") from None
    if (bad := ~np.isfinite(matrix.to_numpy(float))).any():
        row, column = np.argwhere(bad)[0]
        raise InputError(f"{matrix.columns[column]} is not a finite number for {data.index[row]}")
    return matrix


def _subject_columns(
    terms: Mapping[str, Sequence[Factor]], known: Variables
) -> tuple[Floats, dict[str, list[Column]]]:
    if not terms:
        return np.empty((len(known.values), 0)), {}
    matrix, columns = _evaluate(list(terms.values()), known), {}
    places = list(matrix.model_spec.term_indices.values())[1:]
    for (term, factors), own in zip(terms.items(), places, strict=True):
        if not own:
            raise InputError(f"{term} is the same for everyone; take it out of the formula")
        titles = [matrix.columns[place] for place in own]
        names = [term] if len(own) == 1 else [title.replace("[T.", "[") for title in titles]
        used = factors[0].numbers | factors[0].labels
        variable = min(used) if len(factors) == len(used) == 1 else None
        levels = [m[1] for title in titles if (m := re.search(r"\[T\.(.*)\]$", title))]
        source = known.labels if factors[0].labels else known.values
        others = set(map(str, source[variable].unique())) - set(levels) if variable else set()
        sides = [(level, *others) for level in levels] if len(others) == 1 else []
        columns[term] = [
            Column(name, place - 1, "subjects", between, variable)
            for name, place, between in zip(names, own, sides or [()] * len(own), strict=True)
        ]
    return matrix.to_numpy(float)[:, 1:], columns


def _of_pairs(factor: Factor, known: Variables) -> Floats:
    if factor.pair_function == "same" and factor.labels and not factor.numbers:
        return same(known.labels[min(factor.labels)].cat.codes.to_numpy())
    matrix = _evaluate([factor.argument], known)
    values = matrix.to_numpy(float)[:, 1:]
    if values.shape[1] != 1 or any(known.values[n].dtype == "category" for n in factor.numbers):
        raise InputError(f"{factor.code} needs one column of numbers; use same() for categories")
    values = values[:, 0]
    if factor.pair_function == "same":
        return same(values)
    if factor.pair_function == "similar":
        return -np.abs(np.subtract.outer(values, values))
    ranks = rankdata(values) / len(values)
    return clear_diagonal(np.minimum.outer(ranks, ranks))


def _pair_columns(
    term: str, factors: Sequence[Factor], matrices: Mapping[str, Floats], known: Variables
) -> dict[str, Floats]:
    """A factor of subjects enters a term of pairs as the sum of the two subjects' values."""
    product = reduce(np.multiply, [matrices[f.code] for f in factors if f.code in matrices])
    if not (others := [factor for factor in factors if factor.code not in matrices]):
        return {term: product}
    own = _evaluate([others], known).iloc[:, 1:]
    names = [term] if own.shape[1] == 1 else [f"{term} ({title})" for title in own]
    values = own.to_numpy(float).T
    return {name: product * np.add.outer(x, x) for name, x in zip(names, values, strict=True)}
