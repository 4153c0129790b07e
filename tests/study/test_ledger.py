"""Whatever is in a folder or a table is used once, or is listed with its reason."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from intersubject.errors import InputError
from intersubject.study.read import read_study

ROWS = 24
ODD_FILES = st.tuples(
    st.sampled_from("1234"),
    st.sampled_from(["film", "film", "film", "rest"]),
    st.sampled_from(["", "_run-1", "_run-2", "_run-3"]),
    st.sampled_from(["timeseries", "timeseries", "timeseries", "notes"]),
    st.sampled_from([".tsv", ".csv", ".npy", ".pkl", ".csv.bak"]),
)


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    else:
        np.savetxt(path, values, delimiter="," if ".csv" in path.name else "\t")


@settings(max_examples=60)
@given(st.sets(ODD_FILES, max_size=5), st.sets(st.integers(0, 5), max_size=2), st.booleans())
def test_each_file_of_a_folder(odd, absent, nested):
    usual = [(s, "film", f"_run-{r}", "timeseries", ".tsv") for s in "123" for r in "12"]
    parts = sorted({*odd, *(one for index, one in enumerate(usual) if index not in absent)})
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for seed, (subject, task, run, suffix, ending) in enumerate(parts):
            home = Path(folder, f"sub-{subject}/func") if nested else Path(folder)
            path = home / f"sub-{subject}_task-{task}{run}_{suffix}{ending}"
            files[path] = f"sub-{subject}", run[1:], np.random.default_rng(seed).random((ROWS, 3))
            save(path, files[path][2])
        try:
            study = read_study(folder, task="film")
        except InputError as error:
            event("refused")
            assert any(cause in str(error) for cause in ("are both", "run(s) but", "no run"))
            return
    listed = {(item.what, item.name) for item in study.dropped}
    cells = np.concatenate(study.data)
    for path, (subject, run, values) in files.items():
        uses = (cells == values[0, 0]).sum()
        excused = {("file", str(path)), ("subject", subject), ("run", run)} & listed
        assert (uses, bool(excused)) in ((1, False), (0, True)), path.name
        assert subject in study.subjects or ("subject", subject) in listed


EXTRAS = {
    "time_s": np.arange(ROWS) * 0.8,
    "Zeit": 3 + np.arange(ROWS) * 2.5,
    "Trigger": (np.arange(ROWS) % 9 == 0) * 8,
    "scene": ["park", "war"] * (ROWS // 2),
    "flat": np.ones(ROWS),
    "unrecorded": np.full(ROWS, np.nan),
}
LINES = st.sampled_from(["# checked", "", "Pilot 3"])


@settings(max_examples=60)
@given(
    st.permutations(["v1", "mt", "a1", *EXTRAS]),
    st.integers(0, 6),
    st.sets(st.integers(0, ROWS - 1), max_size=3),
    st.lists(LINES, max_size=2),
    st.lists(LINES, max_size=1),
    st.sampled_from(",;\t"),
)
def test_each_row_and_column_of_a_table(order, n_extras, censored, above, below, separator):
    names = [name for name in order if name not in list(EXTRAS)[n_extras:]]
    signals = np.random.default_rng(0).normal(size=(2, ROWS, 3)).round(5)
    signals[0, sorted(censored)] = np.nan
    with tempfile.TemporaryDirectory() as folder:
        for name, values in zip("ab", signals, strict=True):
            frame = pd.DataFrame(values, columns=["v1", "mt", "a1"]).assign(**EXTRAS)[names]
            lines = [*above, *frame.to_csv(sep=separator, index=False).splitlines(), *below]
            Path(folder, f"{name}.csv").write_text("\n".join(lines) + "\n")
        study = read_study(folder)
    used = [pd.DataFrame(values, columns=study.regions[0]) for values in study.data]
    np.testing.assert_array_equal([frame[["v1", "mt", "a1"]] for frame in used], signals)
    listed = {item.name: item.reason for item in study.dropped}
    for name in set(names) & set(EXTRAS):
        assert name in listed and (name not in used[1] or used[1][name].isna().all())
    assert listed.get("a", "0 ").startswith(f"{len(censored)} ")
    notes = [number for number, line in enumerate(lines, 1) if line and separator not in line]
    reason = listed.get(str(Path(folder, "b.csv")), ":")
    assert reason.partition(":")[0].partition(" ")[2] == ", ".join(map(str, notes))


def plain(folder, *names):
    for seed, name in enumerate(names):
        save(folder / name, np.random.default_rng(seed).random((ROWS, 3)))


def test_a_plain_folder_lists_what_is_not_like_its_recordings(tmp_path):
    strays = ["ages.npy", "p4.parquet", "pilots/p9.csv", "p1_mask.csv", "p1.npy"]
    plain(tmp_path, "p1.csv", "p2.csv", "p3.npy", *strays)
    study = read_study(tmp_path)
    assert study.subjects == ("p1", "p2", "p3")
    assert {Path(item.name).name for item in study.dropped} == {
        name.partition("/")[0] for name in strays
    }


def test_folders_may_stand_for_subjects(tmp_path):
    plain(tmp_path, "ann/run1.csv", "ann/run2.csv", "bo/run1.csv", "bo/run2.csv")
    study = read_study(tmp_path)
    assert (study.subjects, study.run_names) == (("ann", "bo"), ("run-1", "run-2"))


def test_one_persons_files_are_never_several_people(tmp_path):
    plain(tmp_path / "a", *(f"subj{s}_probe{p}.csv" for s in (7, 8) for p in (2, 1)))
    study = read_study(tmp_path / "a")
    assert (study.subjects, study.regions[0][3]) == (("subj7", "subj8"), "probe-2_0")
    assert study.data[0][0, 3] == np.random.default_rng(0).random()
    plain(tmp_path / "b", "subj7_film.csv", "subj7_rest.csv", "subj8_film.csv")
    with pytest.raises(InputError, match="both subj7's"):
        read_study(tmp_path / "b")


def test_very_many_files_that_share_a_reason_are_counted(tmp_path):
    plain(tmp_path, "sub-1_task-a.csv", "sub-2_task-a.csv")
    for run in range(80):
        (tmp_path / f"sub-1_task-b_run-{run}.csv").touch()
    (item,) = read_study(tmp_path, task="a").dropped
    assert (item.name[-11:], item.reason) == ("and 79 more", "only task-a is read")
