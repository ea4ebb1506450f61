"""Import time.

Importing fastls takes milliseconds.

What `import fastls` adds to a fresh interpreter that has imported NumPy: the median of 15 processes.
"""

import compileall
import statistics
import subprocess
import sys
from collections.abc import Iterator

import fastls
from bench.harness import Figure

_CODE = "import time, numpy; start = time.perf_counter(); import fastls; print(time.perf_counter() - start)"


def importing(quick: bool) -> Iterator[Figure]:
    # As pip does. Under PYTHONDONTWRITEBYTECODE, a checkout would compile its sources in every process.
    compileall.compile_dir(fastls.__path__[0], quiet=1)
    times = [float(subprocess.check_output([sys.executable, "-c", _CODE])) for _ in range(5 if quick else 15)]
    yield Figure("`import fastls`", 1e3 * statistics.median(times), "ms", at_most=30)


PARTS = {"import": importing}
