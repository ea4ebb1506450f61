// The sweep operator, by blocks. Let the pivots' block be D = RᵀR, their rows C, and V = R⁻ᵀC. A step
// subtracts VᵀV from the matrix, then puts R⁻¹V in place of C and −D⁻¹ in place of D. After the last step the
// matrix is minus its inverse. Unlike Cholesky's three stages, all steps are the same one product.
#include "factorization/ranking/inverse.hpp"

#include <algorithm>
#include <stdexcept>

#include "kernels/cholesky.hpp"
#include "kernels/tile.hpp"
#include "kernels/vectors.hpp"
#include "runtime/buffer.hpp"

namespace fastls::factorization {
namespace {

// Two panels of this depth fit the first-level cache. Small matrices take a third as many pivots, because a
// step's other work grows with their square.
constexpr Index kMostPivots = 3 * kPivotStep, kSmallMatrix = 1500;
// The side of the squares in which the triangle is mirrored.
constexpr Index kSquare = 32;

// A matrix of `depth` rows, cut into panels of kColumns columns that are each stored row after row.
template <class T>
class Panels {
 public:
  using Vec = simd::Vec<T>;
  static constexpr int kVectors = 3, kColumns = kVectors * Vec::kLanes;

  Panels(Index depth, Index cols) : depth_(depth), values_(depth * round_up(cols, kColumns)) {}

  T& at(Index row, Index col) { return values_[offset(row, col)]; }

  // out −= leftᵀ · right, for the panels that start at columns i and j. `out` has only rows × cols cells.
  static void subtract(const Panels& left, Index i, const Panels& right, Index j, T* out, Index stride,
                       Index rows, Index cols) {
    for (Index r = 0; r < std::min<Index>(rows, kColumns); r += kRows) {
      const T *const a = &left.values_[left.offset(0, i + r)], *const b = &right.values_[right.offset(0, j)];
      if (r + kRows <= rows && kColumns <= cols) {
        subtract_tile(a, b, left.depth_, out + r * stride, stride);
        continue;
      }
      T edge[kRows * kColumns] = {};
      subtract_tile(a, b, left.depth_, edge, kColumns);
      for (Index y = 0; y < std::min<Index>(kRows, rows - r); ++y) {
        for (Index x = 0; x < std::min<Index>(kColumns, cols); ++x) {
          out[(r + y) * stride + x] += edge[y * kColumns + x];
        }
      }
    }
  }

 private:
  // A tile's sums fill at most three quarters of the registers, and its rows divide a panel.
  static constexpr int kRows = kColumns % (simd::kRegisters / 4) == 0 ? simd::kRegisters / 4 : 3;

  Index offset(Index row, Index col) const {
    return (col / kColumns * depth_ + row) * kColumns + col % kColumns;
  }

  static void subtract_tile(const T* a, const T* b, Index depth, T* out, Index stride) {
    Tile<T, kRows, kVectors> sums;
    sums.prefetch(out + Vec::kLanes - 1, stride);
    for (const T* const end = a + depth * kColumns; a != end; a += kColumns, b += kColumns) sums.add(a, 1, b);
    sums.template write<-1>(out, stride);
  }

  Index depth_;
  Buffer<T> values_;
};

template <class T>
void negate_and_mirror(T* a, Index n, Team& team) {
  team.run(ceil_div(n, kSquare), [&](Index task, int) {
    const Index top = task * kSquare;
    for (Index left = top; left < n; left += kSquare) {
      for (Index i = top; i < std::min(top + kSquare, n); ++i) {
        for (Index j = std::max(left, i); j < std::min(left + kSquare, n); ++j) {
          a[j * n + i] = a[i * n + j] = -a[i * n + j];
        }
      }
    }
  });
}

}  // namespace

std::vector<double> inverse_root(std::vector<double>& a, Index k, Team& team) {
  if (!cholesky(a.data(), k, k)) throw std::invalid_argument("a Gram matrix is not positive definite");
  // Row i of R⁻¹ solves Rᵀ·x = e_i.
  std::vector<double> inverse(k * k);
  for (Index i = 0; i < k; ++i) {
    if (i % 64 == 63) team.poll();
    inverse[i * k + i] = 1;
    solve_transposed(a.data(), k, k, &inverse[i * k]);
  }
  return inverse;
}

template <class T>
Index invert_step(T* a, Index n, Index first) {
  constexpr Index kColumns = Panels<T>::kColumns;
  const Index k = std::min(n < kSmallMatrix ? kPivotStep : kMostPivots, n - first), end = first + k;
  const Index n_panels = ceil_div(n, kColumns);
  Team team(0.005 * sizeof(T) * static_cast<double>(n) * static_cast<double>(n) * static_cast<double>(k));
  const auto cell = [=](Index i, Index j) -> T& { return a[std::min(i, j) * n + std::max(i, j)]; };

  std::vector<double> r(k * k);
  for (Index i = 0; i < k; ++i) std::copy_n(&cell(first + i, first + i), k - i, &r[i * k + i]);
  const std::vector<double> root = inverse_root(r, k, team);
  // Negated, since the one product subtracts.
  Panels<T> minus_root(k, k), minus_transposed(k, k);
  for (Index i = 0; i < k; ++i) {
    for (Index j = i; j < k; ++j) {
      minus_transposed.at(j, i) = minus_root.at(i, j) = static_cast<T>(-root[i * k + j]);
    }
  }

  // With −I in place of D among the rows C, R⁻¹V also holds −D⁻¹.
  Panels<T> v(k, n), solved(k, n);
  team.run(n_panels, [&](Index panel, int) {
    [[maybe_unused]] const simd::FlushSubnormals flushing;
    const Index j = panel * kColumns;
    Panels<T> c(k, kColumns);
    for (Index col = j; col < std::min(j + kColumns, n); ++col) {
      const bool pivot = first <= col && col < end;
      for (Index i = 0; i < k; ++i) c.at(i, col - j) = pivot ? -T(first + i == col) : cell(first + i, col);
    }
    for (Index i = 0; i < k; i += kColumns) {
      Panels<T>::subtract(minus_root, i, c, 0, &v.at(i, j), kColumns, k - i, kColumns);
    }
    for (Index i = 0; i < k; i += kColumns) {
      Panels<T>::subtract(minus_transposed, i, v, j, &solved.at(i, j), kColumns, k - i, kColumns);
    }
  });

  team.run(n_panels, [&](Index panel, int) {
    [[maybe_unused]] const simd::FlushSubnormals flushing;
    const Index i = panel * kColumns;
    for (Index j = i; j < n; j += kColumns) {
      const bool pivot_rows = first <= i && i < end, pivot_columns = first <= j && j < end;
      if (!pivot_rows && !pivot_columns) {
        Panels<T>::subtract(v, i, v, j, a + i * n + j, n, n - i, n - j);
        continue;
      }
      for (Index y = i; y < std::min(i + kColumns, n); ++y) {
        for (Index x = j; x < std::min(j + kColumns, n); ++x) {
          a[y * n + x] = pivot_rows ? solved.at(y - first, x) : solved.at(x - first, y);
        }
      }
    }
  });
  if (end == n) negate_and_mirror(a, n, team);
  return end;
}

template Index invert_step(float*, Index, Index);
template Index invert_step(double*, Index, Index);

}  // namespace fastls::factorization
