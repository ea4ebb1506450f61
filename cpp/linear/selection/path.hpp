// What ridge paths and cross-validation need besides the Ladder. The eigendecomposition that turns one root
// into those of many alphas is LAPACK's, called from Python.
#pragma once

#include "linear/solve/ladder.hpp"

namespace fastls {

// Statistics::root and ::rank of one alpha, from a float64 factor, or nothing if that factor is singular or
// its condition is above `limit`. With an infinite limit the factor is in double-double, and never refused.
std::optional<Statistics> inverse_root(const Moments& moments, double alpha, bool fit_intercept,
                                       double limit);

// Replaces the sums with those of `rows`, in the same scaling and precision, so that the two can be
// subtracted. It leaves Moments::rows to the caller.
void regather(const Rows& rows, Moments& moments);

}  // namespace fastls
