// The held-out errors for which the float64 pass of held_out.hpp cancels, in double-double.
#pragma once

#include "linear/selection/held_out.hpp"

namespace fastls {

// `out` receives alphas × rows × targets: each row's error under the fit to these exact moments. If
// `left_out`, the rows are among those of the moments, and each error is that of the fit without its row. It
// is NaN where even double-double cancels, as for a row that alone decides a direction with no penalty.
void exact_errors(const Moments& moments, bool fit_intercept, const std::vector<double>& alphas,
                  const Rows& rows, bool left_out, double* out);

// The same for rows that are left out, from one double-double factor at the first and least alpha α₀. With
// z = (G + αI)⁻¹x for the row x, a larger alpha adds (α − α₀) w z₀ᵀz to 1 − leverage and (α − α₀) z₀ᵀβ to the
// residual, and neither sum cancels. Those z and β come from the `shared` fits of these alphas, whose basis
// here is p × rank and whose shift, origin and level are not read. An error is NaN if that is not enough.
void pivotal_errors(const Moments& moments, bool fit_intercept, const std::vector<double>& alphas,
                    const Rows& rows, const SharedFits& shared, double* out);

}  // namespace fastls
