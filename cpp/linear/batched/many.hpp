// Many fits with the same columns: one for each group of rows, or for each window.
//
// Each SIMD lane takes one fit, in float64 and, where that leaves a doubt, in double-double. What is still in
// doubt then, and whatever is too wide or too long for a lane, is fitted alone, as `ridge` would fit it.
#pragma once

#include "linear/batched/rows/job.hpp"
#include "linear/batched/rows/windows.hpp"

namespace fastls {

// Fit g takes the rows whose code is g.
void fit_groups(const ManyFits& job, const std::int32_t* codes, Index groups);

// Fit i takes the window that ends at row i.
void fit_windows(ManyFits job, const WindowRule& rule);

// out[i] = x[i] · coef[f] + intercept[f] for f = fits[i], or NaN if that is negative. `coef` and `intercept`
// are as in Stack, and `out` has k values for each row. A NaN in x gives NaN, or throws NotFinite.
void predict_rows(const Table& x, const double* coef, const double* intercept, Index k,
                  const std::int64_t* fits, bool allow_missing, double* out);

}  // namespace fastls
