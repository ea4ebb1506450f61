#!/usr/bin/env bash
# Shows the choice of instruction set on emulated CPUs, after `make build`. Needs qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$("${VENV:-.venv}/bin/python" -c 'import sys; print(sys.executable)')
# These variables would make NumPy's own OpenBLAS use instructions that the emulated CPU lacks.
run() { env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE PYTHONPATH=python qemu-x86_64 -cpu "$1" "$python" -c "$2" 2>&1; }

fit='import fastls, numpy as np
X = np.vander(np.arange(21.0), 6)
assert np.allclose(fastls.lstsq(X, X.sum(axis=1)).coef, 1, rtol=1e-13)
print(fastls.config()["isa"])'
run Nehalem "$fit" | grep -x baseline
run Haswell "$fit" | grep -x avx2
(FASTLS_ISA=avx2 run Nehalem "import fastls" || true) | grep "^ImportError.*cannot run on this CPU"
