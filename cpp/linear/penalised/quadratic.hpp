// The problem that every file of this folder is about, for p features and one of k targets:
//
//   minimise ½ Σ w r² + Σ_j (l1_j |u_j| + ½ l2_j u_j²), perhaps with u ≥ 0, where r = y − Σ_j u_j x_j.
//
// Each column of [x, y] is centred if there is an intercept, and multiplied by a power of two. G = XᵀWX, and
// the gradient g = XᵀWr points downhill. The optimum has g_j − l2_j u_j = l1_j · sign(u_j) where u_j ≠ 0, and
// |g_j| ≤ l1_j elsewhere.
#pragma once

#include "linear/solve/precision.hpp"

namespace fastls {

// In the caller's units, as in scikit-learn: the terms that are added to half the mean squared error.
struct Penalty {
  double l1, l2;
};

struct ScaledColumn {
  // The power of two. It is infinite for a column too small to be fitted.
  double unit = 1;
  // After scaling: what centring subtracted; Σ w x²; the root of the squares that the errors of its sums are
  // relative to; and the most squares that count as absent from a fit without a penalty.
  DoubleDouble mean = 0.0;
  double squares = 0, norm = 0, rounding = 0;
};

// The features, and then the targets.
struct ScaledColumns {
  Index features = 0;
  double weight = 0;
  std::vector<ScaledColumn> columns;

  const ScaledColumn& operator[](Index j) const { return columns[j]; }
  const ScaledColumn& target(Index t) const { return columns[features + t]; }
};

// l1_j and l2_j, for one target. A feature for which either overflows gets an infinite l1, and so stays zero.
class ScaledPenalty {
 public:
  ScaledPenalty(const ScaledColumns& columns, Index target, Penalty penalty)
      : columns_(&columns),
        l1_(penalty.l1 * columns.target(target).unit * columns.weight),
        l2_(penalty.l2 * columns.weight) {}

  double l1(Index j) const {
    const double unit = (*columns_)[j].unit;
    return l2_ * unit * unit < HUGE_VAL ? l1_ * unit : HUGE_VAL;
  }
  double l2(Index j) const {
    const double unit = (*columns_)[j].unit, value = l2_ * unit * unit;
    return value < HUGE_VAL ? value : 0;
  }

 private:
  const ScaledColumns* columns_;
  double l1_, l2_;
};

// A large fall of l1 is taken in stages, which keeps features from entering in vain. Returns their l1 as
// multiples of the last, which is left out.
inline std::vector<double> stages_of(double fall) {
  constexpr double kStage = 1.6, kMostStages = 16, kMostFall = 1e30;
  const double stages = std::min(std::floor(std::log(fall) / std::log(kStage)), kMostStages);
  std::vector<double> factors;
  for (double left = stages - 1; left > 0; --left)
    factors.push_back(std::pow(std::min(fall, kMostFall), left / stages));
  return factors;
}

// The coefficients that are not zero, in any order.
template <class T>
struct Support {
  std::vector<Index> features;
  std::vector<T> values;

  Index size() const { return static_cast<Index>(features.size()); }
};

// The size of the terms that cancel in r. The error of g_j is at most this, times its norm, times a floor.
template <class T>
double magnitude_of(const ScaledColumns& columns, Index target, const Support<T>& u) {
  double squares = columns.target(target).norm * columns.target(target).norm;
  for (Index i = 0; i < u.size(); ++i) {
    const double term = static_cast<double>(u.values[i]) * columns[u.features[i]].norm;
    squares += term * term;
  }
  return std::sqrt(squares);
}

// Σ w r² as a function of u, in double or DoubleDouble: from moments, or from the columns themselves. Threads
// may share one.
template <class T>
class Quadratic {
 public:
  virtual ~Quadratic() = default;

  // out[i] = G(j, others[i]).
  virtual void products(Index j, const std::vector<Index>& others, T* out) const = 0;

  // Returns Σ w r², and sets gradient[j] for each j `among` these, or for all if that is null. That of a
  // feature outside the support may be rough, if it is certainly within the penalty's l1_j.
  virtual T measure(Index target, const Support<T>& u, const ScaledPenalty& penalty,
                    const std::vector<Index>* among, T* gradient, Team& team) const = 0;

  ScaledColumns columns;
  // Whether measuring a few features costs less than measuring all.
  bool screens = false;
};

}  // namespace fastls
