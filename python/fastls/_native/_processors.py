"""How many threads this process should use by default."""

import math
import os

_CGROUP = "/sys/fs/cgroup"
# The files that hold the quota and its period, in versions 2 and 1 of control groups.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def _words(name: str) -> list[str]:
    with open(os.path.join(_CGROUP, name), encoding="ascii") as file:
        return file.read().split()


def _container_quota() -> float:
    """The CPUs' worth of time that a Linux container may use."""
    for names in _QUOTA_FILES:
        try:
            quota, period = (int(word) for name in names for word in _words(name))
        except (OSError, ValueError):  # Not this version, or the quota is "max".
            continue
        if quota > 0 and period > 0:
            return quota / period
    return math.inf


def default_threads() -> int:
    # A list gives the counts for nested levels, the outermost first.
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, _container_quota()))
