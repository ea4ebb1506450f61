// machine BYTES THREADS prints the best rate at which that many bytes can be read, and the peak rate of
// float64 multiply-adds, counted as two operations.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#if defined(__AVX512F__)
constexpr int kLanes = 8;
#elif defined(__AVX__)
constexpr int kLanes = 4;
#else
constexpr int kLanes = 2;
#endif
typedef double Vector __attribute__((vector_size(8 * kLanes)));

// Enough independent sums to fill every multiplier, and few enough for 16 registers.
constexpr int kChains = 12;
// One core reads fastest from several places at once.
constexpr int kStreams = 4;
constexpr long kSteps = 4'000'000;

thread_local volatile double sink = 1;

template <class Work>
double best_seconds(int threads, Work work) {
  double best = 1e9;
  for (int turn = 0; turn < 7; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> team;
    for (int id = 0; id < threads; ++id) team.emplace_back(work, id);
    for (std::thread& thread : team) thread.join();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void keep(Vector value) {
  for (int lane = 0; lane < kLanes; ++lane) sink = sink + value[lane];
}

int main(int, char** arguments) {
  const int threads = std::atoi(arguments[2]);
  const long length = std::atol(arguments[1]) / sizeof(Vector) / threads / kStreams;
  const long bytes = length * kStreams * threads * sizeof(Vector);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);  // As NumPy does.
#endif
  std::memset(memory, 0x3f, bytes);

  const double read = best_seconds(threads, [&](int id) {
    const Vector* const data = static_cast<Vector*>(memory) + id * kStreams * length;
    Vector total = {};
    for (long i = 0; i < length; ++i) {
      Vector part = {};
#pragma GCC unroll 4
      for (int s = 0; s < kStreams; ++s) part += data[s * length + i];
      total += part;
    }
    keep(total);
  });
  const double multiply = best_seconds(threads, [](int) {
    const Vector half = Vector{} + 0.5 * sink / sink;
    Vector sums[kChains];
#pragma GCC unroll 12
    for (int c = 0; c < kChains; ++c) sums[c] = half + static_cast<double>(c);
    for (long step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (int c = 0; c < kChains; ++c) sums[c] = sums[c] * half + half;
    }
#pragma GCC unroll 12
    for (int c = 0; c < kChains; ++c) keep(sums[c]);
  });
  std::printf("%g %g\n", bytes / read, 2.0 * kLanes * kChains * kSteps * threads / multiply);
}
