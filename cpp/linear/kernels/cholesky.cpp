#include "linear/kernels/cholesky.hpp"

#include <Eigen/Cholesky>
#include <cmath>

#include "linear/kernels/vectors.hpp"

namespace fastls {
namespace {

// Up to this size the matrix stays in the second-level cache, and plain row operations beat Eigen's blocking.
constexpr Index kUnblockedSize = 160;
// From this many right-hand sides on, a blocked solve repays the packing of R.
constexpr Index kBlockedSides = 8;

// A row-major upper triangle is a column-major lower one.
using Stride = Eigen::OuterStride<>;
using Matrix = Eigen::Map<Eigen::MatrixXd, 0, Stride>;
using ConstMatrix = Eigen::Map<const Eigen::MatrixXd, 0, Stride>;

// row[j] −= Σ_{i<k} R[i][k] · R[i][j], for `Count` vectors of columns from j on.
template <int Count>
void subtract_rows(const double* r, Index stride, Index k, Index j, simd::Doubles (&row)[Count]) {
  using simd::Doubles;
  for (Index i = 0; i < k; ++i, r += stride) {
    const Doubles factor = -r[k];
    FASTLS_UNROLL
    for (int v = 0; v < Count; ++v) row[v] = madd(factor, Doubles::load(r + j + v * Doubles::kLanes), row[v]);
  }
}

// Updates row k from column j on, while `Count` whole vectors remain. Returns the first column left.
template <int Count>
Index update_row(double* a, Index n, Index stride, Index k, Index j) {
  using simd::Doubles;
  for (; j + Count * Doubles::kLanes <= n; j += Count * Doubles::kLanes) {
    double* const out = a + k * stride + j;
    Doubles row[Count];
    for (int v = 0; v < Count; ++v) row[v] = Doubles::load(out + v * Doubles::kLanes);
    subtract_rows(a, stride, k, j, row);
    for (int v = 0; v < Count; ++v) row[v].store(out + v * Doubles::kLanes);
  }
  return j;
}

bool unblocked(double* a, Index n, Index stride) {
  for (Index k = 0; k < n; ++k) {
    double* const row = a + k * stride;
    // The odd columns come first, so that the vectors end with the row.
    const Index odd_end = k + (n - k) % simd::Doubles::kLanes;
    for (Index i = 0; i < k; ++i) {
      const double* const above = a + i * stride;
      const double factor = above[k];
      for (Index j = k; j < odd_end; ++j) row[j] -= factor * above[j];
    }
    update_row<1>(a, n, stride, k, update_row<2>(a, n, stride, k, update_row<4>(a, n, stride, k, odd_end)));
    if (!(row[k] > 0)) return false;
    const double root = std::sqrt(row[k]), inverse = 1 / root;
    row[k] = root;
    for (Index j = k + 1; j < n; ++j) row[j] *= inverse;
  }
  return true;
}

}  // namespace

bool cholesky(double* a, Index n, Index stride) {
  if (n <= kUnblockedSize) return unblocked(a, n, stride);
  Matrix lower(a, n, n, Stride(stride));
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> in_place(lower);
  return in_place.info() == Eigen::Success && lower.diagonal().allFinite();
}

void cholesky_solve(const double* r, Index n, Index stride, double* b, Index count, Index b_stride) {
  if (count >= kBlockedSides && n > 0) {
    const ConstMatrix lower(r, n, n, Stride(stride));
    Matrix sides(b, n, count, Stride(b_stride));
    lower.triangularView<Eigen::Lower>().solveInPlace(sides);
    lower.transpose().triangularView<Eigen::Upper>().solveInPlace(sides);
    return;
  }
  for (Index side = 0; side < count; ++side) {
    solve_transposed(r, n, stride, b + side * b_stride);
    solve_upper(r, n, stride, b + side * b_stride);
  }
}

}  // namespace fastls
