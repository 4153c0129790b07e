import pickle
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from intersubject.errors import InputError
from intersubject.io.read import read_timeseries
from intersubject.study.read import read_study

STACK = np.random.default_rng(0).normal(size=(3, 70, 12)).cumsum(axis=1)
NAMES = [f"roi {i}" for i in range(12)]


def save_v73(path, **variables):
    """MATLAB's HDF5: reversed axes, UTF-16 text, and cells as references."""

    def store(group, name, value):
        if isinstance(value, list):
            cells = file.require_group("#refs#")
            data = np.array([[store(cells, str(len(cells)), v).ref] for v in value], h5py.ref_dtype)
        elif isinstance(value, str):
            data = np.frombuffer(value.encode("utf-16-le"), np.uint16)[:, None]
        else:
            data = np.atleast_2d(value).T
        dataset = group.create_dataset(name, data=data)
        dataset.attrs["MATLAB_class"] = np.bytes_(
            {list: "cell", str: "char"}.get(type(value), "double")
        )
        return dataset

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_v5(path, **variables):
    def cell(items):
        array = np.empty(len(items), object)
        for index, item in enumerate(items):
            array[index] = item
        return array

    savemat(path, {k: cell(v) if isinstance(v, list) else v for k, v in variables.items()})


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_matlab_needs_labels_or_the_option(tmp_path, save):
    path = tmp_path / "a.mat"
    save(path, signal=STACK[0].T, TR=1.5)
    with pytest.raises(InputError, match="--orientation"):
        read_timeseries(path)
    assert_allclose(read_timeseries(path, orientation="region-by-time"), STACK[0])

    save(path, signal=STACK[0].T, other=STACK[1], roi_names=NAMES)
    with pytest.raises(InputError, match=r"--variable.*signal \(12, 70\)"):
        read_timeseries(path)
    frame = read_timeseries(path, variable="signal")
    assert list(frame) == NAMES
    assert_allclose(frame, STACK[0])


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_conn_loses_its_tissue_signals_and_keeps_its_sessions(tmp_path, save):
    for number, values in enumerate(STACK, 1):
        save(
            tmp_path / f"ROI_Subject{number:03}_Condition000.mat",
            data=[values[:, :1], values[:, :5], values[:, :5], *values.T[:, :, None]],
            names=["Grey Matter", "White Matter", "CSF", *NAMES],
            xyz=[np.array([i, 0.0, 1.0]) for i in range(15)],
            data_sessions=np.repeat([1.0, 2.0], [40, 30])[:, None],
        )
    study = read_study(tmp_path)
    assert study.subjects == ("Subject001", "Subject002", "Subject003")
    assert (study.regions[0], study.run_lengths) == (tuple(NAMES), (40, 30))
    assert study.region_info.loc["roi 0", "x"] == 3
    assert {item.name for item in study.dropped} == {"Grey Matter", "White Matter", "CSF"}
    assert_allclose(study.data, STACK)


def test_npy_is_time_by_region_unless_it_looks_otherwise(tmp_path):
    np.save(tmp_path / "a.npy", STACK[0])
    assert_allclose(read_timeseries(tmp_path / "a.npy"), STACK[0])
    np.save(tmp_path / "a.npy", STACK[0].T)
    with pytest.raises(InputError, match="--orientation"):
        read_timeseries(tmp_path / "a.npy")


def test_a_stack_needs_subject_labels_or_the_option(tmp_path):
    np.save(tmp_path / "a.npy", np.moveaxis(STACK, 0, 2))
    with pytest.raises(InputError, match="time-by-region-by-subject"):
        read_study(tmp_path / "a.npy")
    assert_allclose(read_study(tmp_path / "a.npy", orientation="time,voxel,subject").data, STACK)
    with pytest.raises(InputError, match="not an orientation"):
        read_study(tmp_path / "a.npy", orientation="time-by-time")

    for stack in STACK, np.moveaxis(STACK, 0, 2):
        np.savez(tmp_path / "b.npz", timeseries=stack, subjects=["x", "y", "z"], tr=2)
        study = read_study(tmp_path / "b.npz", exclude=["y"])
        assert (study.subjects, study.tr) == (("x", "z"), 2)
        assert_allclose(study.data, STACK[::2])
    with pytest.raises(InputError, match="3 subjects"):
        read_timeseries(tmp_path / "b.npz")


def test_nothing_is_unpickled(tmp_path):
    witness = tmp_path / "unpickled"

    class Touch:
        def __reduce__(self):
            return Path.touch, (witness,)

    np.save(tmp_path / "a.npy", np.array([Touch()]))
    np.savez(tmp_path / "b.npz", timeseries=STACK[0], names=np.array([Touch()]))
    (tmp_path / "c.npy").write_bytes(pickle.dumps(Touch()))
    for name in "a.npy", "b.npz", "c.npy":
        with pytest.raises(InputError, match="pickled"):
            read_timeseries(tmp_path / name)
    assert not witness.exists()


def save_cifti(path):
    voxels = [nib.cifti2.BrainModelAxis.from_surface([i], 12, "CortexLeft") for i in range(12)]
    parcels = nib.cifti2.ParcelsAxis.from_brain_models(list(zip(NAMES, voxels, strict=True)))
    nib.Cifti2Image(STACK[0], (nib.cifti2.SeriesAxis(0, 0.8, 70), parcels)).to_filename(path)


def test_cifti_gives_names_and_tr(tmp_path):
    save_cifti(tmp_path / "a.ptseries.nii")
    study = read_study(tmp_path / "a.ptseries.nii")
    assert (study.regions[0], study.tr) == (tuple(NAMES), 0.8)
    assert_allclose(study.data[0], STACK[0])


WRITERS = {
    "a.npy": lambda path: np.save(path, STACK[0]),
    "a.npz": lambda path: np.savez(path, STACK[0]),
    "a.mat": lambda path: save_v5(path, ts=STACK[0]),
    "b.mat": lambda path: save_v73(path, ts=STACK[0]),
    "a.ptseries.nii": save_cifti,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_truncated_files_get_one_line(tmp_path, name, share):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: the file is (empty|truncated)") as caught:
        read_timeseries(path, orientation="time-by-region")
    assert "\n" not in str(caught.value)


def test_conn_conditions_lose_their_covariates(tmp_path):
    save_v5(
        tmp_path / "ROI_Subject001_Condition002.mat",
        data=[*STACK[0].T[:2, :, None], STACK[1][:, :6], np.zeros((70, 0)), STACK[2][:, :1]],
        names=[*NAMES[:2], "head motion", "scrubbing", "respiration"],
        xyz=[np.ones(3), np.zeros(3), *[np.full(3, np.nan)] * 3],
    )
    study = read_study(tmp_path)
    assert (study.regions[0], len(study.dropped)) == (tuple(NAMES[:2]), 3)


def test_hdf5_datasets(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["film/bold"], file["film/design"] = STACK[0].T, STACK[1]
        file["film/bold"].attrs.update({"regions": NAMES, "TR": 1.5})
    study = read_study(tmp_path / "a.h5", orientation="region-by-time")
    assert (study.regions[0], study.tr) == (tuple(NAMES), 1.5)
    assert_allclose(study.data[0], STACK[0])
    assert study.dropped[0].name.endswith("variable film/design")
    assert_allclose(read_timeseries(tmp_path / "a.h5", variable="/film/design"), STACK[1])

    with h5py.File(tmp_path / "b.hdf5", "w") as file:
        for number, values in enumerate(STACK):
            file[f"sub-{number}/timeseries"], file[f"sub-{number}/fc"] = values, np.eye(12)
    study = read_study(tmp_path / "b.hdf5")
    assert study.subjects == ("sub-0", "sub-1", "sub-2")
    assert_allclose(study.data, STACK)


def test_one_stack_a_group(tmp_path):
    np.save(tmp_path / "patients.npy", STACK[:2])
    np.save(tmp_path / "controls.npy", STACK[2:])
    study = read_study(tmp_path, orientation="subject-by-time-by-region")
    assert study.participants["group"].to_dict() == {
        "controls subject 1": "controls",
        "patients subject 1": "patients",
        "patients subject 2": "patients",
    }
    assert_allclose(study.data, STACK[[2, 0, 1]])


def test_one_signal_with_a_row_a_subject(tmp_path):
    np.savez(tmp_path / "a.npz", pupil=STACK[:, :, 0], subjects=["x", "y", "z"])
    study = read_study(tmp_path / "a.npz", orientation="subject-by-time")
    assert study.subjects == ("x", "y", "z")
    assert_allclose(study.data, STACK[:, :, :1])
