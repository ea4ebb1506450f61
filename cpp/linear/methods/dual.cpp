// Wide fits, by the Gram matrix of the rows. Symbols as in dual_rows.hpp.
#include "kernels/product.hpp"
#include "kernels/vectors.hpp"
#include "linear/methods/fit.hpp"
#include "linear/methods/graded.hpp"

namespace fastls {
namespace {

// With fewer targets, sums along the rows waste less than a tile's empty rows.
constexpr Index kTiledTargets = 4;

// coef[j][t] = Σ_i a_t[i] · scale_i · Z[i][j]. Ill conditioning makes these terms cancel, which needs
// `exact`.
void multiply_back(const Reflected& z, const ColumnScaling& scaling, const std::vector<Regression>& duals,
                   const std::vector<Index>& targets, bool exact, Solution& solution, Team& team) {
  const auto k = static_cast<Index>(solution.rss.size()), count = static_cast<Index>(duals.size()),
             n = static_cast<Index>(duals[0].side.size());
  const bool tiled = !exact && count >= kTiledTargets &&
                     std::count(scaling.scale.begin(), scaling.scale.begin() + n, 1.0) == n;
  Buffer<double> left(tiled ? round_up(count, kProductRows) * n : 0);
  for (Index e = 0; tiled && e < count * n; ++e) left[e] = duals[e / n].coef[e % n].hi;
  team.run(ceil_div(z.cols, kBlockColumns), [&](Index task, int) {
    const Index at = task * kBlockColumns, width = std::min(kBlockColumns, z.cols - at);
    Buffer<double> products(round_up(count, kProductRows) * kBlockColumns);
    if (tiled)
      Bands(&z.values[at], n, width, z.cols)
          .multiply({left.data(), count, n}, products.data(), kBlockColumns);
    for (Index t = 0; t < count && !tiled; ++t) {
      double hi[kBlockColumns] = {}, lo[kBlockColumns] = {};
      for (Index i = 0; i < n; ++i) {
        const double* const row = &z.values[i * z.cols + at];
        const DoubleDouble a = duals[t].coef[i];
        const double scale = scaling.scale[i];
        for (Index j = 0; j < width && !exact; ++j) hi[j] = madd(a.hi, row[j] * scale, hi[j]);
        for (Index j = 0; j < width && exact; ++j) {
          DoubleDouble total(hi[j], lo[j]);
          accumulate(total, loose_product(a, row[j] * scale));
          hi[j] = total.hi;
          lo[j] = total.lo;
        }
      }
      for (Index j = 0; j < width; ++j) products[t * kBlockColumns + j] = hi[j] + lo[j];
    }
    for (Index j = 0; j < width; ++j) {
      for (Index t = 0; t < count; ++t)
        solution.coef[(at + j) * k + targets[t]] = products[t * kBlockColumns + j];
    }
  });
}

// How far the largest column stands above a typical one. Its coefficient loses that much more to
// cancellation.
double spread_of(const DualRows& dual) {
  std::vector<double> norms = dual.z.norms;
  norms.erase(std::remove(norms.begin(), norms.end(), 0.0), norms.end());
  if (dual.graded || norms.empty()) return 1;
  const auto middle = norms.begin() + norms.size() / 2;
  std::nth_element(norms.begin(), middle, norms.end());
  return *std::max_element(middle, norms.end()) / *middle;
}

void solve_targets(const DualRows& dual, Ladder& ladder, const ColumnScaling& scaling, double alpha,
                   const std::vector<Index>& targets, Solution& solution, Team& team) {
  const Reflected &z = dual.z, &y = dual.t;
  const Index n = dual.count(), k = y.cols;
  std::vector<Regression> duals(targets.size());
  // The dual solution goes as y / X², which can vanish where y / X does not. So y is brought near 1.
  std::vector<double> units(targets.size(), 1);
  for (std::size_t t = 0; t < targets.size(); ++t) {
    const double norm = y.norms[targets[t]];
    if (std::isnormal(norm)) units[t] = std::ldexp(1.0, std::ilogb(norm));
    for (Index i = 0; i < n; ++i)
      duals[t].side.push_back(y.values[i * k + targets[t]] / units[t] * scaling.scale[i]);
  }
  const Factor<double>& factor = ladder.prepare(alpha).factor;
  const double condition = factor.rank < n ? kRefinable : factor.condition;
  const Index rank = ladder.solve(duals, alpha).rank;
  const bool exact = condition > kWellConditioned && condition * square(spread_of(dual)) > kMildlyConditioned;
  multiply_back(z, scaling, duals, targets, exact, solution, team);

  std::vector<DoubleDouble> levels(targets.size(), 0.0);
  for (Index j = 0; j < z.cols; ++j) {
    for (std::size_t t = 0; t < targets.size(); ++t)
      accumulate(levels[t], loose_product(z.means[j], solution.coef[j * k + targets[t]] *= units[t]));
  }
  for (std::size_t t = 0; t < targets.size(); ++t) {
    // The residual t − ZZᵀa is α·a, and whatever lies outside the range of Z.
    double rss = duals[t].unreachable;
    for (Index i = 0; i < n; ++i) rss += square(alpha * scaling.scale[i] * duals[t].coef[i].hi);
    solution.intercept[targets[t]] = (y.means[targets[t]] - normalised(levels[t])).hi;
    solution.rss[targets[t]] = rss * units[t] * units[t];
    solution.rank[targets[t]] = alpha == 0 ? rank : Solution::kUnknownRank;
  }
}

}  // namespace

Fit fit_dual(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept) {
  Team team(dual_nanoseconds(rows));
  Fit out{Method::dual, Solution(rows.x.cols, rows.y.cols), rows.count_positive(), {}};
  const auto groups = group_by_alpha(alphas);
  // The targets without a penalty, if any, come first, and need rows of their own.
  for (auto group = groups.begin(); group != groups.end();) {
    DualRows dual(rows, fit_intercept, group->first > 0, team);
    const Rows transposed = dual.transposed();
    out.moments = dual.gram(team);
    std::optional<Ladder> ladder(std::in_place, out.moments, &transposed, false, team);
    if (needs_grading(ladder->prepare(group->first).factor)) {
      grade(rows, dual, team);
      out.moments = dual.gram(team);
      ladder.emplace(out.moments, &transposed, false, team);
    }
    for (; group != groups.end() && (group->first > 0) == dual.penalised; ++group)
      solve_targets(dual, *ladder, out.moments.scaling, group->first, group->second, out.solution, team);
    if (std::optional<Moments> exact = ladder->release_exact()) out.moments = std::move(*exact);
  }
  out.solution.require_finite();
  return out;
}

}  // namespace fastls
