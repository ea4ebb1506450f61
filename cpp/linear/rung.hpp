// One rung of the accuracy ladder: the normal equations factored in one precision, and what can be done with
// that factor. Symbols as in normal.hpp. solve.cpp decides which rung a problem needs.
#pragma once

#include <functional>

#include "linear/factor.hpp"
#include "linear/residuals.hpp"
#include "linear/solve.hpp"

namespace fastls {

using Regressions = std::vector<Regression*>;
// Fills in the gradient and rss of each regression.
using Measure = std::function<void(const Regressions&)>;

template <class T>
class Rung {
 public:
  // The moments must outlive this.
  Rung(const Moments& moments, double alpha, bool fit_intercept, Team& team)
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
  void project(std::vector<Wide>& vector) const;
  Wide raw_origin(Index j) const;

  Team& team_;
  // An orthonormal basis of the null space in the caller's units, apart from the lone columns: those that are
  // absent by themselves.
  std::vector<std::vector<T>> null_;
  std::vector<Index> lone_;
  std::vector<Index> unidentified_;
  bool intercept_identified_ = true;
};

extern template class Rung<double>;
extern template class Rung<Wide>;

}  // namespace fastls
