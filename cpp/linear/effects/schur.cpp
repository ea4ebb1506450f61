#include "linear/effects/schur.hpp"

#include "kernels/vectors.hpp"

namespace fastls::effects {
namespace {

// S is formed if that takes at most so many products for each entry of C, and leaves no more entries than
// applying C twice would read.
constexpr double kProductsForEntry = 24;
// A level that keeps less than this share of its weight is spanned by the largest factor.
constexpr double kSpanned = 1e-13;
// A chain of levels takes about as many steps as it is long.
constexpr int kMostSteps = 20000;

}  // namespace

Schur::Schur(const Factor& largest, const GroupIndex& by_largest, const std::vector<Factor>& others,
             const double* weights, Index n, Team& team)
    : team_(team) {
  const Index levels = others.back().first + others.back().levels, count = static_cast<Index>(others.size());
  const auto add_rows = [&](RowList rows, double scale, RowSum& sum) {
    for (const Factor& factor : others) {
      const auto first = static_cast<std::int32_t>(factor.first);
      const std::int32_t* const codes = factor.codes;
      sum.add(
          0, rows.count, [=](Index e) { return first + codes[rows[e]]; },
          [=](Index e) { return weights ? weights[rows[e]] * scale : scale; });
    }
  };
  shared_ = *build(
      largest.levels, levels, n * count,
      [&](Index g, RowSum& sum) { add_rows(by_largest[g], 1 / std::sqrt(largest.weights[g]), sum); }, team);
  back_ = transposed(shared_);

  own_.cols = levels;
  for (const Factor& factor : others) {
    const std::optional<GroupIndex> index =
        count > 1 ? std::optional(GroupIndex(factor.codes, n, factor.levels, team)) : std::nullopt;
    const Sparse part = *build(
        factor.levels, levels, factor.levels + std::min(n * (count - 1), factor.levels * levels),
        [&](Index a, RowSum& sum) {
          index ? add_rows((*index)[a], 1, sum)
                : sum.add(
                      a, a + 1, [](Index e) { return static_cast<std::int32_t>(e); },
                      [&](Index e) { return factor.weights[e]; });
        },
        team);
    const Index before = own_.entries();
    for (Index a = 1; a <= factor.levels; ++a) own_.starts.push_back(before + part.starts[a]);
    own_.columns.insert(own_.columns.end(), part.columns.begin(), part.columns.end());
    own_.values.insert(own_.values.end(), part.values.begin(), part.values.end());
    for (Index a = factor.first; a < factor.first + factor.levels; ++a) {
      const double* const shared = back_.values.data() + back_.starts[a];
      const double whole = factor.weights[a - factor.first],
                   left = whole - dot(shared, shared, back_.starts[a + 1] - back_.starts[a]);
      inverse_diagonal_.push_back(left > kSpanned * whole ? 1 / left : 0);
    }
  }

  double products = 0;
  for (Index g = 0; g < largest.levels; ++g)
    products += square(static_cast<double>(shared_.starts[g + 1] - shared_.starts[g]));
  if (products > kProductsForEntry * static_cast<double>(shared_.entries())) return;
  std::optional<Sparse> whole = build(
      levels, levels, own_.entries() + 2 * shared_.entries(),
      [&](Index a, RowSum& sum) {
        sum.add(own_, a, 1);
        for (Index e = back_.starts[a]; e < back_.starts[a + 1]; ++e)
          sum.add(shared_, back_.columns[e], -back_.values[e]);
      },
      team);
  if (whole) own_ = std::move(*whole), shared_ = Sparse(), back_ = Sparse();
}

void Schur::apply(const double* block, double* out) {
  multiply(own_, block, out, false, team_);
  if (shared_.rows() == 0) return;
  between_.resize(shared_.rows() * kBlock);
  multiply(shared_, block, between_.data(), false, team_);
  multiply(back_, between_.data(), out, true, team_);
}

// Each column has its own steps, and stops by itself. S is singular, but the sides lie in its range.
double Schur::solve(double* block, const double* squares) {
  const Index levels = own_.rows();
  Buffer<double> residual(block, block + levels * kBlock), direction(residual.size()), image(residual.size());
  std::fill_n(block, levels * kBlock, 0.0);
  const auto for_cells = [&](auto visit) {
    for (Index a = 0; a < levels; ++a) {
      const double inverse = inverse_diagonal_[a];
      for (Index j = 0; j < kBlock; ++j) visit(a * kBlock + j, j, inverse);
    }
  };
  double* __restrict const r = residual.data();
  double* __restrict const d = direction.data();
  double size[kBlock] = {}, carry[kBlock] = {}, worst = 0;
  bool stuck[kBlock] = {};
  for_cells([&](Index e, Index j, double inverse) { size[j] += r[e] * r[e] * inverse; });
  for (int step = 0;; ++step) {
    double moving[kBlock], length[kBlock] = {}, next[kBlock] = {};
    worst = 0;
    for (Index j = 0; j < kBlock; ++j) {
      const double left = squares[j] > 0 ? std::sqrt(size[j] / squares[j]) : 0;
      moving[j] = left > kTolerance && !stuck[j];
      worst = std::max(worst, left);
    }
    if (step == kMostSteps || std::count(moving, moving + kBlock, 0.0) == kBlock) return worst;
    for_cells(
        [&](Index e, Index j, double inverse) { d[e] = (r[e] * inverse + carry[j] * d[e]) * moving[j]; });
    apply(d, image.data());
    const double* __restrict const q = image.data();
    for_cells([&](Index e, Index j, double) { length[j] += d[e] * q[e]; });
    for (Index j = 0; j < kBlock; ++j) {
      stuck[j] = !(length[j] > 0);
      length[j] = stuck[j] ? 0 : size[j] / length[j];
    }
    for_cells([&](Index e, Index j, double inverse) {
      block[e] += length[j] * d[e];
      r[e] -= length[j] * q[e];
      next[j] += r[e] * r[e] * inverse;
    });
    for (Index j = 0; j < kBlock; ++j) {
      carry[j] = size[j] > 0 ? next[j] / size[j] : 0;
      size[j] = next[j];
    }
  }
}

}  // namespace fastls::effects
