#pragma once

#include "runtime/random.hpp"

namespace fastls::factorization {

// Standard normal numbers by Marsaglia's polar method, which makes two from one logarithm and no cosine.
inline void fill_normal(Random& random, double* out, Index count) {
  for (Index i = 0; i < count;) {
    const double x = 2 * random.uniform() - 1, y = 2 * random.uniform() - 1, squares = x * x + y * y;
    if (squares >= 1 || squares == 0) continue;
    const double scale = std::sqrt(-2 * std::log(squares) / squares);
    out[i++] = x * scale;
    if (i < count) out[i++] = y * scale;
  }
}

}  // namespace fastls::factorization
