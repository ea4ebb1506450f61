// The prediction errors of many ridge fits that share one decomposition, in one pass over the rows.
//
//   u = [x − shift, 1] · basis, a row's r coordinates.
//   e = (y − shift − origin) − Σ_j u_j · filter_aj · loading_jt, the error of fit a for target t.
//   h = w · (level + Σ_j u_j² · filter_aj), the row's leverage. Had the row been left out, e would be
//       e / (1 − h).
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// The matrices are row-major.
struct SharedFits {
  Index fits, rank;
  const double* shift;     // For each column of [x, 1, y].
  const double* basis;     // (p + 1) × rank.
  const double* filters;   // fits × rank.
  const double* loadings;  // rank × k.
  const double* origin;    // k.
  // Given if the rows are those of the fits, each to be left out in turn.
  std::optional<double> level;
  const double* least_slack;  // Then a row is pivotal unless 1 − h is above this, for each fit.
};

struct HeldOut {
  std::vector<double> squares;  // Σ w e², fits × k.
  // The rows for which 1 − h cancels in some fit. They add nothing to `squares`, and need another way.
  std::vector<Index> pivotal;
};

// `errors`, if not null, receives every e as fits × rows × k: zero for pivotal rows and those of no weight.
HeldOut held_out_errors(const Rows& rows, const SharedFits& shared, double* errors);

}  // namespace fastls
