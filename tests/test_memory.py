import subprocess
import sys

import numpy as np
import pytest

from intersubject import memory
from intersubject.errors import InputError

linux = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


def test_an_impossible_job_is_refused_with_its_size():
    memory.require_memory(5e7, "A small job")
    with pytest.raises(InputError, match=r"A huge job needs about 900\.0 TB"):
        memory.require_memory(9e14, "A huge job")


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage"),
    [
        ("0::/job/step", "job", "memory.max", "memory.current"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "memory.usage_in_bytes"),
    ],
)
def test_a_parent_cgroup_limits_us(tmp_path, monkeypatch, membership, folder, limit, usage):
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / folder / "step").mkdir(parents=True)
    contents = {
        limit: "9000",
        usage: "5000",
        "memory.stat": "inactive_file 700",
        f"step/{limit}": "max",
    }
    for name, content in contents.items():
        (tmp_path / folder / name).write_text(content)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available_memory() == 4700


@linux
def test_reading_is_refused_under_a_memory_cap(tmp_path):
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", np.float64, (1000, 50_000))
    code = """
import resource, sys, psutil
from intersubject.study.read import read_study
cap = psutil.Process().memory_info().vms + 300_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
read_study(sys.argv[1])
"""
    command = [sys.executable, "-c", code, tmp_path / "big.npy"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "big.npy needs about 1.2 GB of memory" in result.stderr
