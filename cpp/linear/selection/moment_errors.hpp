// The squared errors of linear fits on rows of which only the moments are at hand.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// Σ w e² as fits × k, where e = (y − its centre) − (x − its centre) · coef. `coef` is fits × p × k, and
// `centres` has an entry for each column of [x, 1, y]. Where float64 would leave under seven digits it
// returns nothing or, as the `last_resort`, sums in double-double.
std::optional<std::vector<double>> squares_on_moments(const Moments& moments,
                                                      const std::vector<DoubleDouble>& centres,
                                                      const double* coef, Index fits, bool last_resort);

}  // namespace fastls
