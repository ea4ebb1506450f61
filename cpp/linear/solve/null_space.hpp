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

  // The features that some direction involves, with repeats.
  std::vector<Index> unidentified;
  bool intercept_identified = true;

 private:
  explicit NullSpace(const FactoredSystem<T>& system) : system_(&system) {}

  double noise_of(const Regression& dependent, bool verified) const;
  void add_vector(const Regression& dependent, double noise, const std::vector<double>& variances);
  void project(std::vector<DoubleDouble>& vector) const;

  const FactoredSystem<T>* system_;
  // An orthonormal basis in the caller's units, apart from the lone columns: those absent by themselves.
  std::vector<std::vector<T>> basis_;
  std::vector<Index> lone_;
};

extern template class NullSpace<double>;
extern template class NullSpace<DoubleDouble>;

}  // namespace fastls
