"""From what a caller passed to a study of each dyad."""

from collections.abc import Sequence
from typing import Any

from intersubject.errors import InputError
from intersubject.pipeline.inputs import Inputs
from intersubject.study.dyads import UNNAMED_ROLES, Dyads, by_name, gathered
from intersubject.study.heads import two_heads
from intersubject.study.ranks import skewed_channels, with_normal_scores
from intersubject.study.study import Study


def as_dyads(dyads: Any, roles: Sequence[str], inputs: Inputs) -> Dyads:
    """Return one set of dyads, checked against each other."""
    (studies,), roles = dyad_studies([dyads], roles, inputs)
    return gathered(studies, roles)


def dyad_studies(
    sets: Sequence[Any], roles: Sequence[str], inputs: Inputs
) -> tuple[list[dict[str, Study]], Sequence[str]]:
    """Return each set's dyads by name, and the roles, which the recordings may name."""
    if isinstance(roles, str) or len(roles) != 2 or roles[0] == roles[1]:
        raise InputError(f"roles must be two different names, not {roles!r}")
    roles = tuple(map(str, roles))
    found: list[dict[str, Study]] = []
    for dyads in sets:
        named = by_name(dyads)
        found.append({})
        for name, dyad in named.items():
            found[-1][name], roles = _pair(dyad, roles, inputs, name, len(named))
    # Ranks come first: a line that is fitted to a burst would spread it over the quiet moments.
    skewed = skewed_channels([study for studies in found for study in studies.values()])
    return [
        {name: inputs.cleaned(with_normal_scores(study, skewed)) for name, study in studies.items()}
        for studies in found
    ], roles


def _pair(
    dyad: Any, roles: tuple[str, ...], inputs: Inputs, name: str, count: int
) -> tuple[Study, tuple[str, ...]]:
    where = f"dyad {name}"
    try:
        study = inputs.aligned(dyad, min_subjects=1)
        if len(study.subjects) == 1:
            where = f"{name} of the {count} recordings" if count > 1 else where
            study = two_heads(study, roles)
            # Later dyads are then split by the same marks, in the same order.
            roles = study.subjects if roles == UNNAMED_ROLES else roles
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if len(study.subjects) != 2:
        raise InputError(f"{where} has {len(study.subjects)} recordings; give it two")
    return study, roles
