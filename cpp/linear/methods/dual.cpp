// Wide fits, by the Gram matrix of the rows. Symbols as in dual_rows.hpp.
#include "linear/kernels/vectors.hpp"
#include "linear/methods/dual_rows.hpp"
#include "linear/methods/fit.hpp"

namespace fastls {
namespace {

// The dual's rank can be trusted if every column stands this far above the rounding of all of them together.
constexpr double kClearOfNoise = 1e3;

// coef[j][t] = Σ_i a_t[i] · scale_i · Z[i][j]. Ill conditioning makes these terms cancel, which needs
// `exact`.
void multiply_back(const Reflected& z, const ColumnScaling& scaling, const std::vector<Regression>& duals,
                   const std::vector<Index>& targets, bool exact, Solution& solution, Team& team) {
  const Index k = static_cast<Index>(solution.rss.size());
  team.run(ceil_div(z.cols, kBlockColumns), [&](Index task, int) {
    const Index at = task * kBlockColumns, width = std::min(kBlockColumns, z.cols - at);
    for (std::size_t t = 0; t < duals.size(); ++t) {
      double hi[kBlockColumns] = {}, lo[kBlockColumns] = {};
      for (std::size_t i = 0; i < duals[t].side.size(); ++i) {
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
      for (Index j = 0; j < width; ++j) solution.coef[(at + j) * k + targets[t]] = hi[j] + lo[j];
    }
  });
}

}  // namespace

std::optional<Fit> fit_dual(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept) {
  Team team(dual_nanoseconds(rows));
  const DualRows dual(rows, fit_intercept, team);
  const Reflected &z = dual.z, &y = dual.t;
  const Index n = dual.count(), p = rows.x.cols, k = rows.y.cols;
  Fit out{Method::dual, Solution(p, k), n + fit_intercept, dual.gram(team)};
  const ColumnScaling& scaling = out.moments.scaling;
  double weakest = std::numeric_limits<double>::infinity();
  for (const double norm : z.norms) weakest = norm > 0 ? std::min(weakest, norm) : weakest;

  const Rows transposed = dual.transposed();
  Ladder ladder(out.moments, &transposed, false, team);
  for (const auto& [alpha, targets] : group_by_alpha(alphas)) {
    std::vector<Regression> duals(targets.size());
    // The dual solution goes as y / X², which can vanish where y / X does not. So y is brought near 1.
    std::vector<double> units(targets.size(), 1);
    for (std::size_t t = 0; t < targets.size(); ++t) {
      const double norm = y.norms[targets[t]];
      if (std::isnormal(norm)) units[t] = std::ldexp(1.0, std::ilogb(norm));
      for (Index i = 0; i < n; ++i)
        duals[t].side.push_back(y.values[i * k + targets[t]] / units[t] * scaling.scale[i]);
    }
    const Ladder::Outcome outcome = ladder.solve(duals, alpha);
    if (outcome.rank < n && weakest < kClearOfNoise * dual.noise()) return std::nullopt;
    multiply_back(z, scaling, duals, targets, !outcome.well_conditioned, out.solution, team);

    for (std::size_t t = 0; t < targets.size(); ++t) {
      // The residual t − ZZᵀa is α·a, and whatever lies outside the range of Z.
      double rss = duals[t].unreachable;
      for (Index i = 0; i < n; ++i) rss += std::pow(alpha * scaling.scale[i] * duals[t].coef[i].hi, 2);
      DoubleDouble intercept = y.means[targets[t]];
      for (Index j = 0; j < p; ++j) {
        const double coef = out.solution.coef[j * k + targets[t]] *= units[t];
        if (fit_intercept) intercept -= z.means[j] * coef;
      }
      out.solution.intercept[targets[t]] = intercept.hi;
      out.solution.rss[targets[t]] = rss * units[t] * units[t];
      out.solution.rank[targets[t]] = alpha == 0 ? outcome.rank : Solution::kUnknownRank;
    }
  }
  out.solution.require_finite();
  if (std::optional<Moments> exact = ladder.release_exact()) out.moments = std::move(*exact);
  return out;
}

}  // namespace fastls
