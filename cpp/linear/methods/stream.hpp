// Moments of rows that arrive in parts and are not seen again. Symbols as in moments.hpp.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// Moments that count as exact in any sum. Where the rows alone are well conditioned they come from float64:
// the errors are then small beside the rows' own spread in every direction, and so beside that of any sum.
Moments gather_part(const Rows& rows, Team& team);

// Makes the moments of a finished fit ready for more rows. `coef` (p × k, row-major) and `rss` were refined
// against the rows, so the float64 sums are corrected to give them again, and their errors then touch only
// what later rows change. Returns false if the sums are too ill-conditioned even for that.
bool reopen(Moments& moments, const double* coef, const double* rss, const std::vector<double>& alphas,
            bool fit_intercept, Team& team);

}  // namespace fastls
