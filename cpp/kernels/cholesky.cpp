#include "kernels/cholesky.hpp"

#include <Eigen/Core>
#include <cmath>

#include "kernels/vectors.hpp"

namespace fastls {
namespace {

using simd::Doubles;

// The rows of R that one update of the rest applies, and the strips of those rows that one task solves.
constexpr Index kBlockRows = 192, kSolvedStrips = 12;
// From this many right-hand sides on, a blocked solve repays the packing of R.
constexpr Index kBlockedSides = 8;

// A row-major upper triangle is a column-major lower one.
using Stride = Eigen::OuterStride<>;
using Matrix = Eigen::Map<Eigen::MatrixXd, 0, Stride>;
using ConstMatrix = Eigen::Map<const Eigen::MatrixXd, 0, Stride>;

// row[j] −= Σ_{i<k} R[i][k] · R[i][j], for `Count` vectors of columns from j on.
template <int Count>
void subtract_rows(const double* r, Index stride, Index k, Index j, Doubles (&row)[Count]) {
  for (Index i = 0; i < k; ++i, r += stride) {
    const Doubles factor = -r[k];
    FASTLS_UNROLL
    for (int v = 0; v < Count; ++v) row[v] = madd(factor, Doubles::load(r + j + v * Doubles::kLanes), row[v]);
  }
}

// Updates row k from column j on, while `Count` whole vectors remain. Returns the first column left.
template <int Count>
Index update_row(double* a, Index n, Index stride, Index k, Index j) {
  for (; j + Count * Doubles::kLanes <= n; j += Count * Doubles::kLanes) {
    double* const out = a + k * stride + j;
    Doubles row[Count];
    for (int v = 0; v < Count; ++v) row[v] = Doubles::load(out + v * Doubles::kLanes);
    subtract_rows(a, stride, k, j, row);
    for (int v = 0; v < Count; ++v) row[v].store(out + v * Doubles::kLanes);
  }
  return j;
}

// The kernel adds, so the part of A that is not yet factored is kept negated. A block of rows of R lies both
// in A and in a panel, whose products with itself are what the later rows lose.
class Blocked {
 public:
  Blocked(double* a, Index n, Index stride, const double* least)
      : a_(a),
        n_(n),
        stride_(stride),
        least_(least),
        panel_(n, std::min(kBlockRows, round_up(n, kStrip))),
        inverses_(panel_.width()) {}

  std::vector<Index> factor(Team& team) {
    const Index strips = panel_.strips();
    for (Index i = 0; i < n_; ++i) {
      for (double *entry = at(i, i), *const end = at(i, n_); entry != end; ++entry) *entry = -*entry;
    }
    for (Index first = 0, end; first < strips; first = end) {
      end = std::min(first + kBlockRows / kStrip, strips);
      for (Index strip = first; strip < end; ++strip) solve(first, strip, {strip, end});
      if (end == strips) break;
      team.run(ceil_div(strips - end, kSolvedStrips), [&](Index task, int) {
        const Index from = end + task * kSolvedStrips;
        for (Index strip = first; strip < end; ++strip)
          solve(first, strip, {from, std::min(from + kSolvedStrips, strips)});
      });
      const auto blocks = product_blocks({end, strips}, strips);
      team.run(static_cast<Index>(blocks.size()), [&](Index task, int) {
        add_products(panel_, kBlockRows, blocks[task].first, blocks[task].second, a_, stride_);
      });
    }
    return aside_;
  }

 private:
  double* at(Index i, Index j) { return a_ + i * stride_ + j; }

  // The rows of R in one strip, within the block that starts at strip `first`.
  void solve(Index first, Index strip, Strips across) {
    const Index top = strip * kStrip, done = top - first * kStrip;
    if (done > 0) add_products(panel_, done, {strip, strip + 1}, across, a_, stride_);
    if (across.first == strip) factor_square(top), ++across.first;
    for (Index j = across.first * kStrip; j < across.end * kStrip; j += Doubles::kLanes) {
      Doubles rows[kStrip];
      FASTLS_UNROLL
      for (int i = 0; i < kStrip; ++i) {
        Doubles negated = Doubles::load(at(top + i, j));
        FASTLS_UNROLL
        for (int k = 0; k < i; ++k) negated = madd(Doubles(*at(top + k, top + i)), rows[k], negated);
        rows[i] = negated * -inverses_[top + i];
        rows[i].store(at(top + i, j));
        rows[i].store(panel_.at(done + i, j));
      }
    }
  }

  void factor_square(Index top) {
    const Index end = std::min(top + kStrip, n_);
    for (Index i = top; i < end; ++i) {
      const double pivot = -*at(i, i);
      const bool kept = pivot > least_[i];
      if (!kept) aside_.push_back(i);
      *at(i, i) = kept ? std::sqrt(pivot) : pivot;
      inverses_[i] = kept ? 1 / *at(i, i) : 0;
      for (Index j = i + 1; j < end; ++j) *at(i, j) *= -inverses_[i];
      for (Index k = i + 1; k < end; ++k) {
        for (Index j = k; j < end; ++j) *at(k, j) = madd(*at(i, k), *at(i, j), *at(k, j));
      }
    }
  }

  double* a_;
  Index n_, stride_;
  const double* least_;
  Panel panel_;
  std::vector<double> inverses_;
  std::vector<Index> aside_;
};

}  // namespace

bool cholesky(double* a, Index n, Index stride) {
  for (Index k = 0; k < n; ++k) {
    double* const row = a + k * stride;
    // The odd columns come first, so that the vectors end with the row.
    const Index odd_end = k + (n - k) % Doubles::kLanes;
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

std::vector<Index> blocked_cholesky(double* a, Index n, Index stride, const double* least, Team& team) {
  return Blocked(a, n, stride, least).factor(team);
}

void solve_transposed(const double* r, Index n, Index stride, double* b, Index count, Index b_stride) {
  if (count >= kBlockedSides && n > 0) {
    Matrix sides(b, n, count, Stride(b_stride));
    return ConstMatrix(r, n, n, Stride(stride)).triangularView<Eigen::Lower>().solveInPlace(sides);
  }
  for (Index side = 0; side < count; ++side) solve_transposed(r, n, stride, b + side * b_stride);
}

void cholesky_solve(const double* r, Index n, Index stride, double* b, Index count, Index b_stride) {
  solve_transposed(r, n, stride, b, count, b_stride);
  if (count >= kBlockedSides && n > 0) {
    Matrix sides(b, n, count, Stride(b_stride));
    return ConstMatrix(r, n, n, Stride(stride))
        .transpose()
        .triangularView<Eigen::Upper>()
        .solveInPlace(sides);
  }
  for (Index side = 0; side < count; ++side) solve_upper(r, n, stride, b + side * b_stride);
}

}  // namespace fastls
