#!/usr/bin/env bash
# manylinux.sh [PYTHON]
# Builds a manylinux_2_28 wheel for x86-64 in wheelhouse/, without a container: conda-forge's GCC has a glibc
# 2.28 to build against, and the C++ library is linked in. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${1:-python3}
work=$PWD/build/manylinux
[ -d "$work/gcc" ] || micromamba create -q -y -p "$work/gcc" -c conda-forge gxx_linux-64=14 sysroot_linux-64=2.28
rm -rf "$work/venv" "$work/wheel"
"$python" -m venv "$work/venv"
"$work/venv/bin/python" -m pip install --quiet auditwheel patchelf

CXX=$work/gcc/bin/x86_64-conda-linux-gnu-g++ LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL" \
  "$work/venv/bin/python" -m pip wheel --no-deps --wheel-dir "$work/wheel" .
PATH=$work/venv/bin:$PATH auditwheel repair --plat manylinux_2_28_x86_64 --only-plat -w wheelhouse "$work"/wheel/*.whl
