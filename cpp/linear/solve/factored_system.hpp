// The normal equations of one alpha, factored in one precision: solutions, and their iterative refinement.
// Symbols as in normal.hpp.
#pragma once

#include <functional>

#include "linear/solve/factor.hpp"
#include "linear/solve/residuals.hpp"

namespace fastls {

using Regressions = std::vector<Regression*>;
// Fills in the gradient and rss of each regression.
using Measure = std::function<void(const Regressions&)>;

inline Regressions pointers_to(std::vector<Regression>& regressions) {
  Regressions all;
  for (Regression& regression : regressions) all.push_back(&regression);
  return all;
}

template <class T>
class FactoredSystem {
 public:
  // The moments and the team must outlive this.
  FactoredSystem(const Moments& moments, double alpha, bool fit_intercept, Team& team)
      : normal(moments, alpha, fit_intercept), factor(normal, team), team(team) {}

  // Solves from the moments alone, on the factor's basis.
  void solve(const Regressions& regressions) const;

  // Iterative refinement, until the coefficients' relative error is below `tolerance` and the rss, if there
  // is one, has ten digits or an error below `rss_floor` times its magnitude. Returns false if it does not
  // get there.
  bool refine(Regressions regressions, const Measure& measure, double tolerance, double rss_floor) const;

  // What is left of the rss's magnitude: the column's squares and those of the terms that cancel them.
  double rss_share(const Regression& regression) const;

  // How much larger the relative error grows when the intercept is moved back to the caller's zero.
  double intercept_growth(const Regression& regression) const;

  // What a solution from a float64 factor needs.
  Refinement refinement_for(const Regression& regression) const {
    return fastls::refinement_for(factor.condition, intercept_growth(regression), rss_share(regression));
  }

  const Normal normal;
  const Factor<T> factor;
  Team& team;

 private:
  struct Step {
    double length, gain;  // ‖δu‖ / ‖u‖, and δuᵀ(G + P)δu.
  };

  std::vector<Step> step(const Regressions& regressions) const;
  double magnitude(const Regression& regression) const;
};

extern template class FactoredSystem<double>;
extern template class FactoredSystem<DoubleDouble>;

}  // namespace fastls
