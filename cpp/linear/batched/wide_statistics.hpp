// The standard errors of a fit with more columns than rows, at the cost of its dual.
#pragma once

#include "linear/inference/statistics.hpp"

namespace fastls {

// Of dense rows with this rank: the rank, the degrees of freedom and the errors, as describe() gives them.
Statistics wide_statistics(const Rows& rows, double alpha, bool fit_intercept, Index rank, Team& team);

}  // namespace fastls
