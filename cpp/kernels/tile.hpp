// The register tile of every dense product: the Gram kernel, matrix products, inverses and top-n scores.
#pragma once

#include "runtime/index.hpp"
#include "runtime/simd.hpp"

namespace fastls {

// Rows × Vectors vectors of float or double sums. They should fill at most three quarters of the registers.
template <class T, int Rows, int Vectors>
struct Tile {
  using Vec = simd::Vec<T>;
  static constexpr int kColumns = Vectors * Vec::kLanes;
  Vec sums[Rows][Vectors];

  FASTLS_INLINE Tile() {
    FASTLS_UNROLL
    for (int s = 0; s < Rows * Vectors; ++s) sums[s / Vectors][s % Vectors] = T{0};
  }

  // Adds an outer product: left(r) is a number for row r, and right(v) the address of vector v.
  template <class Left, class Right>
  FASTLS_INLINE void add_gathered(Left left, Right right) {
    Vec across[Vectors];
    FASTLS_UNROLL
    for (int v = 0; v < Vectors; ++v) across[v] = Vec::load(right(v));
    FASTLS_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec value = left(r);
      FASTLS_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = madd(value, across[v], sums[r][v]);
    }
  }

  // The same for numbers that are `stride` apart, and consecutive vectors.
  FASTLS_INLINE void add(const T* left, Index stride, const T* right) {
    add_gathered([=](int r) FASTLS_INLINE_LAMBDA { return left[r * stride]; },
                 [=](int v) FASTLS_INLINE_LAMBDA { return right + v * Vec::kLanes; });
  }

  // Asks for the cells that write() will change.
  FASTLS_INLINE static void prefetch(const T* out, Index stride) {
    FASTLS_UNROLL
    for (int s = 0; s < Rows * Vectors; ++s) simd::prefetch<2>(out + offset(s, stride));
  }

  // Stores the sums in rows `stride` apart, or adds them (Sign = 1), or subtracts them (Sign = −1).
  template <int Sign = 0>
  FASTLS_INLINE void write(T* out, Index stride) const {
    FASTLS_UNROLL
    for (int s = 0; s < Rows * Vectors; ++s) {
      T* const cell = out + offset(s, stride);
      Vec value = sums[s / Vectors][s % Vectors];
      if constexpr (Sign > 0) value = Vec::load(cell) + value;
      if constexpr (Sign < 0) value = Vec::load(cell) - value;
      value.store(cell);
    }
  }

 private:
  static constexpr Index offset(int s, Index stride) {
    return s / Vectors * stride + s % Vectors * Vec::kLanes;
  }
};

}  // namespace fastls
