// The directions that a factor left out. Symbols as in normal.hpp.
#pragma once

#include <optional>

#include "linear/solve/factored_system.hpp"

namespace fastls {

template <class T>
class NullSpace {
 public:
  // With a `measure`, it returns nothing unless the directions truly are as small as the inputs' rounding,
  // which a float64 factor cannot see. The system must outlive the result.
  static std::optional<NullSpace> find(const FactoredSystem<T>& system, const Measure& measure);

  // Takes from a solution its part in the null space, leaving the minimum norm in the caller's units.
  void minimise_norm(Regression& regression) const;

  // Takes from `side` the part that no solution can reach, and returns its squared norm in the caller's
  // units.
  double keep_reachable(Regression& regression) const;

  // The features of the directions that were left out although they explain what is left of a target, beyond
  // chance. It measures the regressions only if some direction is not exactly zero.
  std::vector<Index> explaining(const Regressions& regressions, const Measure& measure) const;

  // The features that some direction involves, with repeats.
  std::vector<Index> unidentified;
  bool intercept_identified = true;

 private:
  explicit NullSpace(const FactoredSystem<T>& system) : system_(&system) {}

  double noise_of(const Regression& dependent, bool verified) const;
  void add_vector(const Regression& dependent, double noise);
  bool explained_by_noise(Index j, double u, double noise);
  void project(std::vector<DoubleDouble>& vector) const;

  const FactoredSystem<T>* system_;
  // An orthonormal basis in the caller's units, apart from the lone columns: those absent by themselves.
  std::vector<std::vector<T>> basis_;
  std::vector<Index> lone_;
  std::vector<double> variances_;  // Made on first use.

  // The directions that are not exactly zero: Σ entries_j z_j, about the origin, has these squares.
  struct Faint {
    std::vector<std::pair<Index, DoubleDouble>> entries;
    double squares;
    std::vector<Index> columns;
  };
  std::vector<Faint> faint_;
};

extern template class NullSpace<double>;
extern template class NullSpace<DoubleDouble>;

}  // namespace fastls
