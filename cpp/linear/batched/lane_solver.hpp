// Solves one fit in each SIMD lane, and says which answers can be trusted. Symbols as in lane_moments.hpp.
#pragma once

#include "linear/batched/lane_moments.hpp"

namespace fastls::lanes {

// In place of a rank: the fit needs more precision or the Ladder, or its sums left float64's range.
inline constexpr std::int64_t kDoubtful = -1, kOutOfRange = -2;

// It decides no rank. It trusts a fit only if the columns that are not exactly constant stand far above
// everything that the Ladder could call noise.
template <class T>
class LaneSolver {
 public:
  // The most solutions that wait to be written, so that each lane writes whole cache lines.
  static constexpr Index kSlots = 16;

  explicit LaneSolver(const ManyFits& job);
  static double bytes(Shape shape);

  void solve(const LaneMoments<T>& moments, Index slot);
  // Copies one lane of the first `slots` slots to the fits from `first` on.
  void write(int lane, Index slots, Index first) const;

 private:
  // What factorise() finds. Sums run over the columns that are present.
  struct Verdict {
    Doubles clear;      // A mask: no direction is near the noise.
    Doubles condition;  // About 1 / the smallest eigenvalue of the scaled matrix.
    Doubles lever;      // Σ variance_j · raw_j.
  };

  Doubles measure_columns(const LaneMoments<T>& moments);
  Verdict factorise(double alpha);
  Doubles solve_target(const LaneMoments<T>& moments, Index t, const Verdict& verdict);
  void describe(const LaneMoments<T>& moments);
  void put(Index field, Doubles value) const;

  const ManyFits& job_;
  Shape shape_;
  std::vector<double> spacings_;  // The squared rounding of each feature, relative to its raw size.

  // The products about the origin, which are the moments' own if there is an intercept.
  const T* gram_ = nullptr;
  Buffer<T> uncentred_;
  // For each column: its diagonal, its squares before centring, and a mask that it is not absent by itself.
  Buffer<Doubles> size_, raw_, present_;
  // G + αI = (I − N)ᵀ D (I − N), with N strictly upper triangular; the targets' columns follow the features'.
  // `upper_` is D (I − N). Both have rows of m.
  Buffer<T> upper_, negated_, inverse_pivots_, work_;
  Buffer<Doubles> variances_;

  // Where each float of a fit goes, in the order of Stack. Its rank and its rows follow them in a slot.
  struct Field {
    double* first;
    Index stride;
  };
  std::vector<Field> fields_;
  Buffer<double> slots_;
  double* slot_ = nullptr;
  Doubles enough_;  // A mask: the fit has its min_rows.
};

extern template class LaneSolver<Doubles>;
extern template class LaneSolver<DoubleDoubles>;

}  // namespace fastls::lanes
