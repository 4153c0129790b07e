"""Refuse a job that cannot fit in memory before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

from intersubject.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# Asking the system costs more than a job this small.
_NEGLIGIBLE = 32 * 2**20


def require_memory(n_bytes: float, job: str) -> None:
    """Raise `InputError` unless `n_bytes` more can be allocated.

    Args:
        n_bytes: What the job will allocate, beyond what is already held.
        job: What needs it, as the subject of a sentence: "Reading 20 images".
    """
    if n_bytes > _NEGLIGIBLE and n_bytes > (free := available_memory()):
        raise InputError(
            f"{job} needs about {format_bytes(n_bytes)} of memory, but {format_bytes(free)} is "
            "available; use fewer regions or subjects, or a machine with more memory"
        )


def available_memory() -> int:
    """The bytes that this process may still allocate, under every limit that applies to it."""
    room = [psutil.virtual_memory().available, *_room_under_rlimits(), *_room_in_cgroups()]
    return max(0, min(room))


def format_bytes(n_bytes: float) -> str:
    """A size for people to read."""
    for unit, size in ("TB", 1e12), ("GB", 1e9):
        if n_bytes >= size:
            return f"{n_bytes / size:,.1f} {unit}"
    return f"{n_bytes / 1e6:.0f} MB"


def _room_under_rlimits() -> list[int]:
    if not psutil.LINUX:
        return []
    process = psutil.Process()
    used = process.memory_info()
    limits = [(psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)]
    caps = [(process.rlimit(kind)[0], taken) for kind, taken in limits]
    return [cap - taken for cap, taken in caps if cap != psutil.RLIM_INFINITY]


def _room_in_cgroups() -> list[int]:
    """Containers and cluster schedulers may set a limit on our group or any group above it."""
    if not _MEMBERSHIP.exists():
        return []
    room = []
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, limit, usage = _CGROUPS, "memory.max", "memory.current"
        elif "memory" in controllers.split(","):
            root, limit, usage = (
                _CGROUPS / "memory",
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
            )
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (root / level for level in (group, *group.parents)):
            # A group without a limit has no such file, or has "max" in it.
            with suppress(OSError, ValueError):
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                room.append(free + _file_cache(folder))
    return room


def _file_cache(group: Path) -> int:
    """Cached files count as used, but the kernel gives that memory back on demand."""
    figures = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    return sum(
        int(figures.get(f"total_{name}", figures.get(name, 0)))
        for name in ("active_file", "inactive_file")
    )
