"""Import time.

Importing fastls takes milliseconds.

What `import fastls` adds to a fresh interpreter that has imported NumPy: the median of 15 processes.
"""

import statistics
import subprocess
import sys
from collections.abc import Iterator

from bench.harness import Figure

_CODE = "import time, numpy; start = time.perf_counter(); import fastls; print(time.perf_counter() - start)"


def importing(quick: bool) -> Iterator[Figure]:
    times = [float(subprocess.check_output([sys.executable, "-c", _CODE])) for _ in range(5 if quick else 15)]
    yield Figure("`import fastls`", 1e3 * statistics.median(times), "ms", at_most=30)


PARTS = {"import": importing}
