cmake_minimum_required(VERSION 3.20...4.0)
project(fastls LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

set(FASTLS_ISAS "" CACHE STRING "Instruction sets to build; empty means all that the target has")
option(FASTLS_WERROR "Treat compiler warnings as errors" OFF)
option(FASTLS_UNITY "Compile the bindings as one file: faster from clean, slower after an edit" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(NOT CMAKE_CROSSCOMPILING)
  set(interpreter Interpreter)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS ${interpreter} Development.Module)
if(SKBUILD_SOABI)
  # When cross-compiling, the interpreter that runs the build has the wrong file suffix.
  set(Python_SOABI ${SKBUILD_SOABI})
endif()
set(PYBIND11_NOPYTHON ON)  # Only its headers are used.
find_package(pybind11 3 CONFIG REQUIRED)
# The kernels use Eigen's packet layer, whose interface changes between major versions.
find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

if(MSVC)
  add_compile_options(/W3 /permissive- /bigobj /utf-8 /fp:precise $<$<BOOL:${FASTLS_WERROR}>:/WX>)
  # Otherwise the first lock of a std::mutex crashes if the process has loaded an older msvcp140.dll.
  add_compile_definitions(_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR NOMINMAX)
  set(flags_avx2 /arch:AVX2)
  set(flags_avx512 /arch:AVX512)
else()
  # Double-double arithmetic needs every rounding as written: kernels ask for fused operations by name.
  add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra $<$<BOOL:${FASTLS_WERROR}>:-Werror>)
  set(flags_avx2 -march=x86-64-v3)
  set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC's own AVX-512 header raises these falsely; the other instruction sets still check for them.
    list(APPEND flags_avx512 -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
endif()

if(NOT FASTLS_ISAS)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles(
    "#if !defined(__x86_64__) && !defined(_M_X64)\n#error\n#endif\nint main() {}" FASTLS_X86_64)
  set(FASTLS_ISAS baseline)
  if(FASTLS_X86_64)
    list(APPEND FASTLS_ISAS avx2 avx512)
  endif()
endif()

Python_add_library(_fastls_cpu MODULE WITH_SOABI cpp/bindings/probe/cpu.cpp)
install(TARGETS _fastls_cpu DESTINATION fastls/_native)

# The bindings hold no kernel and see no Eigen type, so one baseline compilation serves every module.
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp cpp/bindings/linear/*.cpp)
add_library(bindings OBJECT ${binding_sources})
target_include_directories(bindings PRIVATE cpp)
target_link_libraries(bindings PRIVATE pybind11::headers Python::Module)
if(FASTLS_UNITY)
  set_target_properties(bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
else()
  target_precompile_headers(bindings PRIVATE <pybind11/numpy.h> <pybind11/pybind11.h> <pybind11/stl.h>)
endif()
target_compile_options(bindings PRIVATE $<$<AND:$<CONFIG:Release>,$<NOT:$<CXX_COMPILER_ID:MSVC>>>:-O1>)

# One module for each instruction set: in a single binary the linker could hand an old CPU the AVX-512
# copy of a shared inline function.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS
     cpp/runtime/*.cpp cpp/kernels/*.cpp cpp/linear/*.cpp cpp/factorization/*.cpp cpp/fmlp/*.cpp)
foreach(isa IN LISTS FASTLS_ISAS)
  Python_add_library(${isa} MODULE WITH_SOABI ${kernel_sources} $<TARGET_OBJECTS:bindings>)
  set_target_properties(${isa} PROPERTIES OUTPUT_NAME core LIBRARY_OUTPUT_DIRECTORY ${isa}
                                          ARCHIVE_OUTPUT_DIRECTORY ${isa})
  target_include_directories(${isa} PRIVATE cpp)
  target_compile_options(${isa} PRIVATE ${flags_${isa}})
  target_compile_definitions(${isa} PRIVATE EIGEN_MPL2_ONLY EIGEN_DONT_PARALLELIZE)
  target_link_libraries(${isa} PRIVATE Eigen3::Eigen Threads::Threads)
  target_precompile_headers(${isa} PRIVATE <Eigen/Core>)
  install(TARGETS ${isa} DESTINATION fastls/_native/${isa})
endforeach()
