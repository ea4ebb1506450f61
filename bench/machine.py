"""The limits of this machine, from machine.cpp compiled for it."""

import os
import subprocess
from pathlib import Path

from bench.harness import THREADS


def limits(size: int) -> tuple[float, float]:
    """Bytes a second in one read of `size` bytes, and peak float64 operations a second."""
    source = Path(__file__).with_suffix(".cpp")
    program = source.parent / "cache" / "machine"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        program.parent.mkdir(exist_ok=True)
        flags = ["-std=c++17", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
    bandwidth, peak = subprocess.check_output([program, str(size), str(THREADS)], text=True).split()
    return float(bandwidth), float(peak)
