// Minimises Σ w (y − b − xᵀβ)² + α‖β‖², as accurately as QR, by the cheapest route that the data allow.
#pragma once

#include "linear/solve/residuals.hpp"

namespace fastls {

// One fit for each of k targets, in the caller's units.
struct Solution {
  Solution(Index features, Index targets)
      : coef(features * targets), intercept(targets), rss(targets), rank(targets) {}

  // Throws std::invalid_argument if a coefficient overflowed.
  void require_finite() const;

  static constexpr Index kUnknownRank = -1;
  std::vector<double> coef;  // p × k, row-major.
  std::vector<double> intercept, rss;
  std::vector<Index> rank;  // Unknown for ridge, where it takes another factorization: see describe().
};

// What inference needs of one alpha. With σ² the noise variance, the covariance of β is σ² · root · rootᵀ.
struct Statistics {
  Index rank = 0;
  double effective_dof = 0;
  // Standard errors for σ = 1; NaN for what the data cannot identify.
  std::vector<double> errors;
  double intercept_error = 0;
  // p rows, row-major. If the rank is deficient it is right only for combinations that the data identify.
  std::vector<double> root;
  // The weighted means (zero without an intercept) and the total weight: a fitted value at x has the variance
  // σ² · (1 / weight + ‖rootᵀ(x − means)‖²), less the first term without an intercept.
  std::vector<double> means;
  double weight = 0;
};

// The accuracy ladder, over moments with at least one row:
//   1. the float64 factor alone, if it is well conditioned;
//   2. that factor with iterative refinement, against the rows or exact moments;
//   3. moments and factor in double-double.
class Ladder {
 public:
  // Without `rows` the moments should be exact; if they are not, the answer is as good as float64 allows.
  // With rows, the moments may be replaced by exact ones. All three must outlive this.
  Ladder(Moments& moments, const Rows* rows, bool fit_intercept, Team& team)
      : moments_(moments), rows_(rows), fit_intercept_(fit_intercept), team_(team) {}

  // Every target, each with its own alpha. `statistics`, if given, becomes describe() of the largest alpha.
  Solution solve(const std::vector<double>& alphas, Statistics* statistics = nullptr);

  Statistics describe(double alpha);

  struct Outcome {
    Index rank = 0;
    bool well_conditioned = false;
    std::vector<double> unreachable;  // For each regression: see FactoredSystem::keep_reachable.
  };

  // Regressions that share an alpha, in the units of z. It fills in `statistics` too, if given.
  Outcome solve(std::vector<Regression>& regressions, double alpha, Statistics* statistics = nullptr);

 private:
  template <class T>
  std::optional<Outcome> attempt(std::vector<Regression>& regressions, double alpha, Statistics* statistics);
  bool exact_is_cheap(double condition) const;
  bool small() const;

  Moments& moments_;
  const Rows* rows_;
  bool fit_intercept_;
  Team& team_;
};

// About how long one thread takes to factor these moments, for sizing a Team.
inline double factor_nanoseconds(const Moments& moments) {
  const auto p = static_cast<double>(moments.features);
  return p * p * p / 20;
}

// The targets that have each distinct alpha.
std::vector<std::pair<double, std::vector<Index>>> group_by_alpha(const std::vector<double>& alphas);

}  // namespace fastls
