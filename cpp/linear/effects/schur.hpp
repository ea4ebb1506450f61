// Solves DᵀWD γ = b, the normal equations of the effects, by eliminating one factor.
//
// That factor's block is a diagonal Λ. With C its products with the other factors' terms, and A those of the
// others among themselves, what is left is the Schur complement S = A − CᵀΛ⁻¹C. S is singular, but b lies in
// its range. Conjugate gradients solve it, until a sparse Cholesky factor would have cost less.
#pragma once

#include "kernels/sparse/cholesky.hpp"
#include "linear/batched/rows/lists.hpp"
#include "linear/effects/terms.hpp"

namespace fastls::effects {

class Schur {
 public:
  // The first `eliminated` terms are that factor's. The parameters of the others are numbered first, in
  // order. `index` groups the rows by its levels, and is needed only if there are others.
  Schur(const std::vector<Term>& terms, Index eliminated, const GroupIndex* index, const double* weights,
        Index rows, Team& team);

  // Overwrites right-hand sides with solutions. Returns whether each lane's squared residual, scaled by the
  // diagonal of S, came below its `enough`.
  bool solve(Block& sides, const Lanes& enough, Team& team);

  // The same, roughly, and for S plus a tiny diagonal: a preconditioner that rounding in S cannot upset.
  bool precondition(Block& sides, Team& team);

 private:
  template <class Solve>
  bool around_complement(Block& sides, Team& team, Solve solve);
  void form_others(const Term* others, const Term* end, const double* weights, Index rows, Team& team);
  void form_complement(Team& team);
  void apply(const double* block, double* out, Team& team);
  Lanes scaled_squares(const double* block) const;
  bool iterate(double* residual, double* solution, const Lanes& enough, bool shifted, Team& team);
  bool factor_if_cheaper(Team& team);
  void add_factored(const double* residual, double* solution) const;

  Index size_ = 0;  // Of S.
  // `shared_` is Λ^(−1/2) C, and `back_` its transpose. `own_` is S if that was `formed_`, and otherwise A.
  Sparse own_, shared_, back_;
  bool formed_ = false, factored_ = false;
  std::vector<double> inverse_roots_;       // Of Λ.
  std::vector<double> squares_, diagonal_;  // The diagonals of A and of S.
  std::vector<double> shift_, inverse_diagonal_;
  Block between_;
  Index steps_ = 0;  // Of conjugate gradients, over all calls.
  std::optional<SparseCholesky> factor_;
};

}  // namespace fastls::effects
