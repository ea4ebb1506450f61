#include "linear/inference/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/vectors.hpp"

namespace fastls {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
// Two to the minus this is still a normal number.
constexpr int kMostShrinkage = 1000;

// What turns a standard deviation of u_j into one of the caller's coefficient.
double to_caller(const Normal& normal, Index j) {
  const ColumnScaling& scaling = normal.moments.scaling;
  return std::sqrt(scaling.weight_scale) * (scaling.scale[j] * normal.features[j].unit);
}

template <class T>
std::vector<double> in_caller_units(const std::vector<T>& root, const Normal& normal, Index rank) {
  std::vector<double> out(root.size());
  for (Index j = 0; j < normal.moments.features; ++j) {
    const double factor = to_caller(normal, j);
    for (Index e = j * rank; e < (j + 1) * rank; ++e) out[e] = static_cast<double>(root[e]) * factor;
  }
  return out;
}

// A power of two, at most 1, that brings the means to about 1 in the factor's units. A penalised constant
// column has no spread to be measured by, so the square of its mean could overflow.
double shrinkage_of_means(const Normal& normal) {
  double largest = 1;
  for (Index j = 0; j < normal.moments.features; ++j) {
    largest = std::max(largest, std::abs(normal.raw_origin(j).hi) * normal.features[j].unit);
  }
  return std::ldexp(1.0, -std::min(std::ilogb(largest), kMostShrinkage));
}

template <class T>
Statistics statistics_of(const Factorization<T>& factorization) {
  const FactoredSystem<T>& system = *factorization.system;
  const NullSpace<T>& null_space = factorization.null_space;
  const Normal& normal = system.normal;
  const Factor<T>& factor = system.factor;
  const Index p = factor.size, rank = factor.rank;
  const ColumnScaling& scaling = normal.moments.scaling;
  const double root_weight_scale = std::sqrt(scaling.weight_scale), weight = normal.moments.weight().hi;
  const std::vector<T> root = factor.inverse_root(system.team);
  const std::vector<double> variances = squared_row_norms(root, p, rank);

  Statistics out;
  out.rank = rank;
  out.root = in_caller_units(root, normal, rank);
  out.means.resize(p);
  out.errors.resize(p);
  out.weight = weight / scaling.weight_scale;
  std::vector<T> lever(rank, 0.0);
  const double shrinkage = shrinkage_of_means(normal);
  for (Index j = 0; j < p; ++j) {
    const double unit = normal.features[j].unit;
    out.errors[j] = std::sqrt(variances[j]) * to_caller(normal, j);
    out.means[j] = normal.raw_origin(j).hi / scaling.scale[j];
    const auto mean = static_cast<T>(normal.raw_origin(j) * shrinkage * unit);
    add_multiple(lever.data(), mean, root.data() + j * rank, rank);
  }
  for (const Index j : null_space.unidentified) out.errors[j] = kNaN;
  if (normal.fit_intercept) {
    const double variance =
        shrinkage * shrinkage / weight + static_cast<double>(dot(lever.data(), lever.data(), rank));
    out.intercept_error =
        null_space.intercept_identified ? std::sqrt(variance) * root_weight_scale / shrinkage : kNaN;
  }

  // trace (G + P)⁻¹G = Σ 1 − P_j · variance_j. Where that cancels, P dwarfs G and the diagonal alone is
  // right.
  double from_diagonal = 0;
  for (Index i = 0; i < rank; ++i) {
    const Index j = factor.order[i];
    const Normal::Feature& feature = normal.features[j];
    out.effective_dof += 1 - feature.penalty * variances[j];
    from_diagonal += std::max(normal.product(j, j).hi, 0.0) * feature.unit * feature.unit * variances[j];
  }
  if (from_diagonal < kDofCancels) out.effective_dof = from_diagonal;
  return out;
}

}  // namespace

Statistics describe(Ladder& ladder, double alpha) {
  Statistics out = std::visit([](const auto& each) { return statistics_of(each); },
                              ladder.factorization_for_errors(alpha));
  // The rank is that of X, which takes a factor with no penalty.
  if (alpha > 0) {
    out.rank = std::visit([](const auto& each) { return each.system->factor.rank; }, ladder.factorization(0));
  }
  return out;
}

template <class T>
std::vector<double> covariance_root(const FactoredSystem<T>& system) {
  return in_caller_units(system.factor.inverse_root(system.team), system.normal, system.factor.rank);
}

template std::vector<double> covariance_root(const FactoredSystem<double>&);
template std::vector<double> covariance_root(const FactoredSystem<DoubleDouble>&);

}  // namespace fastls
