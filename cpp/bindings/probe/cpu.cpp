// Tells which instruction sets this CPU and operating system can run. It is a module of its own, compiled
// for the baseline, because merely loading a module that the CPU cannot run kills the process.
#include <Python.h>

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

#if defined(_M_X64) || defined(__x86_64__)
enum Register { eax, ebx, ecx, edx };

unsigned cpuid(unsigned leaf, Register which) {
  unsigned out[4];
#if defined(_MSC_VER) && defined(_M_X64)
  __cpuidex(reinterpret_cast<int*>(out), static_cast<int>(leaf), 0);
#else
  __cpuid_count(leaf, 0, out[eax], out[ebx], out[ecx], out[edx]);
#endif
  return out[which];
}

// The registers that the operating system saves on a context switch.
unsigned saved_state() {
#if defined(_MSC_VER) && defined(_M_X64)
  return static_cast<unsigned>(_xgetbv(0));
#else
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

template <class... Bits>
bool has(unsigned flags, Bits... bits) {
  return ((flags >> bits & 1) && ...);
}

long level() {
  // x86-64-v3: SSE3, SSSE3, FMA, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX, F16C; BMI1, AVX2, BMI2; LZCNT.
  const bool avx2 = cpuid(0, eax) >= 7 && has(cpuid(1, ecx), 0, 9, 12, 19, 20, 22, 23, 27, 28, 29) &&
                    has(cpuid(7, ebx), 3, 5, 8) && has(cpuid(0x80000001, ecx), 5) && has(saved_state(), 1, 2);
  // x86-64-v4: AVX-512 F, DQ, CD, BW, VL.
  const bool avx512 = avx2 && has(cpuid(7, ebx), 16, 17, 28, 30, 31) && has(saved_state(), 5, 6, 7);
  return avx512 ? 2 : avx2 ? 1 : 0;
}
#else
long level() { return 0; }
#endif

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_fastls_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__fastls_cpu() {
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddIntConstant(module, "level", level()) < 0) Py_CLEAR(module);
  return module;
}
