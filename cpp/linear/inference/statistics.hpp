// The classical and posterior uncertainty of a fit, from its factored normal equations.
#pragma once

#include "linear/solve/ladder.hpp"

namespace fastls {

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

// It reuses the ladder's factor if its last solve had this alpha.
Statistics describe(Ladder& ladder, double alpha);

// Statistics::root alone: p × the factor's rank.
template <class T>
std::vector<double> covariance_root(const FactoredSystem<T>& system);

}  // namespace fastls
