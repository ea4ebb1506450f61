#include "factorization/dense.hpp"

#include <algorithm>

#include "kernels/tile.hpp"
#include "runtime/buffer.hpp"
#include "runtime/team.hpp"

namespace fastls::factorization {
namespace {

constexpr int kRows = simd::kRegisters / 4, kVectors = 3;
// The rows of one task, which repay the packing of its band; and the columns of one for a single row.
constexpr Index kTaskRows = 48 * kRows, kTaskColumns = 2048;

// For so few rows that the product only reads `right`: in order, and without the rows that meet a zero.
template <class T>
void add_multiples(const T* left, const T* right, Index depth, Index stride, Index count, T* out) {
  using Vec = simd::Vec<T>;
  std::fill_n(out, count, T{0});
  for (Index k = 0; k < depth; ++k, right += stride) {
    if (left[k] == 0) continue;
    const Vec value = left[k];
    Index j = 0;
    for (; j + Vec::kLanes <= count; j += Vec::kLanes) {
      madd(value, Vec::load(right + j), Vec::load(out + j)).store(out + j);
    }
    for (; j < count; ++j) out[j] = in_lane(madd(value, Vec(right[j]), Vec(out[j])), 0);
  }
}

}  // namespace

template <class T>
void multiply_matrices(const T* left, const T* right, Index rows, Index depth, Index width, T* out) {
  using Sums = Tile<T, kRows, kVectors>;
  constexpr Index kBand = Sums::kColumns;
  const double cells = static_cast<double>(depth) * static_cast<double>(width);
  Team team(0.01 * sizeof(T) * cells * static_cast<double>(rows + kRows));
  if (rows < kRows / 2) {
    const Index n_parts = ceil_div(width, kTaskColumns), size = ceil_div(width, std::max<Index>(n_parts, 1));
    return team.run(rows * n_parts, [&](Index task, int) {
      const Index i = task / n_parts, j = task % n_parts * size;
      add_multiples(left + i * depth, right + j, depth, width, std::min(size, width - j),
                    out + i * width + j);
    });
  }
  const Index n_bands = ceil_div(width, kBand);
  std::vector<Buffer<T>> bands(team.size(), Buffer<T>(depth * kBand));
  team.run(ceil_div(rows, kTaskRows) * n_bands, [&](Index task, int worker) {
    const Index top = task / n_bands * kTaskRows, j = task % n_bands * kBand,
                cols = std::min(kBand, width - j);
    T* const band = bands[worker].data();
    for (Index k = 0; k < depth; ++k) std::copy_n(right + k * width + j, cols, band + k * kBand);
    for (Index i = top; i < std::min(top + kTaskRows, rows); i += kRows) {
      // A short last tile repeats its last row.
      const T* from[kRows];
      for (int r = 0; r < kRows; ++r) from[r] = left + std::min(i + r, rows - 1) * depth;
      Sums sums;
      for (Index k = 0; k < depth; ++k) {
        sums.add_gathered([&](int r) { return from[r][k]; },
                          [&](int v) { return band + k * kBand + v * simd::Vec<T>::kLanes; });
      }
      T result[kRows * kBand];
      sums.write(result, kBand);
      for (Index r = 0; r < std::min<Index>(kRows, rows - i); ++r) {
        std::copy_n(result + r * kBand, cols, out + (i + r) * width + j);
      }
    }
  });
}

template void multiply_matrices(const float*, const float*, Index, Index, Index, float*);
template void multiply_matrices(const double*, const double*, Index, Index, Index, double*);

}  // namespace fastls::factorization
