// The exact solver: an active-set method, after Lawson and Hanson, and Osborne, Presnell and Turlach. With
// the signs of the active features fixed the problem is a linear system. A step towards its solution stops
// where a coefficient reaches zero, and that feature leaves; at the solution, features with |g_j| > l1_j
// enter. Each step lowers the objective, so it ends at the optimum. Symbols as in quadratic.hpp.
#pragma once

#include "linear/penalised/active_factor.hpp"
#include "linear/penalised/quadratic.hpp"

namespace fastls {

enum class Ending {
  optimal,
  imprecise,  // The precision of T cannot show that the optimality conditions hold.
  too_large,  // More features should be active than are allowed.
};

template <class T>
class ActiveSet {
 public:
  // It starts at zero. The quadratic and the team must outlive it.
  ActiveSet(const Quadratic<T>& quadratic, Index target, bool positive, Index most_active, Team& team);

  // Goes on from the last solution. The penalties must not rise from one call to the next.
  Ending solve(Penalty penalty);

  const Support<T>& solution() const { return u_; }
  const Buffer<T>& gradient() const { return gradient_; }
  T rss() const { return rss_; }
  // The linear systems that the last call solved.
  Index steps() const { return steps_; }

  static constexpr double kFloor = std::is_same_v<T, double> ? kFloat64Floor : kExactFloor;

 private:
  enum class State : char { out, active, barred };

  Ending optimise(Penalty penalty);
  void set_penalty(Penalty penalty);
  void measure(bool all);
  double noise(Index j) const { return kFloor * columns_[j].norm * magnitude_; }
  double tolerance(Index j) const { return std::max(noise(j), kNegligibleViolation * scaled_.l1(j)); }
  double violation(Index j) const;
  T imbalance(Index place) const;
  bool balanced() const;
  std::vector<Index> violators() const;
  void choose_working_set();
  void enter(const std::vector<Index>& features);
  bool admit(Index j, bool first);
  void descend();
  void leave(Index place);
  bool certified() const;

  const Quadratic<T>& quadratic_;
  const ScaledColumns& columns_;
  Index target_, most_active_;
  bool positive_;
  Team& team_;
  Penalty penalty_{0, 0};
  ScaledPenalty scaled_;

  Support<T> u_;
  std::vector<double> signs_;
  ActiveFactor<T> factor_;
  // Row i has G of the active features from i on. It is kept while l2 > 0, since each l2 has its own factor.
  std::vector<std::vector<T>> gram_;
  // A barred feature could not enter, and is not tried again until another has left.
  std::vector<State> states_;
  std::vector<Index> barred_, working_;

  Buffer<T> gradient_;
  bool measured_all_ = false;
  T rss_ = 0.0;
  double magnitude_ = 0;
  Index steps_ = 0;
};

extern template class ActiveSet<double>;
extern template class ActiveSet<DoubleDouble>;

}  // namespace fastls
