// Solves DᵀWD γ = b, the normal equations of the effects, by eliminating one factor.
//
// That factor's block is a diagonal Λ. With C its products with the other factors' terms, and A those of the
// others among themselves, what is left is the Schur complement S = A − CᵀΛ⁻¹C. S is singular, but b lies in
// its range. Conjugate gradients solve it by passes over the rows. If they are slow, S is formed; and once
// they have cost as much as a sparse Cholesky factor, that takes over.
#pragma once

#include "kernels/sparse/cholesky.hpp"
#include "linear/effects/sorted_rows.hpp"

namespace fastls::effects {

class Schur {
 public:
  // The parameters of the eliminated factor, whose terms come first, are numbered last. `rows` is null if it
  // is the only factor. Both must outlive this, unchanged.
  Schur(const std::vector<Term>& terms, SortedRows* rows);

  // Overwrites `width` right-hand sides with solutions. Returns whether each one's squared residual, scaled
  // by the diagonal, came below its `enough`.
  bool solve(Block& sides, Index width, const Lanes& enough, Team& team);

  // The same, roughly, and for S plus a tiny diagonal: a preconditioner that rounding in S cannot upset.
  bool precondition(Block& sides, Index width, Team& team);

 private:
  enum class Stop { converged, slow, failed };

  bool around_complement(Block& sides, Index width, Team& team,
                         const std::function<bool(double*, double*)>& solve);
  void form_matrices(Team& team);
  void choose_diagonal(bool shifted);
  void apply(const double* block, double* out, Team& team);
  Lanes scaled_squares(const double* block) const;
  Stop iterate(double* residual, double* solution, const Lanes& enough, bool shifted, Team& team);
  bool factor_if_cheaper(Team& team);
  void add_factored(const double* residual, double* solution) const;

  const std::vector<Term>& terms_;
  SortedRows* rows_;
  Index size_, width_ = 0;  // Of S, and of the present right-hand sides.
  // Once `formed_`: S if it is `whole_`, and otherwise the lower triangle of [A, ·; Λ^(−1/2) C, I], from
  // which eliminating the identity leaves S.
  Sparse matrix_;
  bool formed_ = false, whole_ = false, factored_ = false;
  // The diagonal of A, and that of S once it is known.
  std::vector<double> squares_, diagonal_;
  std::vector<double> shift_, inverse_diagonal_;
  Index steps_ = 0;  // Of conjugate gradients, over all calls.
  std::optional<SparseCholesky> factor_;
};

}  // namespace fastls::effects
