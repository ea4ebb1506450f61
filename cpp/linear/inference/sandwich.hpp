// The meat of robust covariances, from one pass over the rows.
//
//   u = [x − shift, 1] · basis, a row's r coordinates, in which the weighted Gram matrix is the identity.
//   e = (y − shift) − [x − shift, 1] · coef, its residual for one target.
//   s = w e u, its score; h = w ‖u‖², its leverage.
//
// Sums in that basis lose only the root of the digits that sums of the columns themselves would.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// The matrices are row-major.
struct Scores {
  Index rank;
  const double* shift;  // For each column of [x, 1, y].
  const double* basis;  // (p + 1) × rank.
  const double* coef;   // (p + 1) × k.
};

// Σ s sᵀ / (1 − h)^power, as k × r × r, for a power of 0, 1 or 2. Throws std::invalid_argument if that
// divides by zero.
std::vector<double> independent_meat(const Rows& rows, const Scores& scores, int power);

// Newey and West's Σ (1 − |i − j| / (lags + 1)) s_i s_jᵀ over the rows of positive weight, likewise.
std::vector<double> serial_meat(const Rows& rows, const Scores& scores, Index lags);

// Row i is in cluster codes[i]. `sums`, clusters × k × r, gains Σ s.
struct Clustering {
  const std::int32_t* codes;
  double* sums;
};
void add_cluster_scores(const Rows& rows, const Scores& scores, const std::vector<Clustering>& clusterings);

}  // namespace fastls
