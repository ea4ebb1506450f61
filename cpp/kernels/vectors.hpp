// Vector and triangular operations, written once for double and DoubleDouble.
#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

#include "runtime/double_double.hpp"
#include "runtime/index.hpp"
#include "runtime/simd.hpp"

namespace fastls {

inline double square(double x) { return x * x; }

// The power of two that brings this magnitude near 1. It and its inverse are normal numbers.
inline double unit_for(double largest) {
  return largest > 0 ? std::ldexp(1.0, -std::clamp(std::ilogb(largest), -1020, 1020)) : 1;
}

template <class T, class U>
T dot(const T* a, const U* b, Index n) {
  T total = 0.0;
  Index i = 0;
  if constexpr (std::is_same_v<T, double>) {
    using simd::Doubles;
    if (n >= Doubles::kLanes) {
      Doubles lanes = 0.0;
      for (; i + Doubles::kLanes <= n; i += Doubles::kLanes) {
        lanes = madd(Doubles::load(a + i), Doubles::load(b + i), lanes);
      }
      total = sum(lanes);
    }
  } else if (constexpr int kChains = 8; n >= 2 * kChains) {
    // Independent sums, which the compiler can put in the lanes of a vector.
    double hi[kChains] = {}, lo[kChains] = {};
    for (; i + kChains <= n; i += kChains) {
      for (int c = 0; c < kChains; ++c) {
        const DoubleDouble next = DoubleDouble(hi[c], lo[c]) + loose_product(a[i + c], b[i + c]);
        hi[c] = next.hi;
        lo[c] = next.lo;
      }
    }
    for (int c = 0; c < kChains; ++c) total += DoubleDouble(hi[c], lo[c]);
  }
  for (; i < n; ++i) total += a[i] * b[i];
  return total;
}

// Of values that are not negative, without overflow.
inline double norm_of(const std::vector<double>& values) {
  double largest = 0, squares = 0;
  for (const double value : values) largest = std::max(largest, value);
  for (const double value : values) squares += largest > 0 ? square(value / largest) : 0;
  return largest * std::sqrt(squares);
}

// Of a row-major matrix.
template <class T>
std::vector<double> squared_row_norms(const std::vector<T>& matrix, Index rows, Index cols) {
  std::vector<double> norms(rows);
  for (Index i = 0; i < rows; ++i) {
    norms[i] = static_cast<double>(dot(matrix.data() + i * cols, matrix.data() + i * cols, cols));
  }
  return norms;
}

// y += factor · x.
template <class T>
void add_multiple(T* __restrict y, T factor, const T* __restrict x, Index n) {
  for (Index i = 0; i < n; ++i) y[i] += factor * x[i];
}

// b ← R⁻ᵀ b, for an n × n row-major upper triangle R.
template <class T>
void solve_transposed(const T* r, Index n, Index stride, T* b) {
  for (Index i = 0; i < n; ++i, r += stride) {
    if (static_cast<double>(b[i]) == 0) continue;
    b[i] = b[i] / r[i];
    add_multiple(b + i + 1, -b[i], r + i + 1, n - i - 1);
  }
}

// b ← R⁻¹ b.
template <class T>
void solve_upper(const T* r, Index n, Index stride, T* b) {
  for (Index i = n - 1; i >= 0; --i) {
    const T* const row = r + i * stride;
    b[i] = (b[i] - dot(row + i + 1, b + i + 1, n - i - 1)) / row[i];
  }
}

}  // namespace fastls
