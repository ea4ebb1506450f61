#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// As gather_moments. A pilot fit to a few of the rows says whether the ladder would need exact sums for this
// alpha, and if so the first pass makes them.
Moments gather_to_solve(const Rows& rows, double alpha, bool fit_intercept, Team& team);

}  // namespace fastls
