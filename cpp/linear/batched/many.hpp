// Many fits with the same columns: one for each group of rows, or for each window.
//
// Each SIMD lane takes one fit, in float64 and, where that leaves a doubt, in double-double. What is still in
// doubt then, such as every deficient rank, goes to the Ladder.
#pragma once

#include <array>
#include <cstdint>

#include "linear/moments/moments.hpp"

namespace fastls {

// Row-major arrays whose first axis runs over the fits. A fit that lacks rows is NaN, with rank 0.
struct Stack {
  double* coef;                              // p × k for each fit.
  double *intercept, *rss, *total_squares;   // k; the last is the rss of a fit without features.
  double* errors;                            // p, as in Statistics.
  double *intercept_errors, *effective_dof;  // One.
  std::int64_t *rank, *rows;                 // One.

  // Each array of floats, in the order above, with its entries for one fit.
  std::array<std::pair<double*, Index>, 7> floats(Index p, Index k) const {
    return {{{coef, p * k},
             {intercept, k},
             {rss, k},
             {total_squares, k},
             {errors, p},
             {intercept_errors, 1},
             {effective_dof, 1}}};
  }
};

struct ManyFits {
  Rows rows;
  double alpha;
  bool fit_intercept;
  bool drop_missing;  // Whether a NaN gives its row the weight zero, rather than throwing NotFinite.
  Index min_rows;     // The fewest rows of positive weight that get a fit; at least 1.
  Stack out;
  std::vector<double> epsilon = {};  // See Table::epsilons.
};

// Fit g takes the rows whose code is g.
void fit_groups(const ManyFits& job, const std::int32_t* codes, Index groups);

// Fit i takes the rows i − window + 1 … i, as far as they exist.
void fit_windows(const ManyFits& job, Index window);

}  // namespace fastls
