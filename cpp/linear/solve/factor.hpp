// A rank-revealing Cholesky factor of the normal equations, in double or DoubleDouble. Symbols as in
// normal.hpp.
#pragma once

#include "linear/solve/normal.hpp"

namespace fastls {

// RᵀR = (G + P) restricted to the basis, the first `rank` columns of `order`. Each other column is a
// combination of those, to within the rounding of the inputs or the precision of T.
template <class T>
class Factor {
 public:
  Factor(const Normal& normal, Team& team);

  // Overwrites `count` vectors b of p entries, one after another, with (G + P)⁻¹ b on the basis and zero
  // elsewhere.
  void solve(T* b, Index count = 1) const;

  // W, p × rank and row-major, such that WWᵀ is that inverse.
  std::vector<T> inverse_root(Team& team) const;

  // R, in the order of the basis.
  const T* row(Index i) const { return &r_[i * stride_]; }

  Index size, rank;
  std::vector<Index> order;
  // Estimates for the basis, with each column scaled by its size: the smallest eigenvalue and the condition.
  double smallest = 1, condition = 1;
  // For each column, the square of what cannot be told from zero.
  std::vector<double> noise;

 private:
  double load(const Normal& normal, Team& team);
  bool factor_in_order(const Normal& normal, double norm, Team& team);
  void set_aside(const std::vector<Index>& columns);
  void pivot(const Buffer<T>& a, Team& team);
  bool within_noise(Index k, Index place, double remainder) const;
  void estimate_condition(const Normal& normal, double norm);

  Index stride_;
  Buffer<T> r_;
};

extern template class Factor<double>;
extern template class Factor<DoubleDouble>;

}  // namespace fastls
