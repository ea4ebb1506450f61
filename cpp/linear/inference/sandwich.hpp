// The meat of a sandwich covariance, from the scores of any estimator, in the coordinates of its bread.
//
//   z = [x − shift, 1], a row's dense features, and v its sparse ones as they are.
//   u = [z · basis, v], its coordinates. With no sparse features the basis is a root of the bread: it makes
//   the
//       weighted Gram matrix the identity, and sums in it lose only the root of the digits that sums of z
//       would.
//   e = (y − shift) − [z, v] · coef, its residual for one target. With a coef of zeros, y is the residual.
//   s = w e u, its score.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// The matrices are row-major.
struct Scores {
  Rows rows;
  const double* shift;        // For each column of [x, 1, y].
  const double* coef;         // (p + 1) × k, for x and then the 1.
  std::vector<Index> sparse;  // The features that are read by their entries, in rising order.
  const double* basis;        // (dense features + 1) × rank.
  Index rank;

  // The number of coordinates.
  Index size() const { return rank + static_cast<Index>(sparse.size()); }
};

// The features that are cheaper to read by their entries.
std::vector<Index> sparse_features(const Rows& rows);

// Each meat below is k × size × size.

// Row i stands for frequencies[i] equal rows, which share its weight; null means one. The leverage of each is
// h = w (absorbed[i] + ‖u‖²), where null means zeros.
struct Leverages {
  int power = 0;  // 0, 1 or 2. Unless it is 0, there must be no sparse features.
  const double *frequencies = nullptr, *absorbed = nullptr;
};
// Σ s sᵀ / (1 − h)^power. Throws std::invalid_argument if that divides by zero.
std::vector<double> independent_meat(const Scores& scores, const Leverages& leverages);

// Newey and West's Σ (1 − |i − j| / (lags + 1)) s_i s_jᵀ over the rows of positive weight. No sparse
// features.
std::vector<double> serial_meat(const Scores& scores, Index lags);

// Row i is in cluster codes[i]. `sums`, clusters × k × size, is overwritten with each cluster's Σ s.
struct Clustering {
  const std::int32_t* codes;
  Index clusters;
  double* sums;
};
void sum_cluster_scores(const Scores& scores, const std::vector<Clustering>& clusterings);

// Newey and West's meat of such sums, where |i − j| is the difference of their `times`. Those rise strictly.
// With no lags it is Σ s sᵀ, and the times may be null.
std::vector<double> meat_of_sums(const double* sums, Index count, Index targets, Index size,
                                 const std::int64_t* times, Index lags);

// Σ d dᵀ, where d = (I − Σ w u uᵀ)⁻¹ Σ s is the change in the coordinates of a least-squares fit on leaving
// out a cluster. One more matrix follows the k: Σ n nᵀ over the unit directions n that only one cluster
// identifies. No sparse features, and `sums` is not used.
std::vector<double> jackknife_meat(const Scores& scores, const Clustering& clustering);

}  // namespace fastls
