"""The identities that the method rests on, at the population covariance."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import intersubject as isa

WIDTH = 12
GROUPS = np.repeat([0, 1], WIDTH)


@pytest.fixture(params=[1, 2, 4])
def model(request):
    """A precision matrix with dense within blocks and a few cross edges, and its covariance."""
    rng = np.random.default_rng(request.param)
    roots = rng.standard_normal((2, WIDTH, WIDTH))
    precision = block_diag(*(roots @ roots.mT / WIDTH + np.eye(WIDTH)))
    rows, columns = (rng.choice(WIDTH, request.param, replace=False) for _ in range(2))
    precision[rows, WIDTH + columns] = precision[WIDTH + columns, rows] = 0.6
    return precision, np.linalg.inv(precision), np.concatenate([rows, WIDTH + columns])


def test_theta_keeps_the_cross_block_and_lives_on_the_active_nodes(model):
    precision, covariance, active = model
    within = covariance * (GROUPS[:, None] == GROUPS)
    theta = precision - np.linalg.inv(within)
    np.testing.assert_allclose(covariance @ theta @ within + covariance - within, 0, atol=1e-12)

    estimate = isa.strings(covariance, GROUPS, 1e-7, tol=1e-5).theta.toarray()
    np.testing.assert_allclose(estimate, theta, atol=1e-5)
    np.testing.assert_allclose(estimate[:WIDTH, WIDTH:], precision[:WIDTH, WIDTH:], atol=1e-5)
    support, edges = np.abs(theta) > 1e-10, len(active) // 2
    assert 2 * edges < support.sum() <= 2 * edges**2 + 2 * edges
    assert set(np.flatnonzero(support.any(axis=1))) == set(active)


def test_any_set_holding_the_active_nodes_gives_the_cross_block(model):
    precision, covariance, active = model

    def error(nodes):
        # Each subject also adds one linear combination of their own regions.
        mixtures = block_diag(*np.random.default_rng(0).standard_normal((2, 1, WIDTH)))
        basis = np.vstack([np.eye(2 * WIDTH)[nodes], mixtures])
        inverse = np.linalg.inv(basis @ covariance @ basis.T)[:-2, :-2]
        cross = GROUPS[nodes, None] != GROUPS[nodes]
        return np.abs(inverse - precision[np.ix_(nodes, nodes)])[cross].max()

    nodes = np.union1d(active, [0, 5, WIDTH + 1, WIDTH + 7])
    assert error(nodes) < 1e-12
    assert error(np.setdiff1d(nodes, active[0])) > 1e-3
