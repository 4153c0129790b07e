"""From what a caller passed to a study of each dyad."""

from collections.abc import Sequence
from typing import Any

from intersubject.errors import InputError
from intersubject.pipeline.inputs import Inputs
from intersubject.study.dyads import UNNAMED_ROLES, by_name
from intersubject.study.heads import two_heads
from intersubject.study.study import Study


def dyad_studies(
    dyads: Any, roles: Sequence[str], inputs: Inputs
) -> tuple[dict[str, Study], Sequence[str]]:
    """Return each dyad by name, and the roles, which the recordings name if the caller did not."""
    if isinstance(roles, str) or len(roles) != 2 or roles[0] == roles[1]:
        raise InputError(f"roles must be two different names, not {roles!r}")
    named, studies = by_name(dyads), {}
    roles = tuple(map(str, roles))
    for name, dyad in named.items():
        try:
            study = inputs.aligned(dyad, min_subjects=1)
            if len(study.subjects) == 1:
                study = two_heads(study, roles)
                # Later dyads are then split by the same marks, in the same order.
                roles = study.subjects if roles == UNNAMED_ROLES else roles
        except InputError as error:
            among = f" of {len(named)} recordings" * (
                len(named) > 1 and isinstance(dyad, list) and len(dyad) == 1
            )
            raise InputError(f"dyad {name}{among}: {error}") from None
        if len(study.subjects) != 2:
            raise InputError(f"dyad {name} has {len(study.subjects)} recordings; give it two")
        studies[name] = inputs.cleaned(study)
    return studies, roles
