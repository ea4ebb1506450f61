// The normal equations of several factors' effects, with the largest factor eliminated.
//
// Its block is the diagonal W of its levels' weights. With C the weights that its levels share with the other
// factors' levels, and A those that the others share among themselves, what is left is S = A − CᵀW⁻¹C.
#pragma once

#include "kernels/sparse/matrix.hpp"
#include "linear/batched/rows/lists.hpp"

namespace fastls::effects {

// Row i has the level codes[i]. The factors but the largest number their levels on from `first`.
struct Factor {
  const std::int32_t* codes;
  Index levels, first;
  std::vector<double> weights;  // Of each level.
};

class Schur {
 public:
  // `weights` has one for each of n rows, or is null. The team must outlive this.
  Schur(const Factor& largest, const GroupIndex& by_largest, const std::vector<Factor>& others,
        const double* weights, Index n, Team& team);

  // Overwrites a block of right-hand sides with solutions, by conjugate gradients. Returns the largest
  // residual that is left, relative to the norm whose square is in `squares`.
  double solve(double* block, const double* squares);

  static constexpr double kTolerance = 1e-11;

 private:
  void apply(const double* block, double* out);

  Team& team_;
  // Either `own_` is S, or it is A, `shared_` is W^(−1/2) C, and `back_` its transpose.
  Sparse own_, shared_, back_;
  std::vector<double> inverse_diagonal_;
  Buffer<double> between_;
};

}  // namespace fastls::effects
