import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from intersubject.errors import InputError
from intersubject.study.read import read_study


def series(seed, rows=30):
    values = np.random.default_rng(seed).normal(size=(rows, 3)).round(4)
    return pd.DataFrame(values, columns=["v1", "mt", "a1"])


def write(path, frame, index=False, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, sep="\t", index=index, **options)
    return path


def files(folder, *names):
    return [write(folder / f"{name}.tsv", series(seed)) for seed, name in enumerate(names)]


def censored(study):
    return [np.flatnonzero(np.isnan(values).all(axis=1)).tolist() for values in study.data]


@pytest.mark.parametrize(
    "style", ["sub-{}_task-film_run-{:02}_bold", "{}_run{}", "{}/run-{}", "part-{}_session1_run{}"]
)
def test_runs_are_paired_by_name(tmp_path, style):
    paths = files(
        tmp_path, *(style.format(s, r) for s, r in [("b", 10), ("a", 2), ("b", 2), ("a", 10)])
    )
    calls = []
    study = read_study(paths, progress=lambda *counts: calls.append(counts))
    assert [name[-1] for name in study.subjects] == ["b", "a"]
    assert (study.run_names, calls[-1]) == (("run-2", "run-10"), (4, 4))
    assert_allclose(study.data[0], pd.concat([series(2), series(0)]))
    assert study.inputs[0].sha256 == hashlib.sha256(paths[0].read_bytes()).hexdigest()


def test_a_missing_run_costs_the_run_or_the_subject_whichever_is_less(tmp_path):
    for subjects, runs, lost in (3, 4, ("run", "run-1")), (6, 2, ("subject", "sub-0")):
        names = [f"sub-{s}_run-{r + 1}" for s in range(subjects) for r in range(runs)]
        study = read_study(files(tmp_path, *names[1:]))
        assert [(item.what, item.name) for item in study.dropped] == [lost]


def test_sessions_pair_runs_only_if_someone_has_several(tmp_path):
    assert read_study(files(tmp_path, "sub-1_ses-may", "sub-2_ses-june")).run_lengths == (30,)
    paths = files(tmp_path, "sub-1_ses-a", "sub-1_ses-b", "sub-2_ses-a", "sub-2_ses-b")
    assert read_study(paths).run_names == ("ses-a", "ses-b")
    assert_allclose(read_study(paths, select={"ses": "b"}).data[1], series(3))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["sub-1_task-film", "sub-2_task-rest"], r"tasks \(film, rest\).*--task"),
        (["sub-1_seg-A", "sub-2_atlas-B"], r"atlases \(A, B\).*--atlas"),
        (["sub-1_desc-gsr", "sub-2"], r"variants \(gsr, none\).*--denoise"),
        (["sub-1_space-A", "sub-2_space-B"], "--select space"),
        (["sub-1_run-1", "sub-2_run-2"], "no run or epoch is common"),
        (["sub-1_rest", "sub-1_film", "sub-2_rest"], "both sub-1's"),
    ],
)
def test_different_data_are_never_mixed(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        read_study(files(tmp_path, *names))


def test_bad_sets_of_files_name_the_file(tmp_path):
    (good,) = files(tmp_path, "good")
    cases = {
        "same recording": series(0).iloc[:, ::-1],
        "31 rows": series(1, 31),
        "no regions in common": series(1).add_prefix("x"),
        "empty row": series(1, 31).mask(series(1, 31).index.to_series() == 4, axis=0),
    }
    for cause, frame in cases.items():
        with pytest.raises(InputError, match=rf"bad\.tsv.*{cause}"):
            read_study([good, write(tmp_path / "bad.tsv", frame)])
    for other, cause in (good, "given twice"), (tmp_path / "gone.csv", "no such file"):
        with pytest.raises(InputError, match=cause):
            read_study([good, other])


def test_empty_rows_below_a_table_are_cut_only_if_others_lack_them(tmp_path):
    padded = write(tmp_path / "a.tsv", series(0).reindex(range(32)))
    assert read_study([padded, write(tmp_path / "b.tsv", series(1))]).run_lengths == (30,)
    assert censored(read_study([padded, write(tmp_path / "b.tsv", series(1, 32))])) == [
        [30, 31],
        [],
    ]


def test_a_time_column_puts_deleted_rows_back(tmp_path):
    paths = [
        write(
            tmp_path / f"{seed}.tsv", series(seed).assign(seconds=np.arange(30) * 0.72).drop(gone)
        )
        for seed, gone in enumerate([[3, 4], [0, 20]])
    ]
    assert censored(read_study(paths)) == [[3, 4], [0, 20]]


def test_a_long_table_is_split_by_subject_and_run(tmp_path):
    parts = [series(2 * s + r).assign(subject=f"p{s}", run=r + 1) for s in (0, 1) for r in (0, 1)]
    study = read_study(write(tmp_path / "all.tsv", pd.concat(parts), index=True))
    assert (study.subjects, study.run_names) == (("p0", "p1"), ("run-1", "run-2"))
    assert_allclose(study.data[1], pd.concat([series(2), series(3)]))


@pytest.mark.parametrize(
    ("name", "ids", "option"),
    [
        ("", [f"m{i}" for i in range(30)], None),
        ("mouse_id", range(30), None),
        ("tag", np.arange(30) ** 2, "tag"),
    ],
)
def test_samples_are_matched_by_id(tmp_path, name, ids, option):
    genes = series(0).set_axis(ids).assign(diet=["fish", "sun"] * 15)
    lipids = series(1).set_axis(ids).add_prefix("C")
    tables = {"genes": genes, "lipids": lipids[2:].sample(frac=1, random_state=0)}
    paths = [
        write(tmp_path / f"{k}.tsv", v, index=True, index_label=name) for k, v in tables.items()
    ]
    study = read_study(paths, match_regions=False, id_column=option)
    assert_allclose(study.data, [series(0)[2:], series(1)[2:]])
    assert "no match for the IDs" in study.dropped[0].reason


def test_confound_and_censor_files_go_to_the_subject_that_they_name(tmp_path):
    paths = files(tmp_path, "sub-1", "sub-2")
    keep = [
        write(tmp_path / f"sub-{s}_censor.1D", pd.DataFrame(1 * (np.arange(30) != s)), header=False)
        for s in (2, 1)
    ]
    assert censored(read_study(paths, mask=keep)) == [[1], [2]]
    study = read_study(paths, confounds=[write(tmp_path / "luminance.tsv", series(9)[["v1"]])])
    assert_allclose(study.data[1].T @ series(9)["v1"], 0, atol=1e-10)
    outliers = pd.DataFrame({"framewise_displacement": [0, 1] * 15})
    with pytest.raises(InputError, match="1 to keep"):
        read_study(paths, mask=write(tmp_path / "flags.tsv", outliers))


def xcp(folder, subject, flagged, *, deleted=True, dummies=0, task="film", atlas="seg-4S156"):
    start = folder / f"sub-{subject}/func/sub-{subject}_task-{task}_run-1"
    flags = pd.DataFrame({"framewise_displacement": np.isin(range(30), flagged) * 1})[dummies:]
    frame = series(subject).assign(poor=np.nan)[dummies:]
    name = f"{start.name}_space-MNI_{atlas}_stat-mean_timeseries"
    path = write(
        start.with_name(f"{name}.tsv"), frame.drop(flagged) if deleted else frame, na_rep="n/a"
    )
    path.with_suffix(".json").write_text(json.dumps({"RepetitionTime": 0.8}))
    write(start.with_name(f"{start.name}_outliers.tsv"), flags)
    quality = pd.DataFrame({"num_dummy_volumes": [dummies]})
    write(start.with_name(f"{start.name}_space-MNI_desc-linc_qc.tsv"), quality)


def test_xcp_d_rows_go_back_on_stimulus_time(tmp_path):
    xcp(tmp_path, 1, [5, 6])
    xcp(tmp_path, 2, [9], dummies=1, atlas="atlas-4S156")
    xcp(tmp_path, 3, [20], deleted=False)
    study = read_study(tmp_path)
    assert (censored(study), study.tr) == ([[5, 6], [0, 9], [20]], 0.8)
    assert_allclose(study.data[1][10:, :3], series(2)[10:])
    assert study.dropped[0].name == "poor"

    xcp(tmp_path, 1, [5, 6], atlas="seg-Glasser")
    xcp(tmp_path, 1, [], task="rest")
    with pytest.raises(InputError, match=r"--task.*--atlas"):
        read_study(tmp_path)
    assert censored(read_study(tmp_path, task="film", atlas="4S156")) == censored(study)
    with pytest.raises(InputError, match="no file has task-music; the files have film, rest"):
        read_study(tmp_path, task="music")


def test_xcp_d_is_refused_without_matching_outliers_though_lengths_agree(tmp_path):
    xcp(tmp_path, 1, [5])
    xcp(tmp_path, 2, [9])
    outliers = next(tmp_path.rglob("sub-2*_outliers.tsv"))
    write(outliers, pd.DataFrame({"framewise_displacement": [0] * 30}))
    with pytest.raises(InputError, match=r"29 rows.*keeps 30"):
        read_study(tmp_path)
    outliers.unlink()
    with pytest.raises(InputError, match=r"sub-2.*outliers\.tsv"):
        read_study(tmp_path)


def giga(folder, subject, scrubbed=0, unsteady=0):
    description = {"GeneratedBy": [{"Name": "giga_connectome"}]}
    (folder / "dataset_description.json").write_text(json.dumps(description))
    start = folder / f"sub-{subject}/func/sub-{subject}_task-film"
    frame = series(subject).set_axis(range(3), axis=1)[scrubbed + unsteady :]
    write(start.with_name(f"{start.name}_seg-MIST_desc-denoiseSimple_timeseries.tsv"), frame)
    sidecar = start.with_name(f"{start.name}_desc-denoiseSimple_timeseries.json")
    metadata = {
        "NumberOfVolumesDiscardedByMotionScrubbing": scrubbed,
        "NumberOfVolumesDiscardedByNonsteadyStatesDetector": unsteady,
        "SamplingFrequency": 0.5,
    }
    sidecar.write_text(json.dumps(metadata))
    return sidecar


def test_giga_connectome_is_aligned_unless_it_was_scrubbed(tmp_path):
    giga(tmp_path, 1, unsteady=2)
    sidecar = giga(tmp_path, 2)
    study = read_study(tmp_path)
    assert (censored(study), study.tr) == ([[0, 1], []], 2)
    sidecar.unlink()
    with pytest.raises(InputError, match="sidecar"):
        read_study(tmp_path)
    for subject in 1, 2:
        giga(tmp_path, subject, scrubbed=3)
    with pytest.raises(InputError, match="even if their lengths match"):
        read_study(tmp_path)


@pytest.mark.parametrize(
    "table",
    ["index,name\n2,=1+1\n1,<b>x\n3,c\n", "<b>x\n=1+1\nc\n", "1\t<b>x\n2\t=1+1\n3\tc\n"],
)
@pytest.mark.parametrize("header", [[0, 1, 2], [1, 2, 3]])
def test_a_table_of_regions_names_positions_and_label_numbers(tmp_path, table, header):
    paths = [write(tmp_path / f"{seed}.tsv", series(seed), header=header) for seed in (0, 1)]
    (tmp_path / "names.txt").write_text(table)
    assert read_study(paths, regions=tmp_path / "names.txt").regions[0] == ("<b>x", "=1+1", "c")


def test_real_studies(real_data):
    forrest = read_study(real_data / "studyforrest", select={"run": "2"})
    assert (len(forrest.subjects), forrest.run_lengths) == (15, (441,))
    assert np.isfinite(forrest.data).all(axis=(0, 1)).sum() == 267
    song = read_study(real_data / "song/rest1.npz", regions=real_data / "song/regions.tsv")
    assert song.region_info.loc["7Networks_LH_Vis_1", "network"] == "Vis"
    matlab = read_study(real_data / "formats/matlab", orientation="time-by-region")
    assert np.corrcoef(matlab.data[0][:, 0], song.data[0][:, 0])[0, 1] > 0.999
