#!/usr/bin/env bash
# dependencies.sh newest|oldest PYTHON [PYTEST ARGUMENT...]
# Runs the whole suite in a new environment of that Python, with the newest dependencies that pip finds for it, or
# with the oldest that pyproject.toml allows. ISAS=avx2 builds only that instruction set.
set -euo pipefail
cd "$(dirname "$0")/.."
case ${1:-} in
  newest | oldest) ;;
  *) echo "usage: dependencies.sh newest|oldest PYTHON [PYTEST ARGUMENT...]" >&2 && exit 2 ;;
esac
age=$1
export PYTHON=$2 VENV=build/$age/venv
shift 2
rm -rf "$VENV"
mkdir -p "build/$age"

if [ "$age" = oldest ]; then
  export PIP_CONSTRAINT=build/oldest/constraints.txt
  "$PYTHON" - >"$PIP_CONSTRAINT" <<'PYTHON'
import re, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
for requirement in sum(project["optional-dependencies"].values(), project["dependencies"]):
    print(re.sub(r"(\[.*\])?>=", "==", requirement))
PYTHON
  # Later versions of these fail beside that NumPy and narwhals, or warn about that matplotlib and scikit-learn.
  printf '%s\n' 'polars<1.32' 'pyarrow<22' 'pyparsing<3.3' 'pytest<9' >>"$PIP_CONSTRAINT"
  # The pyfixest that these allow lacks the solvers that we compare with.
  set -- -k "not pyfixest" "$@"
fi
make --no-print-directory "$VENV/.test"
scripts/variant.sh "$age" -DFASTLS_ISAS="${ISAS:-}"
PYTHONPATH=$PWD/build/$age/python "$VENV/bin/python" -m pytest -q -n auto --dist loadfile \
  tests "build/$age/python/fastls" "$@"
