// Moments of parts of a table: more rows, fewer rows, or fewer columns. Symbols as in moments.hpp.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// The moments of the rows of both, which have the same columns and may have any scalings. Nothing is lost, so
// the sum is exact if both parts are.
Moments add_moments(const Moments& a, const Moments& b);

// Without some of their rows, all of positive weight.
Moments subtract_rows(const Moments& moments, const Rows& rows, Team& team);

// Whether the subtractions that made `part` from `whole` left it nearly as accurate as summing its rows.
bool survives_subtraction(const Moments& part, const Moments& whole);

// Without the targets after the first `count`.
Moments with_targets(const Moments& moments, Index count);

// Feature j becomes the present feature sources[j], or a column of zeros if that is negative.
Moments with_features(const Moments& moments, const std::vector<Index>& sources);

}  // namespace fastls
