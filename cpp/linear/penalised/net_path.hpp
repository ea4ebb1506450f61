// Lasso, elastic net and non-negative fits for a list of penalties, each by the cheapest solver that keeps
// the promise: an ActiveSet in float64, the same in double-double, or for very many active features an
// iteration.
#pragma once

#include "linear/penalised/columns.hpp"
#include "linear/penalised/quadratic.hpp"

namespace fastls {

struct NetPath {
  Index fits;
  const Penalty* penalties;  // fits × k. For each target, l1 and l2 must have the same order.
  bool positive;
  // The results, in the caller's units: fits × p × k, which must start as zeros, and the others fits × k.
  double *coef, *intercept, *rss, *duality_gap;
  Index* steps;
  // Null, or p × k coefficients near the first solution, from which a fit of Columns iterates.
  const double* start = nullptr;
  // Whether the fits are only to be scored on held-out rows, which needs fewer digits.
  bool only_scored = false;
};

enum class NetEnding { solved, needs_exact_moments, unconverged };

NetEnding solve_net(const Moments& moments, bool fit_intercept, const NetPath& path);
NetEnding solve_net(const Columns& columns, const NetPath& path);

// Where paths start, in the caller's units.
struct NetOrigin {
  double weight;
  // The least l1 at which all coefficients of all targets are zero.
  double l1;
  // The least variance of a feature that is not constant, or infinity.
  double least_variance;
  // For each target, about its mean if there is an intercept.
  std::vector<double> squares;
};

NetOrigin net_origin(const Moments& moments, bool fit_intercept, bool positive);
NetOrigin net_origin(const Columns& columns, bool positive);

}  // namespace fastls
