// A register-tiled matrix product, for rows that were copied into the cache.
#pragma once

#include "kernels/panel.hpp"

namespace fastls {

// A tile's sums fill three quarters of the registers; its operands need the rest.
inline constexpr int kProductRows = simd::kRegisters / 4, kBandVectors = 3;
// The right-hand factor is taken in bands of this many columns, each stored row after row.
inline constexpr int kBand = kBandVectors * simd::Doubles::kLanes;

// The left-hand factor. Its storage must extend to a multiple of kProductRows rows.
struct LeftFactor {
  const double* data;
  Index rows, row_stride, strip_stride;

  LeftFactor(const double* row_major, Index rows, Index stride)
      : data(row_major), rows(rows), row_stride(stride), strip_stride(kStrip) {}
  LeftFactor(const Panel& panel, Index rows)
      : data(panel.at(0, 0)), rows(rows), row_stride(kStrip), strip_stride(panel.strip_stride()) {}
};

// out = left · band, for the first `cols` ≤ kBand columns of a band of `depth` rows. It writes whole tiles:
// the rows are rounded up to kProductRows, and the columns to whole vectors.
void multiply_band(const LeftFactor& left, const double* band, Index depth, Index cols, double* out,
                   Index out_stride);

// A right-hand factor, cut into bands and padded with zeros.
class Bands {
 public:
  // Entry (i, j) is values[i · row_stride + j · col_stride].
  Bands(const double* values, Index depth, Index cols, Index row_stride, Index col_stride = 1);

  // The band that starts at this column.
  const double* at(Index col) const { return values_.data() + col * depth_; }

  // out = left · this, in whole tiles.
  void multiply(const LeftFactor& left, double* out, Index out_stride) const;

 private:
  Index depth_, cols_;
  Buffer<double> values_;
};

}  // namespace fastls
