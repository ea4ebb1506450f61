#include "kernels/sparse/sort.hpp"

#include <algorithm>
#include <atomic>

#include "runtime/team.hpp"

namespace fastls {
namespace {

// Up to this length, counting each column's smaller ones in SIMD lanes beats a comparison sort.
constexpr Index kMostCounted = 1024, kLanes = 16, kRowsInTask = 512;

// Each entry's place in its row. Equal columns get the same one.
void count_places(const std::int32_t* columns, Index length, std::int32_t* places) {
  for (Index first = 0; first < length; first += kLanes) {
    std::int32_t own[kLanes] = {}, smaller[kLanes] = {};
    std::copy_n(columns + first, std::min(kLanes, length - first), own);
    for (Index e = 0; e < length; ++e) {
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC unroll 1  // Unrolled, the lanes are no longer vectorised together.
#endif
      for (Index lane = 0; lane < kLanes; ++lane) smaller[lane] += columns[e] < own[lane];
    }
    std::copy_n(smaller, kLanes, places + first);
  }
}

void search_places(const std::int32_t* columns, Index length, std::int32_t* places) {
  std::vector<std::int32_t> sorted(columns, columns + length);
  std::sort(sorted.begin(), sorted.end());
  for (Index e = 0; e < length; ++e)
    places[e] = static_cast<std::int32_t>(std::lower_bound(sorted.begin(), sorted.end(), columns[e]) -
                                          sorted.begin());
}

}  // namespace

bool sort_rows(const std::int32_t* starts, Index rows, const std::int32_t* columns, const double* values,
               std::int32_t* sorted_columns, double* sorted_values) {
  std::atomic<bool> distinct{true};
  Team team(5.0 * starts[rows]);
  team.run(ceil_div(rows, kRowsInTask), [&](Index task, int) {
    std::vector<std::int32_t> places;
    for (Index i = task * kRowsInTask; i < std::min(rows, (task + 1) * kRowsInTask); ++i) {
      const Index start = starts[i], length = starts[i + 1] - start;
      if (static_cast<Index>(places.size()) < length + kLanes) places.resize(length + kLanes);
      if (length > kMostCounted) team.poll();
      (length <= kMostCounted ? count_places : search_places)(columns + start, length, places.data());
      Index total = 0;
      for (Index e = 0; e < length; ++e) {
        sorted_columns[start + places[e]] = columns[start + e];
        sorted_values[start + places[e]] = values[start + e];
        total += places[e];
      }
      if (total != length * (length - 1) / 2) distinct = false;
    }
  });
  return distinct;
}

}  // namespace fastls
