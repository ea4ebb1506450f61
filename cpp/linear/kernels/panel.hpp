// The Gram kernel: sums += ZᵀZ, for a few rows Z that were copied into a cache-resident panel.
#pragma once

#include <algorithm>

#include "linear/kernels/lookahead.hpp"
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

struct Strips {
  Index first, end;
};

// sums[i][j] += Σ z[r][i] · z[r][j] over the first `rows` rows, for i in the strips `down` and j in the
// strips `across`, leaving out strips below the diagonal. `sums` is row-major with rows panel.width() apart.
// The lines of `ahead`, if any, are prefetched meanwhile.
void add_products(const Panel& panel, Index rows, Strips down, Strips across, double* sums,
                  Lookahead* ahead = nullptr);

}  // namespace fastls
