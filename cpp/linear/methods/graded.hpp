// Grades the rows of a wide table by Householder reflections with column pivoting, in double-double.
//
// ZZᵀ adds up all the columns, so a few large directions hide the rest. A reflection gathers the largest
// column into one row, and then the Gram matrix, which is scaled row by row, keeps them apart.
#pragma once

#include "linear/methods/dual_rows.hpp"
#include "linear/solve/factor.hpp"

namespace fastls {

// For the factor of rows that are not graded.
inline bool needs_grading(const Factor<double>& factor) {
  return factor.rank < factor.size || !(factor.condition <= kMildlyConditioned);
}

// Computes dual.z and dual.t again from the rows that made them, and fills in its reflections and row noise.
void grade(const Rows& rows, DualRows& dual, Team& team);

// The rows for any positive penalty, graded if they need it, and their Gram matrix.
std::pair<DualRows, Moments> penalised_dual(const Rows& rows, bool fit_intercept);

}  // namespace fastls
