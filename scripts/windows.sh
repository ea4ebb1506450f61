#!/usr/bin/env bash
# windows.sh [PYTEST ARGUMENT...]
# Cross-compiles for Windows with warnings as errors, and runs the README and the tests under wine. Needs
# micromamba, and Debian's g++-mingw-w64-x86-64-posix and wine. ISAS="avx2;baseline" builds only those.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/windows
root=$work/root
VENV=$(realpath -m "${VENV:-.venv}")
make --no-print-directory VENV="$VENV" "$VENV/.build"

if [ ! -f "$root/.ready" ]; then
  micromamba create --quiet --yes --prefix "$root" --platform win-64 --channel conda-forge python=3.12
  rm "$root/DLLs/_wmi.pyd" # Wine 8 lacks what it calls.
  # pip reads the requirements' markers for this system, so those of Windows are named here.
  "$VENV/bin/python" -m pip install --quiet --no-compile --target "$root/Lib/site-packages" --upgrade \
    --only-binary :all: --platform win_amd64 --python-version 3.12 -r "$VENV/.build.txt" colorama tzdata \
    --group kernel-test catboost lightgbm optuna xgboost-cpu
  # Wine 8 hangs on an empty message in a pipe, with which joblib wakes its pool.
  sed -i 's/send_bytes(b"")/send_bytes(b"1")/' "$root/Lib/site-packages/joblib/externals/loky/process_executor.py"
  # Wine 8 also lacks the source of random bytes that Rust, and so polars, asks for.
  x86_64-w64-mingw32-g++-posix -shared -static -o "$root/bcryptprimitives.dll" -x c++ - <<'CPP'
extern "C" unsigned char SystemFunction036(void*, unsigned long);
extern "C" __declspec(dllexport) int ProcessPrng(void* to, unsigned long n) { return SystemFunction036(to, n); }
CPP
  touch "$root/.ready"
fi

# GCC cannot align the Windows stack for AVX, so the assembler writes unaligned moves.
scripts/variant.sh windows -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix \
  -DCMAKE_CXX_FLAGS="-Wa,-mbig-obj,-muse-unaligned-vector-move" -DCMAKE_MODULE_LINKER_FLAGS=-static \
  -DPython_INCLUDE_DIR="$root/include" -DPython_LIBRARY="$root/libs/python312.lib" \
  -DSKBUILD_SOABI=cp312-win_amd64 -DFASTLS_WERROR=ON -DFASTLS_ISAS="${ISAS:-}"

# The overrides make wine take the environment's own C runtime.
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b"
export WINEPATH=$root/Library/bin PYTHONPATH=$work/python
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
# A Cyrillic console has no superscript two and no multiplication sign.
awk '/^```/ { code = /python/; next } code' README.md >"$work/readme.py"
PYTHONIOENCODING=cp1251 wine "$root/python.exe" -W error "$work/readme.py" 2>&1 | cat
# Under wine, Dask's clusters hang as they start, and CatBoost can hang on categorical columns.
wine "$root/python.exe" -m pytest -q -m "not cluster" -k "not catboost" "${@:-tests}" 2>&1 | cat
