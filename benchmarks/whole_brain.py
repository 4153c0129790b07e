"""Time and memory of a whole-brain run, from files to report, beside only reading the files.

python -m benchmarks.whole_brain write FOLDER    # 20 people × 100,000 voxels × 600 rows: 4.5 GB
python -m benchmarks.whole_brain read FOLDER
python -m benchmarks.whole_brain run FOLDER
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import signal, spatial

SHAPE = (61, 73, 61)
AFFINE = nib.affines.from_matvec(3 * np.eye(3), [-90, -126, -72])
SUBJECTS, VOXELS, ROWS, AREAS = 20, 100_000, 600, 60


def write(folder):
    """Each area follows a slow signal that everyone shares and one of the person's own."""
    random = np.random.default_rng(0)
    places = np.indices(SHAPE).reshape(3, -1, order="F").T
    radii = np.linalg.norm((places - np.array(SHAPE) // 2) / SHAPE, axis=1)
    inside = np.sort(np.argsort(radii)[:VOXELS])
    centres = places[random.choice(inside, AREAS, replace=False)]
    areas = spatial.KDTree(centres).query(places[inside])[1]

    def slow():
        return signal.lfilter([0.8], [1, -0.6], random.normal(size=(ROWS, AREAS)), axis=0)

    folder.mkdir(parents=True, exist_ok=True)
    mask = np.isin(np.arange(len(places)), inside).reshape(SHAPE, order="F")
    nib.Nifti1Image(mask.astype(np.uint8), AFFINE).to_filename(folder / "mask.nii.gz")
    film = slow() * random.uniform(0, 0.6, AREAS)
    for subject in range(SUBJECTS):
        volumes = np.zeros((ROWS, len(places)), np.float32)
        noise = random.standard_normal((ROWS, VOXELS), np.float32)
        volumes[:, inside] = 1000 + 10 * (noise + (film + slow()).astype(np.float32)[:, areas])
        image = nib.Nifti1Image(volumes.T.reshape(*SHAPE, ROWS, order="F"), AFFINE)
        image.header.set_xyzt_units("mm", "sec")
        image.to_filename(folder / f"sub-{subject + 1:02}.nii.gz")


def read(folder):
    """Read each image with nibabel, and do nothing with it."""
    start = time.perf_counter()
    for path in folder.glob("sub-*"):
        np.asanyarray(nib.load(path, mmap=False).dataobj)
    print(f"reading: {time.perf_counter() - start:.1f} s")


def run(folder):
    command = [sys.executable, "-m", "intersubject", "run", *sorted(folder.glob("sub-*"))]
    options = ["--brain-mask", folder / "mask.nii.gz", "--out", folder / "results", "--overwrite"]
    start = time.perf_counter()
    subprocess.run([*command, *options], check=True)
    seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"from files to report: {seconds:.1f} s, at most {used.ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    {"write": write, "read": read, "run": run}[sys.argv[1]](Path(sys.argv[2]))
