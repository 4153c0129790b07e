import numpy as np
import pandas as pd
import pytest

from intersubject.errors import InputError
from intersubject.study.events import event_table, scene_rows
from intersubject.study.gather import as_study
from intersubject.study.read import read_study

RNG = np.random.default_rng(0)


def events(*rows):
    return pd.DataFrame(rows, columns=["onset", "duration", "trial_type"])


def rows_of(study, given, column="trial_type", delay=0):
    found = scene_rows(*event_table(study, given, column), delay)
    return {name: np.flatnonzero(rows).tolist() for name, rows in found.items()}


def save(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    events(*rows).to_csv(path, sep="\t", index=False, na_rep="n/a")
    return path


@pytest.fixture
def story(tmp_path):
    for subject in "a", "b":
        for run in 2, 10:
            np.save(tmp_path / f"sub-{subject}_task-story_run-{run}.npy", RNG.normal(size=(50, 2)))
    return read_study(tmp_path, tr=2)


def test_events_allow_for_the_delay_and_for_trimming(story):
    tables = [events((20, 10, "a")), events((0, 12, "A "), (40, 4, "n/a"))]
    # Volumes 12 to 16 of the first run, and 3 to 7 of the second, which begins at row 47.
    found = rows_of(as_study(story, trim=3), tables, "Trial_Type", delay=4)
    assert found == {"a": [9, 10, 11, 12, 13, 47, 48, 49, 50, 51]}


def test_a_folder_gives_each_run_the_closest_table_of_its_own_task(story, tmp_path):
    root = tmp_path / "raw"
    other = save(root / "sub-a/func/sub-a_task-faces_run-2_events.tsv", (0, 8, "face"))
    with pytest.raises(InputError, match="no events table for task-story_run-2"):
        event_table(story, root)
    save(root / "task-story_events.tsv", (4, 2, "everywhere"))
    assert rows_of(story, root) == {"everywhere": [2, 52]}
    save(root / "task-story_run-10_events.tsv", (6, 2, "late"))
    assert rows_of(story, root) == {"everywhere": [2], "late": [53]}
    timed, _ = event_table(story, root)
    assert ([item.name for item in timed.dropped], len(timed.inputs)) == ([str(other)], 6)

    save(root / "sub-z/func/sub-z_task-story_run-2_events.tsv", (8, 2, "not in the study"))
    assert list(rows_of(story, root)) == ["everywhere", "late"]
    save(root / "sub-b/func/sub-b_task-story_run-02_events.tsv", (8, 2, "own"))
    with pytest.raises(InputError, match="different events"):
        event_table(story, root)


def test_one_table_may_hold_several_runs(story):
    table = events((0, 2, "x"), (2, 2, "y"), (4, 2, "z")).assign(run=[10, 2, 3])
    assert rows_of(story, table) == {"y": [1], "x": [50]}
    assert event_table(story, table)[0].dropped[0].reason == "line 3: of other runs"


def test_each_line_is_an_event_or_is_listed(story, tmp_path):
    lines = (0, 4, "1.50"), (8, None, "1.5"), (None, 2, "null"), (10, 2, None), (900, 2, "null")
    path = save(tmp_path / "task-story_events.tsv", *lines, (20, 2, "null"))
    timed, table = event_table(story, path)
    assert table[table.run == 1].label.tolist() == ["1.50", "1.5", "null", "null"]
    assert sorted(item.reason[:6] for item in timed.dropped) == [f"line {n}" for n in (3, 4, 5, 6)]
    assert rows_of(story, path) == {"1.50": [0, 1, 50, 51], "1.5": [], "null": [10, 60]}


def test_a_clock_in_seconds_says_when_the_first_row_was():
    clock = {"Time (s)": 6 + 1.5 * np.arange(40)}
    study = as_study([pd.DataFrame(clock | {"v1": RNG.normal(size=40)}) for _ in range(2)])
    assert rows_of(study, events((9, 3, "x"))) == {"x": [2, 3]}
