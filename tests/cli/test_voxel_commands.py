"""The commands on images, and their progress in a log."""

import json
import logging
import re
import time

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel import gifti
from typer.testing import CliRunner

import intersubject as isa
from intersubject.cli import progress
from intersubject.cli.app import app


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Two parcels. In the first, everyone has the same signals, but in their own voxels."""
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    labels = np.repeat(np.int16([4, 7]), 2)[:, None, None] * np.ones((4, 4, 3), np.int16)
    nib.Nifti1Image(labels, np.eye(4)).to_filename(folder / "atlas.nii")
    (folder / "atlas.tsv").write_text("index\tname\n4\tfront\n7\tback\n")
    film = rng.normal(size=(2, 240))
    for subject in range(6):
        voxels = rng.normal(size=(4, 4, 3, 240))
        voxels[labels == 4] += rng.normal(size=(24, 2)) @ film
        nib.Nifti1Image(np.float32(voxels), np.eye(4)).to_filename(folder / f"sub-{subject}.nii")
    return [*sorted(folder.glob("sub-*")), "--atlas", folder / "atlas.nii"]


def test_align_finds_what_voxels_do_not_share_and_maps_it_back(images, tmp_path):
    command("run", *images, "--align", "--components", 2, "--fit-on", 0.4, "--out", tmp_path)
    analysis = isa.load(tmp_path)
    isc = analysis.tables["regions"].set_index("region")["leave_one_out_isc"]
    assert isc[["front component 1", "front component 2"]].min() > 0.9 > 0.2 > isc[2:].abs().max()
    assert analysis.summary["rows"]["recorded"] == 240 - 96 - 20
    assert nib.load(tmp_path / "maps/component_2.nii.gz").shape == (4, 4, 3)
    assert "shared response model" in (tmp_path / "report.html").read_text()
    with pytest.raises(isa.InputError, match="need --align"):
        command("run", *images, "--components", 2, "--out", tmp_path / "other")


def test_seeds_and_patterns_of_parcels_are_named_and_mapped(images, tmp_path):
    command("patterns", *images, "--out", tmp_path)
    table = pd.read_csv(tmp_path / "edges.tsv", sep="\t", index_col="region")
    image = nib.load(tmp_path / "maps/pairwise_pattern_isc.nii.gz").get_fdata()
    assert image[3, 0, 0] == pytest.approx(table.loc["back", "pairwise_pattern_isc"], rel=1e-5)
    assert len(pd.read_csv(tmp_path / "tests/patterns.tsv", sep="\t")) == 2 * 240

    (tmp_path / "maps/z.txt").write_text("mine")
    command("seed", *images, "--seed-region", "fr*", "--out", tmp_path, "--overwrite")
    saved = json.loads((tmp_path / "summary.json").read_text())["saved_files"]["maps"].values()
    assert {f"maps/{path.name}" for path in tmp_path.glob("maps/*")} == {*saved, "maps/z.txt"}
    assert "maps/leave_one_out_isfc.nii.gz" in saved


def test_both_hemispheres_of_a_folder_come_back_as_gifti(tmp_path):
    rng = np.random.default_rng(0)
    film = rng.normal(size=80)
    for subject, side in ((subject, side) for subject in range(3) for side in "LR"):
        rows = rng.standard_normal((80, 642), np.float32)
        rows[:, 123] += 3 * film * (side == "R")
        (func := tmp_path / f"sub-{subject}/func").mkdir(parents=True, exist_ok=True)
        image = gifti.GiftiImage(darrays=[gifti.GiftiDataArray(row) for row in rows])
        image.to_filename(func / f"sub-{subject}_task-a_hemi-{side}_space-fsaverage3_bold.func.gii")
    result = command("run", tmp_path, "--out", tmp_path / "out")
    assert "Reading subject 1 of 3" in result.stderr or "Reading subject 3 of 3" in result.stderr
    maps = [nib.load(tmp_path / f"out/maps/z_hemi-{side}.func.gii").agg_data() for side in "LR"]
    assert np.argmax(maps) == 642 + 123
    assert "neighbours are not known" in (tmp_path / "out/report.html").read_text()


def test_a_log_gets_plain_lines_while_the_work_goes_on(capsys, monkeypatch):
    for name, seconds in ("QUIET_SECONDS", 0), ("REMINDER_SECONDS", 0.05), ("_TICK_SECONDS", 0.01):
        monkeypatch.setattr(progress, name, seconds)
    with progress.progress():
        logging.getLogger("intersubject").info("Reading subject %d of 9", 3)
        time.sleep(1.5)
        lines = capsys.readouterr().err.splitlines()
    assert all(re.fullmatch(r"\[0:\d\d\] [\w ()]+", line) for line in lines)
    assert lines[-1].endswith("] Reading subject 3 of 9 (still running)")


def test_an_early_refusal_is_a_logs_only_line(capsys):
    with pytest.raises(isa.InputError), progress.progress() as show:
        show("Reading")
        raise isa.InputError("no such file")
    assert not capsys.readouterr().err
