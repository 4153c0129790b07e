"""A change to the code's structure must not change what the released tests compute."""

from pathlib import Path

import numpy as np
import pytest

from tests.released.cases import CASES

RECORDED = np.load(Path(__file__).with_name("zscores.npz"))
# These draw subjects, whom the first release put in another order, so the draws differ.
REDRAWN = {"isc-bootstrap", "isc-permutation"}


@pytest.mark.parametrize("name", CASES)
def test_zscores_are_those_of_the_first_release(name):
    tolerance = 0.3 if name in REDRAWN else 1e-4
    np.testing.assert_allclose(CASES[name]().zscore, RECORDED[name], atol=tolerance)
