// Factors as the rows of the Gram kernel's panel.
#pragma once

#include "kernels/panel.hpp"

namespace fastls::factorization {

inline void copy_row(const float* factors, Index width, Panel& panel, Index row, double scale = 1) {
  Index f = 0;
  for (double* to = panel.at(row, 0); f + kStrip <= width; f += kStrip, to += panel.strip_stride()) {
    for (int j = 0; j < kStrip; j += simd::Doubles::kLanes)
      (simd::load_as_doubles<float>(factors + f + j) * scale).store(to + j);
  }
  for (; f < width; ++f) *panel.at(row, f) = factors[f] * scale;
}

}  // namespace fastls::factorization
