from itertools import islice

import numpy as np

import intersubject as isa
from benchmarks.admm import admm_steps
from benchmarks.speed.problems import correlation, planted_pair


def test_the_papers_admm_reaches_our_solution():
    matrix, groups, _ = correlation(*planted_pair(200, 6, 2))
    expected = isa.strings(matrix, groups, 0.1, 1e-9).theta.toarray()
    assert expected.any()
    actual = next(islice(admm_steps(matrix, groups, 0.1, rho=1.0), 1000, None))
    np.testing.assert_allclose(actual, expected, atol=1e-6)
