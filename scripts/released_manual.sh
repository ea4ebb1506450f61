#!/usr/bin/env bash
# released_manual.sh COMMIT [PYTEST ARGUMENT...]
# Runs the snippets of a released manual on today's code. Each failure must be a break that the changelog lists.
set -euo pipefail
cd "$(dirname "$0")/.."
work=build/manual/$1
rm -rf "$work"
mkdir -p "$work/tests"
git archive "$1" README.md docs | tar -x -C "$work"
cp tests/conftest.py tests/test_docs.py "$work/tests"
shift
PYTHONPATH=$PWD/python "${VENV:-.venv}/bin/python" -m pytest -q "$work/tests/test_docs.py" -k snippets "$@"
