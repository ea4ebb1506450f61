// Solves one fit in each SIMD lane, and says which answers can be trusted. Symbols as in factor.hpp.
#pragma once

#include "linear/batched/lanes/factor.hpp"

namespace fastls::lanes {

// In place of a rank: the fit needs more precision or the Ladder.
inline constexpr std::int64_t kDoubtful = -1;
// A fit of up to this many rows takes little longer from those than from its sums, which can tell less.
inline constexpr Index kFewRows = 1024;

template <class T>
class LaneSolver {
 public:
  // The most solutions that wait to be written, so that each lane writes whole cache lines.
  static constexpr Index kSlots = 16;

  LaneSolver(const ManyFits& job, Team& team);
  static double bytes(Shape shape);

  void solve(const LaneMoments<T>& moments, Index slot);
  // Copies one lane of the first slots to these fits. Returns whether all of them can be trusted.
  bool write(int lane, RowList fits) const;

 private:
  using Verdict = typename LaneFactor<T>::Verdict;

  Doubles solve_target(const LaneMoments<T>& moments, Index t, const Verdict& verdict);
  void describe(const LaneMoments<T>& moments);
  void put(Index place, Doubles value) const;

  const ManyFits& job_;
  Shape shape_;
  // The penalty beside the lanes' weights, and what takes their squares back to the caller's.
  double alpha_, to_caller_;
  LaneFactor<T> factor_;
  Buffer<T> coef_;

  // Where each float of a fit goes, in the order of Stack and of a slot.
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
