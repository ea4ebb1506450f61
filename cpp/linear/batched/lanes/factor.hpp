// The factored normal equations of one fit in each SIMD lane. Symbols as in moments.hpp, and:
//
//   G = the products about the origin, which are the moments' own if there is an intercept.
//   G + αI = (I − N)ᵀ D (I − N), with N strictly upper triangular. The targets' columns follow the features'.
//
// It makes no close decision on rank. A column is left out if it is exactly constant or, in double-double, a
// combination of the earlier ones to the last digits. The others must stand far above all that the Ladder
// could call noise. Anything in between is a doubt.
#pragma once

#include "linear/batched/lanes/moments.hpp"

namespace fastls::lanes {

// How far from a threshold of the Ladder a lane must be to need no second opinion.
inline constexpr double kClearance = 64;

template <class T>
class LaneFactor {
 public:
  static constexpr bool kExact = std::is_same_v<T, DoubleDoubles>;

  // The squared sizes of a column of z: its diagonal in G, about its mean, and about zero.
  struct Sizes {
    Doubles diagonal, centred, raw;
    Doubles present;  // A mask: it is not absent by itself.
  };

  struct Verdict {
    Doubles solvable;   // A mask: T is precise enough for this matrix.
    Doubles clear;      // A mask: and there is no doubt about the rank.
    Doubles noise;      // The noise, as a share of the smallest direction.
    Doubles condition;  // About 1 / the smallest eigenvalue of the scaled matrix.
    Doubles lever;      // Σ variance_j · raw_j.
    Doubles rank;
  };

  LaneFactor(const ManyFits& job, Team& team);

  // Takes the moments, which must outlive what follows. Returns a mask: all sums are in range.
  Doubles measure(const LaneMoments<T>& moments);
  Verdict factorise(double alpha);

  // Solves on the columns that were kept. Returns the rss, with the penalty.
  T solve(Index target, T* coef) const;
  // Takes from a solution its part in the null space.
  void minimise_norm(T* coef) const;
  // meansᵀ (G + αI)⁻¹ means.
  T leverage_of_means();

  // For a fit without an intercept or a penalty. Both are masks.
  struct Constant {
    Doubles spanned, clear;
  };
  Constant find_constant(const Verdict& verdict);

  Buffer<Sizes> sizes;
  Buffer<Doubles> variances;
  // Masks: no direction that was left out involves this feature, or the intercept.
  Buffer<Doubles> identified;
  Doubles intercept_identified;

 private:
  Doubles eliminate(double alpha);
  void substitute_back(T* vector, Index end) const;
  Doubles add_null_vector(Index i);
  void project(T* vector) const;

  const ManyFits& job_;
  Team& team_;
  Shape shape_;
  std::vector<double> spacings_;  // The squared rounding of each feature, relative to its raw size.

  const LaneMoments<T>* moments_ = nullptr;
  const T* gram_ = nullptr;
  Buffer<T> uncentred_;
  // `upper_` is D (I − N), and `negated_` is N. Both have rows of m.
  Buffer<T> upper_, negated_, inverse_pivots_, work_;
  Buffer<Doubles> kept_;  // Masks.

  // Orthogonal vectors of p entries, with 1 / their squared lengths. One may be zero in some lanes.
  Buffer<T> null_vectors_, inverse_lengths_;
};

extern template class LaneFactor<Doubles>;
extern template class LaneFactor<DoubleDoubles>;

}  // namespace fastls::lanes
