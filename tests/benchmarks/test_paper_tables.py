import numpy as np
import pytest

from benchmarks.paper import cells, columns, results
from benchmarks.paper.figures import save_figures
from benchmarks.paper.tables import log_log_slope, tables
from intersubject.errors import ConvergenceError
from intersubject.simulate import factor_covariance


@pytest.fixture(autouse=True)
def empty_output(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "OUTPUT", tmp_path)


def test_strings_reaches_the_published_auc_and_the_report_shows_both(tmp_path):
    cell = cells.CELLS_2021[0]
    results.run("strings", cell, 5, afresh=False)
    assert np.mean(results.measured("strings", cell, "auc")) == pytest.approx(0.997, abs=0.02)
    assert "**.997**" in tables()["AUC"]
    assert "At least 5 repetitions" in tables()["AUC"]
    save_figures(tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_the_error_falls_as_the_root_of_n(monkeypatch):
    monkeypatch.setattr(cells, "GROWTH", cells.GROWTH[1:4])
    for cell in cells.GROWTH:
        results.run("strings", cell, 3, afresh=False)
    assert log_log_slope("C = 1")[0] == pytest.approx(-0.5, abs=0.08)


def test_failures_are_kept_and_shown_until_a_column_is_run_afresh(monkeypatch):
    def fail(draw):
        raise ConvergenceError("stuck")

    cell = cells.CELLS_2017[0]
    with monkeypatch.context() as patch:
        patch.setitem(columns.COLUMNS, "graphical-lasso", (fail, [cell]))
        results.run("graphical-lasso", cell, 1, afresh=False)
    results.run("graphical-lasso", cell, 3, afresh=False)
    assert "(1 failed)" in tables()["F-score"]
    results.run("graphical-lasso", cell, 3, afresh=True)
    assert "failed" not in tables()["F-score"]


def test_the_factor_design_keeps_each_subjects_covariance():
    design = cells.factor_design(40, 10, 0.7, np.random.default_rng(0))
    np.testing.assert_allclose(design.covariance[:20, :20], factor_covariance(20), atol=1e-9)
    assert np.count_nonzero(design.cross_precision) == 10
