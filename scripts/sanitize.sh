#!/usr/bin/env bash
# sanitize.sh address|thread [PYTEST ARGUMENT...]
# Runs the tests under ASan and UBSan, or the threaded kernels under TSan. Needs GCC on Linux.
set -euo pipefail
cd "$(dirname "$0")/.."
kind=$1
shift
case $kind in
  address)
    isa=$(make -s isa)
    flags="-O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    runtime=libasan.so
    tests=(-m "not memory" tests/{contracts,factorization,fmlp,glm,inputs,linear,native,regression,stored})
    ;;
  thread)
    # The threads are the same on every instruction set, and TSan is slow on loads of over 16 bytes.
    isa=baseline
    flags="-O2 -fsanitize=thread"
    runtime=libtsan.so
    # Other test files import polars, which crashes under this runtime.
    mapfile -t tests < <(grep -rlE --include='test_*.py' 'on_threads|mark\.threads' tests)
    tests+=(-m threads)
    ;;
  *) echo "usage: sanitize.sh address|thread [PYTEST ARGUMENT...]" >&2 && exit 2 ;;
esac
scripts/variant.sh "$kind" -DFASTLS_ISAS="$isa" -DCMAKE_CXX_FLAGS_RELEASE="-g1 $flags"

# Python is not instrumented, so the runtime is preloaded, with libstdc++ for it to find C++ exceptions in.
# The interpreter leaks at exit by design, and OpenBLAS's own threads are not ours to check.
ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
  TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 OPENBLAS_NUM_THREADS=1 PYTHONPATH="$PWD/build/$kind/python" \
  setarch -R env LD_PRELOAD="$(g++ -print-file-name=$runtime) $(g++ -print-file-name=libstdc++.so)" \
  "${VENV:-.venv}/bin/python" -m pytest -q --capture=sys "${tests[@]}" "$@"
