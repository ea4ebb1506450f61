// Minimises Σ w (y − b − xᵀβ)² + α‖β‖², as accurately as QR, by the cheapest route that the data allow.
#pragma once

#include <memory>
#include <variant>

#include "linear/solve/null_space.hpp"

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
  std::vector<Index> rank;  // Unknown for ridge, where it takes another factorization.
  // The features of any direction that explains a target and is too small to solve for, with repeats.
  std::vector<Index> doubtful;
};

// A system that the ladder accepted.
template <class T>
struct Factorization {
  std::unique_ptr<const FactoredSystem<T>> system;
  NullSpace<T> null_space;
};
using AnyFactorization = std::variant<Factorization<double>, Factorization<DoubleDouble>>;

// The accuracy ladder, over moments with at least one row. precision.hpp says when each rung is enough:
//   1. the float64 factor alone;
//   2. that factor with iterative refinement, against the rows or exact moments;
//   3. moments and factor in double-double.
class Ladder {
 public:
  // Without `rows` the moments should be exact; if they are not, the answer is as good as float64 allows.
  // The moments, the rows and the team must outlive this.
  Ladder(const Moments& moments, const Rows* rows, bool fit_intercept, Team& team)
      : given_(moments), rows_(rows), fit_intercept_(fit_intercept), team_(team) {}

  // Every target, each with its own alpha. If a direction within the inputs' rounding explains a target, it
  // is no rounding: the ladder's moments then take those features as exact.
  Solution solve(const std::vector<double>& alphas);

  struct Outcome {
    Index rank = 0;
    std::vector<Index> doubtful;
  };

  // Regressions that share an alpha, in the units of z.
  Outcome solve(std::vector<Regression>& regressions, double alpha);

  // The float64 factor with which a solve of this alpha starts. It lasts until the next call.
  const FactoredSystem<double>& prepare(double alpha);

  // The last solve's, if that had this alpha. It lasts until the next call.
  const AnyFactorization& factorization(double alpha);
  // The same, in double-double if standard errors need that and the moments allow it.
  const AnyFactorization& factorization_for_errors(double alpha);

  // Sums the rows again in double-double, unless the moments are exact already.
  void make_exact();
  // The moments that make_exact() or a solve had to make, if any. The ladder is of no use afterwards.
  std::optional<Moments> release_exact() { return std::move(exact_); }

 private:
  const Moments& moments() const { return exact_ ? *exact_ : given_; }
  bool can_climb() const { return rows_ || moments().exact; }
  Measure on_rows(bool exact) const;
  Measure on_moments() const;

  bool take_as_exact(const std::vector<Index>& features);
  bool worth_refining(const FactoredSystem<double>& system) const;
  bool refine(const FactoredSystem<double>& system, const Regressions& regressions) const;
  std::optional<Outcome> solve_in_float64(std::vector<Regression>& regressions, double alpha);
  Outcome solve_in_double_double(std::vector<Regression>& regressions, double alpha);
  template <class T>
  Outcome finish(Factorization<T> factorization, const Regressions& regressions, double alpha);

  const Moments& given_;
  std::optional<Moments> exact_;
  const Rows* rows_;
  bool fit_intercept_;
  Team& team_;
  std::optional<AnyFactorization> last_;
  std::unique_ptr<const FactoredSystem<double>> prepared_;
  double last_alpha_ = 0, prepared_alpha_ = 0;
};

// About how long one thread takes to factor these moments, for sizing a Team.
inline double factor_nanoseconds(Index features) {
  const auto p = static_cast<double>(features);
  return p * p * p / 20;
}
inline double factor_nanoseconds(const Moments& moments) { return factor_nanoseconds(moments.features); }

// The targets that have each distinct alpha.
std::vector<std::pair<double, std::vector<Index>>> group_by_alpha(const std::vector<double>& alphas);

}  // namespace fastls
