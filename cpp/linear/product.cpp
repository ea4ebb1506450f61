#include "linear/product.hpp"

namespace fastls {
namespace {

using simd::Doubles;

template <int Vectors>
void product_tiles(const LeftFactor& left, const double* band, Index depth, double* out, Index out_stride) {
  const Index row_stride = left.row_stride;
  for (Index first = 0; first < left.rows; first += kProductRows) {
    Doubles sums[kProductRows][Vectors];
    FASTLS_UNROLL
    for (int i = 0; i < kProductRows; ++i) {
      FASTLS_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[i][v] = 0.0;
    }
    const double* a = left.data + first * row_stride;
    for (Index j = 0; j < depth; ++j) {
      Doubles right[Vectors];
      FASTLS_UNROLL
      for (int v = 0; v < Vectors; ++v) right[v] = Doubles::load(band + j * kBand + v * Doubles::kLanes);
      FASTLS_UNROLL
      for (int i = 0; i < kProductRows; ++i) {
        const Doubles value = a[i * row_stride];
        FASTLS_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[i][v] = madd(value, right[v], sums[i][v]);
      }
      a += (j + 1) % kStrip == 0 ? left.strip_stride - (kStrip - 1) : 1;
    }
    FASTLS_UNROLL
    for (int i = 0; i < kProductRows; ++i) {
      FASTLS_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[i][v].store(out + (first + i) * out_stride + v * Doubles::kLanes);
    }
  }
}

}  // namespace

void multiply_band(const LeftFactor& left, const double* band, Index depth, Index cols, double* out,
                   Index out_stride) {
  static constexpr decltype(&product_tiles<1>) kByVectors[kBandVectors] = {product_tiles<1>, product_tiles<2>,
                                                                           product_tiles<3>};
  kByVectors[ceil_div(cols, Doubles::kLanes) - 1](left, band, depth, out, out_stride);
}

Bands::Bands(const double* values, Index depth, Index cols, Index row_stride, Index col_stride)
    : depth_(depth), cols_(cols), values_(round_up(cols, kBand) * depth) {
  for (Index col = 0; col < cols; col += kBand) {
    const Index width = std::min<Index>(kBand, cols - col);
    for (Index i = 0; i < depth; ++i) {
      const double* const row = values + i * row_stride + col * col_stride;
      for (Index j = 0; j < width; ++j) values_[col * depth + i * kBand + j] = row[j * col_stride];
    }
  }
}

void Bands::multiply(const LeftFactor& left, double* out, Index out_stride) const {
  for (Index col = 0; col < cols_; col += kBand) {
    multiply_band(left, at(col), depth_, std::min<Index>(kBand, cols_ - col), out + col, out_stride);
  }
}

}  // namespace fastls
