#!/usr/bin/env bash
# macos.sh [aarch64|x86_64]...
# Compiles and links for macOS with zig's Clang, warnings as errors. Nothing is run. ISAS=avx2 builds only that one.
set -euo pipefail
cd "$(dirname "$0")/.."
VENV=$(realpath -m "${VENV:-.venv}")
make --no-print-directory VENV="$VENV" "$VENV/.build" "$VENV/.macos"
zig=$("$VENV/bin/python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
headers=$("$VENV/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
[ $# -gt 0 ] || set -- aarch64 x86_64
for processor; do
  compiler=$PWD/build/macos-$processor/c++
  mkdir -p "${compiler%/*}"
  # zig spells the levels of x86-64 with underscores, and its linker crashes on -bundle.
  cat >"$compiler" <<SCRIPT
#!/usr/bin/env bash
set -- "\${@/#-march=x86-64-/-march=x86_64_}"
exec "$zig" c++ -target $processor-macos.11.0 "\${@/#-bundle/-shared}"
SCRIPT
  chmod +x "$compiler"
  CXX=$compiler scripts/variant.sh "macos-$processor" -DCMAKE_SYSTEM_NAME=Darwin \
    -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_INSTALL_NAME_TOOL=true -DPython_INCLUDE_DIR="$headers" \
    -DSKBUILD_SOABI=darwin -DFASTLS_WERROR=ON -DFASTLS_ISAS="${ISAS:-}"
done
