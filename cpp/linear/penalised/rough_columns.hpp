// Dense Columns in 16 bits. A pass over them takes a quarter of the memory traffic, and shows that most
// gradients lie well within their bounds, so that only the others need the columns themselves.
#pragma once

#include <cmath>

#include "linear/penalised/columns.hpp"

namespace fastls {

class RoughColumns {
 public:
  // A vector in float32, and the most by which a product with it can be off.
  struct Vector {
    Buffer<float> values;
    double scale, error;
  };

  // Room for the features, each of which must then be set().
  explicit RoughColumns(const Columns& z)
      : rows_(z.rows), stride_(round_up(z.rows, kChains)), values_(new std::int16_t[z.features * stride_]) {
    prefer_huge_pages(values_.get(), z.features * stride_ * sizeof(std::int16_t));
  }

  void set(Index j, const double* column) {
    std::int16_t* const out = &values_[j * stride_];
    for (Index i = 0; i < rows_; ++i) out[i] = static_cast<std::int16_t>(column[i] / kStep);
    std::fill(out + rows_, out + stride_, 0);
  }

  Vector round(const double* v) const {
    double total = 0;
    for (Index i = 0; i < rows_; ++i) total += std::abs(v[i]);
    // Each value is off by a step, and each term of a sum, which is below 2, by float32's roundings.
    const auto roundings = static_cast<double>(stride_ / kChains + 8);
    Vector out{Buffer<float>(stride_), total * kStep, total * (kStep + 2 * roundings * 0x1p-23)};
    for (Index i = 0; i < rows_ && total > 0; ++i) out.values[i] = static_cast<float>(v[i] / total);
    return out;
  }

  double product(Index j, const Vector& v) const {
    const std::int16_t* const column = &values_[j * stride_];
    float sums[kChains] = {};
    for (Index i = 0; i < stride_; i += kChains) {
      for (int c = 0; c < kChains; ++c) sums[c] += static_cast<float>(column[i + c]) * v.values[i + c];
    }
    for (int half = kChains / 2; half >= 4; half /= 2) {
      for (int c = 0; c < half; ++c) sums[c] += sums[c + half];
    }
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) * v.scale;
  }

 private:
  // Stored values are below 2.
  static constexpr double kStep = 0x1p-14;
  static constexpr int kChains = 32;

  Index rows_, stride_;
  std::unique_ptr<std::int16_t[]> values_;
};

}  // namespace fastls
