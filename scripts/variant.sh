#!/usr/bin/env bash
# variant.sh NAME [CMAKE ARGUMENT...]
# Builds a second copy of the package in build/NAME/python, with another compiler, other flags or another $VENV.
set -euo pipefail
cd "$(dirname "$0")/.."
name=$1
shift
rm -rf "build/$name/python"
mkdir -p "build/$name"
cp -R python "build/$name/python"
find "build/$name/python" \( -name '*.so' -o -name '*.pyd' \) -delete
make --no-print-directory compile BUILD="build/$name" PREFIX="build/$name/python" CMAKE_ARGS="${*:+$(printf '%q ' "$@")}"
