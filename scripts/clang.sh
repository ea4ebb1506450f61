#!/usr/bin/env bash
# Builds this CPU's instruction set with Clang, warnings as errors, and runs the kernel tests on it.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/variant.sh clang -DCMAKE_CXX_COMPILER=clang++ -DFASTLS_WERROR=ON -DFASTLS_ISAS="$(make -s isa)"
PYTHONPATH=$PWD/build/clang/python "${VENV:-.venv}/bin/python" -m pytest -q -m kernel tests "$@"
