"""How many threads this process should use by default."""

import math
import os


def _container_quota() -> float:
    """The CPUs' worth of time that a Linux container may use."""
    try:
        with open("/sys/fs/cgroup/cpu.max", encoding="ascii") as file:
            quota, period = file.read().split()
        return int(quota) / int(period)
    except (OSError, ValueError):  # No container, or the quota is "max".
        return math.inf


def default_threads() -> int:
    # A list gives the counts for nested levels, the outermost first.
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, _container_quota()))
