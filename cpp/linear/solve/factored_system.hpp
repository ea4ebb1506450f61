// One rung of the accuracy ladder: the normal equations factored in one precision, and what can be done with
// that factor. Symbols as in normal.hpp. solve.cpp decides which rung a problem needs.
#pragma once

#include <functional>

#include "linear/solve/factor.hpp"
#include "linear/solve/ladder.hpp"
#include "linear/solve/residuals.hpp"

namespace fastls {

// Conditions are those of the scaled Gram matrix: the square of X's. The float64 error is a few times
// 2⁻⁵³ · condition, so up to here it is below 1e-12.
inline constexpr double kWellConditioned = 400;
// Up to here, residuals in float64 refine to QR's accuracy with room to spare.
inline constexpr double kMildlyConditioned = 1e6;
// Past this, refinement on a float64 factor gains under 5 bits a step.
inline constexpr double kRefinable = 0x1p46;
// Past this, standard errors from a float64 factor have fewer than 9 digits.
inline constexpr double kGoodStatistics = 1e7;

// Sizes, as rows × columns². Up to the first, exact moments take about 0.1 ms, and refinement far less; up to
// the second, 20 ms.
inline constexpr double kSmall = 3e5, kModerate = 1e8;
// Up to this many features, a double-double factor takes about a millisecond.
inline constexpr Index kSmallFactor = 100;

// An rss below this share of its magnitude has lost too much to cancellation, leaving under 9 digits.
inline constexpr double kFloat64Cancels = 0x1p-22, kExactCancels = 0x1p-66;

using Regressions = std::vector<Regression*>;
// Fills in the gradient and rss of each regression.
using Measure = std::function<void(const Regressions&)>;

template <class T>
class FactoredSystem {
 public:
  // The moments must outlive this.
  FactoredSystem(const Moments& moments, double alpha, bool fit_intercept, Team& team)
      : normal(moments, alpha, fit_intercept), factor(normal, team), team_(team) {}

  // Solves from the moments alone, on the factor's basis.
  void start(const Regressions& regressions) const;

  // Iterative refinement, until the coefficients' relative error is below `tolerance` and the rss has ten
  // digits, or an error below `rss_floor` times its magnitude. Returns false if it does not get there.
  bool refine(Regressions regressions, const Measure& measure, double tolerance, double rss_floor) const;

  // Finds the directions that the factor left out. With a `measure`, it returns false unless they truly are
  // as small as the inputs' rounding, which a float64 factor cannot see. Call it before anything below.
  bool find_null_space(const Measure& measure);

  // Takes from a solution its part in the null space, leaving the minimum norm in the caller's units.
  void minimise_norm(Regression& regression) const;

  // Takes from `side` the part that no solution can reach, and returns its squared norm in the caller's
  // units.
  double keep_reachable(Regression& regression) const;

  // What errors in the rss are relative to: the column's squares and those of the terms that cancel them.
  double magnitude(const Regression& regression) const;

  // How much larger the relative error grows when the intercept is moved back to the caller's zero.
  double intercept_growth(const Regression& regression) const;

  // All but the rank, which for ridge belongs to another factor.
  Statistics statistics() const;

  const Normal normal;
  const Factor<T> factor;

 private:
  struct Step {
    double length, gain;  // ‖δu‖ / ‖u‖, and δuᵀ(G + P)δu.
  };

  std::vector<Step> step(const Regressions& regressions) const;
  double noise_of(const Regression& dependent, bool verified) const;
  void add_null_vector(const Regression& dependent, double noise, const std::vector<double>& variances);
  void project(std::vector<DoubleDouble>& vector) const;
  DoubleDouble raw_origin(Index j) const;

  Team& team_;
  // An orthonormal basis of the null space in the caller's units, apart from the lone columns: those that are
  // absent by themselves.
  std::vector<std::vector<T>> null_;
  std::vector<Index> lone_;
  std::vector<Index> unidentified_;
  bool intercept_identified_ = true;
};

extern template class FactoredSystem<double>;
extern template class FactoredSystem<DoubleDouble>;

}  // namespace fastls
