"""What every analysis gets from the pipeline."""

import json

import numpy as np
import pandas as pd
import pytest

import intersubject as isa

EVENTS = pd.DataFrame({"onset": [0, 300], "duration": 300, "trial_type": ["day", "night"]})
AGES = ["age8"] * 4 + ["age12"] * 4
ANALYSES = {
    "group": isa.analyze,
    "group edges": isa.infer_group_edges,
    "pair": lambda s, **options: isa.infer_edges(*s[:2], **options),
    "isc": isa.isc_test,
    "isfc": isa.isfc_test,
    "scenes": lambda s, **options: isa.analyze_scenes(s, EVENTS, **options),
    "conditions": lambda s, **options: isa.contrast_conditions(s, events=EVENTS, **options),
    "groups": lambda s, **options: isa.contrast_groups(s, AGES, **options),
    "dyads": lambda s, **options: isa.analyze_dyads([tuple(s[:2])], **options),
    "lags": lambda s, **options: isa.scan_lags([tuple(s[:2])], 1, **options),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_options_checks_and_omissions_reach_the_folder(name, tmp_path, monkeypatch):
    monkeypatch.setattr("intersubject.report.page.render_report", lambda _: "")
    subjects = isa.simulate.fmri_subjects(8, 300, 6, n_edges=4).subjects
    for subject in subjects:
        subject[:, 4], subject[:, 5] = subject[:, 3], 1.0
    ANALYSES[name](subjects, trim=4, tr=2, fdr=None, fwer=0.01).save(tmp_path)

    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["trimmed"], summary["tr"], summary["settings"]["fwer"]) == ([4], 2, 0.01)
    assert summary["rows"]["recorded"] == 296
    left_out = {item["name"] for item in summary["dropped"] if item["what"] == "region"}
    assert left_out == ({"5"} if name in ("isc", "isfc") else {"4", "5"})
    checks = isa.load(tmp_path).tables["subjects"]
    assert checks["subject"].tolist() == summary["subjects"]


def test_groups_are_ordered_alike_in_every_test():
    subjects = isa.simulate.fmri_subjects(8, 400, 6, n_edges=6, strength=0.49).subjects
    noise = np.random.default_rng(0).standard_normal((4, 400, 6))
    subjects[:4] = list(subjects[:4] + 2 * noise)
    plain = isa.isc_test(subjects, "permutation", groups=AGES)
    conditional = isa.contrast_groups(subjects, AGES).edges
    assert plain.record.between == conditional.record.between == ["age8", "age12"]
    assert plain.zscore.mean() < 0 and np.diag(conditional.zscore).mean() < 0


def test_columns_say_which_correlation_they_hold():
    subjects = isa.simulate.fmri_subjects(6, 100, 4, n_edges=2).subjects
    assert "leave_one_out_isc" in isa.isc_test(subjects).to_frame()
    edges = isa.isfc_test(subjects, pairwise=True)
    assert "pairwise_isfc" in edges.to_frame()
    with pytest.raises(AttributeError, match="pairwise ISFC; use `effect`"):
        _ = edges.partial_correlation
