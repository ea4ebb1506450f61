// The Gram kernel: sums += ZᵀZ, for a few rows Z that were copied into a cache-resident panel.
#pragma once

#include <algorithm>
#include <utility>

#include "kernels/lookahead.hpp"
#include "runtime/buffer.hpp"
#include "runtime/index.hpp"
#include "runtime/simd.hpp"

namespace fastls {

// The columns in a strip, which is also the height of a register tile: a whole number of vectors.
inline constexpr int kStrip = std::max(4, simd::Doubles::kLanes);

// Rows stored strip by strip: a strip holds kStrip columns of every row, one row after another, so the
// kernel reads only consecutive memory. It starts as zeros.
class Panel {
 public:
  Panel(Index cols, Index capacity)
      : cols_(cols),
        strips_(ceil_div(cols, kStrip)),
        // One spare line keeps the strips from falling on the same cache sets.
        stride_(capacity * kStrip + 8),
        values_(strips_ * stride_) {}

  Index cols() const { return cols_; }
  Index strips() const { return strips_; }
  Index width() const { return strips_ * kStrip; }
  Index strip_stride() const { return stride_; }

  // The rest of the strip's row follows this entry, and the next row lies kStrip further on.
  double* at(Index row, Index col) { return values_.data() + offset(row, col); }
  const double* at(Index row, Index col) const { return values_.data() + offset(row, col); }

 private:
  Index offset(Index row, Index col) const { return col / kStrip * stride_ + row * kStrip + col % kStrip; }

  Index cols_, strips_, stride_;
  Buffer<double> values_;
};

// sum = add(value, sum) down the first `rows` rows of a vector of columns, in chains that hide its latency.
template <class Add>
FASTLS_INLINE simd::Doubles sum_down(const Panel& panel, Index col, Index rows, Add add) {
  constexpr int kChains = 4;
  simd::Doubles sums[kChains] = {0.0, 0.0, 0.0, 0.0};
  const double* const values = panel.at(0, col);
  Index r = 0;
  for (; r + kChains <= rows; r += kChains) {
    FASTLS_UNROLL
    for (int c = 0; c < kChains; ++c) sums[c] = add(simd::Doubles::load(values + (r + c) * kStrip), sums[c]);
  }
  for (; r < rows; ++r) sums[0] = add(simd::Doubles::load(values + r * kStrip), sums[0]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

inline simd::Doubles column_squares(const Panel& panel, Index col, Index rows) {
  return sum_down(panel, col, rows, [](simd::Doubles z, simd::Doubles sum) { return madd(z, z, sum); });
}

struct Strips {
  Index first, end;
};

// sums[i][j] += Σ z[r][i] · z[r][j] over the first `rows` rows, for i in the strips `down` and j in the
// strips `across`, leaving out strips below the diagonal. `sums` is row-major with rows `stride` apart.
// The lines of `ahead`, if any, are prefetched meanwhile.
void add_products(const Panel& panel, Index rows, Strips down, Strips across, double* sums, Index stride,
                  Lookahead* ahead = nullptr);

// The blocks (down, across) that threads take of such a product, for a panel of up to 256 rows.
std::vector<std::pair<Strips, Strips>> product_blocks(Strips down, Index across_end);

}  // namespace fastls
