"""A change to the code's structure must not change what the released tests compute."""

from pathlib import Path

import numpy as np
import pytest

from tests.released.cases import CASES

RECORDED = np.load(Path(__file__).with_name("zscores.npz"))
# The first release put subjects and dyads in another order. That changes which subjects are drawn,
# and which rows are neighbours where dyads are joined.
REORDERED = {"isc-bootstrap": 0.3, "isc-permutation": 0.3, "dyads": 0.05}


@pytest.mark.parametrize("name", [name for name in CASES if name != "isfc"])
def test_zscores_are_those_of_the_first_release(name):
    tolerance = REORDERED.get(name, 1e-4)
    np.testing.assert_allclose(CASES[name]().zscore, RECORDED[name], atol=tolerance)


def test_isfc_keeps_its_diagonal_and_only_ever_lowers_the_other_zscores():
    # Edges now allow for regions that follow unrelated parts of the stimulus.
    found, recorded = CASES["isfc"]().zscore, RECORDED["isfc"]
    np.testing.assert_allclose(found.diagonal(), recorded.diagonal(), atol=1e-4)
    assert (np.abs(found) <= np.abs(recorded) + 1e-4).all()
