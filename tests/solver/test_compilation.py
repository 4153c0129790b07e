import os
import shutil
import subprocess
import sys
from pathlib import Path

import intersubject

FIT = """
import intersubject as isa
from intersubject.solver.kernels import descend_written
fit = isa.strings([[1, 0.5], [0.5, 1]], [0, 1], 0.2)
print(bool(descend_written.stats.cache_misses), fit.theta.nnz, isa.__file__)
"""


def test_a_read_only_install_compiles_once(tmp_path):
    package = tmp_path / "site" / "intersubject"
    source = Path(intersubject.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        # A file in the way stops even root from writing a cache here.
        (folder / "__pycache__").touch()
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment = os.environ | home | {"PYTHONPATH": str(package.parent)}
    environment.pop("NUMBA_CACHE_DIR", None)
    for compiling in "True", "False":
        output = subprocess.check_output([sys.executable, "-c", FIT], env=environment, text=True)
        assert output.split() == [compiling, "2", str(package / "__init__.py")]
