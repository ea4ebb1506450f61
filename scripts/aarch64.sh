#!/usr/bin/env bash
# aarch64.sh [PYTEST ARGUMENT...]
# Cross-compiles the aarch64 wheel and runs the kernel tests on it under qemu. For Debian 12 with Python 3.11,
# and its packages g++-aarch64-linux-gnu, qemu-user and mmdebstrap.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/aarch64
VENV=$(realpath -m "${VENV:-.venv}")
make --no-print-directory VENV="$VENV" "$VENV/.build"
pip=("$VENV/bin/python" -m pip)
target=(--quiet --no-compile --target "$work/site" --only-binary :all: --python-version 3.11
  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --platform linux_aarch64)
mkdir -p "$work"
[ -d "$work/root" ] ||
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include=python3,libpython3-dev,libstdc++6 \
    bookworm "$work/root"
[ -d "$work/site" ] ||
  "${pip[@]}" install "${target[@]}" -r "$VENV/.build.txt" --group kernel-test

rm -rf "$work/wheel"
# In an isolated build, pip would fetch a CMake for the target.
PATH=$VENV/bin:$PATH _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.cpython-311-aarch64-linux-gnu.so \
  CXX=aarch64-linux-gnu-g++ CXXFLAGS="-idirafter $work/root/usr/include" \
  "${pip[@]}" wheel --no-build-isolation --no-deps --wheel-dir "$work/wheel" . -Ccmake.define.FASTLS_WERROR=ON \
  -Ccmake.define.Python_INCLUDE_DIR="$work/root/usr/include/python3.11"
"${pip[@]}" install "${target[@]}" --upgrade --no-deps "$work"/wheel/*.whl

# Emulated floating point is some fifty times slower, so each property gets fewer examples.
# The tests of loading start another Python, which qemu would not emulate.
mapfile -t tests < <(grep -rlw --include='test_*.py' --exclude=test_loading.py isa tests)
env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE PYTHONPATH="$work/site" PYTHONHOME="$work/root/usr" \
  qemu-aarch64 -cpu cortex-a72 -L "$work/root" "$work/root/usr/bin/python3.11" \
  -m pytest -q -m kernel --hypothesis-profile=emulated "${tests[@]}" "$@"
