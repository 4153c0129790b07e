import numpy as np
import pytest

from intersubject import InputError
from intersubject.simulate import design_2017, design_2021


def test_2017_design_has_its_edges_condition_number_and_unit_diagonal():
    design = design_2017(30, 12, seed=0)
    assert np.count_nonzero(design.cross_precision) == 12
    assert np.linalg.cond(design.precision) == pytest.approx(30)
    np.testing.assert_allclose(np.diag(design.precision), 1)
    assert design.cross_precision.max() == pytest.approx(design.precision[0, 1] / 2)


def test_2021_design_is_dense_within_subjects_and_sparse_between():
    design = design_2021(200, 0.08, seed=0)
    assert design.precision[:100, :100].all()
    assert (design.cross_precision != 0).mean() == pytest.approx(0.08, abs=0.01)
    graph = design.precision / design.cross_precision.max() - (
        design.groups[:, None] == design.groups
    )
    assert np.linalg.cond(graph) == pytest.approx(200)


def test_samples_have_the_standardized_cross_precision():
    design = design_2021(10, 0.3, seed=1)
    inverse = np.linalg.inv(np.corrcoef(np.hstack(design.sample(200_000, seed=2)).T))
    truth = design.standardized_cross_precision
    assert np.abs(truth - design.cross_precision).max() > 0.2
    np.testing.assert_allclose(inverse[:5, 5:], truth, atol=0.04)


@pytest.mark.parametrize(
    ("make", "d", "value", "cause"),
    [
        (design_2017, 7, 1, "even"),
        (design_2017, 6, 10, "between 0 and 9"),
        (design_2021, 6, 2, "p "),
    ],
)
def test_impossible_designs_are_refused(make, d, value, cause):
    with pytest.raises(InputError, match=cause):
        make(d, value)
