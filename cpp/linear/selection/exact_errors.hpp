// The held-out errors for which the float64 pass of held_out.hpp cancels, in double-double.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// `out` receives alphas × rows × targets: each row's error under the fit to these exact moments. If
// `left_out`, the rows are among those of the moments, and each error is that of the fit without its row. It
// is NaN where even double-double cancels, as for a row that alone decides a direction with no penalty.
void exact_errors(const Moments& moments, bool fit_intercept, const std::vector<double>& alphas,
                  const Rows& rows, bool left_out, double* out);

}  // namespace fastls
