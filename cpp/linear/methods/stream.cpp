#include "linear/methods/stream.hpp"

#include "linear/solve/factored_system.hpp"

namespace fastls {
namespace {

// Whether the only columns that the factor left out are constant. Their sums are zeros, and so exact.
bool spans_varying_columns(const FactoredSystem<double>& system) {
  const auto varies = [](const Normal::Feature& feature) { return feature.size > 0; };
  return system.factor.rank ==
         std::count_if(system.normal.features.begin(), system.normal.features.end(), varies);
}

// Whether the ladder would take its answer from these float64 sums without another look at the rows.
bool float64_suffices(const Moments& moments, Team& team) {
  const FactoredSystem<double> system(moments, 0, true, team);
  if (!spans_varying_columns(system) || !(system.factor.condition <= kWellConditioned)) return false;
  std::vector<Regression> regressions(moments.targets);
  for (Index t = 0; t < moments.targets; ++t) regressions[t].column = moments.target(t);
  system.solve(pointers_to(regressions));
  return std::all_of(regressions.begin(), regressions.end(),
                     [&](const Regression& r) { return system.refinement_for(r) == Refinement::none; });
}

}  // namespace

Moments gather_part(const Rows& rows, Team& team) {
  const bool small = gram_work(rows.count(), rows.x.cols, rows.y.cols) <= kSmall;
  Moments moments = gather_moments(rows, team, small || rows.count() <= rows.x.cols + 1);
  if (!moments.exact && moments.rows > 0 && !float64_suffices(moments, team))
    return gather_exactly(rows, moments, team);
  moments.exact = true;
  return moments;
}

bool reopen(Moments& moments, const double* coef, const double* rss, const std::vector<double>& alphas,
            bool fit_intercept, Team& team) {
  if (moments.exact) return true;
  const Index p = moments.features, k = moments.targets;
  const ColumnScaling& scaling = moments.scaling;
  const FactoredSystem<double> system(moments, 0, true, team);
  const bool clear = system.factor.condition <= kGoodStatistics;
  const double least = *std::min_element(alphas.begin(), alphas.end());
  if (!clear && !(FactoredSystem<double>(moments, least, true, team).factor.condition <= kGoodStatistics))
    return false;

  // With G and c the products about the origin: c = (G + P) β, and Σ w y² = rss + βᵀc + βᵀP β.
  const Normal normal(moments, 0, fit_intercept);
  std::vector<double> beta(p);
  for (Index t = 0; t < k; ++t) {
    team.poll();
    const Index y = moments.target(t);
    const int y_exponent = std::ilogb(scaling.scale[y]);
    for (Index j = 0; j < p; ++j)
      beta[j] = std::ldexp(coef[j * k + t], y_exponent - std::ilogb(scaling.scale[j]));
    DoubleDouble squares = std::ldexp(rss[t], 2 * y_exponent + std::ilogb(scaling.weight_scale));
    for (Index i = 0; i < p; ++i) {
      if (system.normal.features[i].size == 0 && fit_intercept) continue;
      const DoubleDouble penalty =
          two_product(alphas[t] * scaling.weight_scale * scaling.scale[i], scaling.scale[i] * beta[i]);
      DoubleDouble side = penalty;
      for (Index j = 0; j < p; ++j) side += normal.product(std::min(i, j), std::max(i, j)) * beta[j];
      moments.sum(i, y) += side - normal.product(i, y);
      squares += (side + penalty) * beta[i];
    }
    moments.sum(y, y) += squares - normal.product(y, y);
  }
  // A dependence among the columns shows only to float64's precision, which later solves must know.
  moments.exact = clear && spans_varying_columns(system);
  return true;
}

}  // namespace fastls
