#include "linear/selection/path.hpp"

#include "kernels/predict.hpp"
#include "linear/inference/statistics.hpp"

namespace fastls {
namespace {

template <class T>
InverseRoot root_of(const FactoredSystem<T>& system) {
  return {system.factor.rank, covariance_root(system)};
}

// Exact sums may lie far from the means, and scaled ones may overflow in the caller's units.
bool plain(const Moments& moments) {
  const ColumnScaling& scaling = moments.scaling;
  return !moments.exact && scaling.weight_scale == 1 &&
         std::count(scaling.scale.begin(), scaling.scale.end(), 1.0) == moments.width();
}

}  // namespace

std::optional<InverseRoot> inverse_root(const Moments& moments, double alpha, bool fit_intercept,
                                        std::optional<Use> use) {
  Team team(factor_nanoseconds(moments));
  if (!use) return root_of(FactoredSystem<DoubleDouble>(moments, alpha, fit_intercept, team));
  if (use == Use::path && !plain(moments)) return std::nullopt;
  const FactoredSystem<double> system(moments, alpha, fit_intercept, team);
  const bool serves =
      system.factor.rank == moments.features && system.factor.condition <= condition_limit(*use, moments);
  return serves ? std::optional(root_of(system)) : std::nullopt;
}

std::vector<double> loadings(const Moments& moments, bool fit_intercept, const double* basis, Index rank) {
  const Index p = moments.features, k = moments.targets;
  const ColumnScaling& scaling = moments.scaling;
  const Normal normal(moments, 0, fit_intercept);
  // The features' scales go with the basis, so that neither factor overflows.
  std::vector<double> across(rank * p), cross(p * k), out(rank * k);
  for (Index j = 0; j < p; ++j) {
    for (Index i = 0; i < rank; ++i) across[i * p + j] = basis[j * rank + i] / scaling.scale[j];
    for (Index t = 0, y = moments.target(0); t < k; ++t, ++y) {
      cross[j * k + t] = normal.product(j, y).hi / (scaling.scale[y] * scaling.weight_scale);
    }
  }
  multiply(view_matrix(across.data(), rank, p, p), cross.data(), k, out.data());
  return out;
}

PathJudge::PathJudge(const Moments& moments, bool fit_intercept)
    : p_(moments.features),
      k_(moments.targets),
      squares_(column_squares(moments, fit_intercept)),
      raw_squares_(column_squares(moments, false)) {
  for (const DoubleDouble mean : column_centres(moments, fit_intercept)) means_.push_back(mean.hi);
  for (Index j = 0; j < p_; ++j) lever_ = std::max(lever_, raw_squares_[j] / squares_[j]);
}

bool PathJudge::accept(const double* coef, const double* rss, double* intercept) const {
  std::vector<double> about_means(k_), about_zero(k_);
  std::copy_n(&means_[p_ + 1], k_, intercept);
  for (Index j = 0; j < p_; ++j, coef += k_) {
    for (Index t = 0; t < k_; ++t) {
      intercept[t] -= means_[j] * coef[t];
      about_means[t] += squares_[j] * coef[t] * coef[t];
      about_zero[t] += raw_squares_[j] * coef[t] * coef[t];
    }
  }
  for (Index t = 0; t < k_; ++t) {
    const double growth = std::sqrt(lever_ * about_means[t] / about_zero[t]);
    if (!(growth <= kPathGrowth && rss[t] >= kPathCancels * squares_[p_ + 1 + t])) return false;
  }
  return true;
}

Path solve_path(const Moments& moments, const Rows& rows, const std::vector<std::vector<double>>& alphas,
                bool fit_intercept) {
  Team team(gather_nanoseconds(rows));
  Ladder ladder(moments, &rows, fit_intercept, team);
  // Exact sums cost about as much as this many passes of refinement, and then no alpha needs one.
  if (!moments.exact && static_cast<Index>(alphas.size()) > 4 + moments.features / 2) {
    const double least = std::min_element(alphas.begin(), alphas.end())->front();
    const FactoredSystem<double> system(moments, least, fit_intercept, team);
    if (system.factor.rank < moments.features || system.factor.condition > kWellConditioned)
      ladder.make_exact();
  }
  Path path;
  for (const std::vector<double>& each : alphas) path.solutions.push_back(ladder.solve(each));
  path.exact = ladder.release_exact();
  return path;
}

}  // namespace fastls
