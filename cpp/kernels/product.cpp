#include "kernels/product.hpp"

#include "kernels/tile.hpp"

namespace fastls {
namespace {

using simd::Doubles;

// This many rows of a band take about half of the first-level cache, where they stay for all the tiles.
constexpr Index kSliceDepth = 104;
static_assert(kSliceDepth % kStrip == 0);

// The part of the product from the band's rows `begin` … `end` − 1, added to `out` unless it is the first.
template <int Vectors>
void product_tiles(const LeftFactor& left, const double* band, Index begin, Index end, double* out,
                   Index out_stride) {
  const Index row_stride = left.row_stride, run = left.strip_stride == kStrip ? kSliceDepth : kStrip;
  for (Index first = 0; first < left.rows; first += kProductRows, out += kProductRows * out_stride) {
    Tile<double, kProductRows, Vectors> sums;
    for (Index start = begin; start < end; start += run) {
      const double* a = left.data + first * row_stride + start / kStrip * left.strip_stride;
      const double* const stop = band + std::min(start + run, end) * kBand;
      for (const double* b = band + start * kBand; b != stop; b += kBand, ++a) sums.add(a, row_stride, b);
    }
    begin > 0 ? sums.template write<1>(out, out_stride) : sums.write(out, out_stride);
  }
}

}  // namespace

void multiply_band(const LeftFactor& left, const double* band, Index depth, Index cols, double* out,
                   Index out_stride) {
  static constexpr decltype(&product_tiles<1>) kByVectors[kBandVectors] = {product_tiles<1>, product_tiles<2>,
                                                                           product_tiles<3>};
  const auto tiles = kByVectors[ceil_div(cols, Doubles::kLanes) - 1];
  for (Index begin = 0; begin == 0 || begin < depth; begin += kSliceDepth) {
    tiles(left, band, begin, std::min(begin + kSliceDepth, depth), out, out_stride);
  }
}

Bands::Bands(const double* values, Index depth, Index cols, Index row_stride, Index col_stride)
    : depth_(depth), cols_(cols), values_(round_up(cols, kBand) * depth) {
  for (Index col = 0; col < cols; col += kBand) {
    const Index width = std::min<Index>(kBand, cols - col);
    for (Index i = 0; i < depth; ++i) {
      const double* const row = values + i * row_stride + col * col_stride;
      double* const out = &values_[col * depth + i * kBand];
      for (Index j = 0; j < width; ++j) out[j] = row[j * col_stride];
    }
  }
}

void Bands::multiply(const LeftFactor& left, double* out, Index out_stride) const {
  for (Index col = 0; col < cols_; col += kBand) {
    multiply_band(left, at(col), depth_, std::min<Index>(kBand, cols_ - col), out + col, out_stride);
  }
}

}  // namespace fastls
