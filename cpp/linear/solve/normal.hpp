// The normal equations (G + P) u = c of one alpha, centred and scaled. Symbols as in moments.hpp, and:
//
//   o = the origin, in z: the means with an intercept, the caller's zero without.
//   u_j = coef_j / unit_j, where unit_j is the power of two that brings the diagonal near 1.
//   G_ij = unit_i · unit_j · Σ w (z_i − o_i)(z_j − o_j).
//   P = the penalty in those units: a diagonal.
#pragma once

#include "linear/solve/precision.hpp"

namespace fastls {

class Normal {
 public:
  struct Feature {
    double unit;
    double penalty;
    // Squared sizes, in u: what the diagonal's errors are relative to (the diagonal itself, or what
    // cancelled in it); the column before centring; and the rounding of its inputs.
    double size, raw_size, rounding;
  };

  // The moments must outlive this.
  Normal(const Moments& moments, double alpha, bool fit_intercept)
      : moments(moments), fit_intercept(fit_intercept), origin(moments.width()), features(moments.features) {
    const ColumnScaling& scaling = moments.scaling;
    const double weight = moments.weight().hi;
    for (Index j = 0; j < moments.width(); ++j) origin[j] = moments.origin(j, fit_intercept);
    const double root_alpha = std::sqrt(alpha) * std::sqrt(scaling.weight_scale);
    for (Index j = 0; j < moments.features; ++j) {
      const double shift = scaling.shift[j] * scaling.scale[j], shifted = moments.sum(j, j).hi;
      const double raw = std::max(shifted + shift * (2 * moments.total(j).hi + shift * weight), 0.0);
      const double centred = std::max(product(j, j).hi, 0.0);
      const double size =
          moments.exact ? centred + shifted * (kExactFloor / kFloat64Floor) : std::max(centred, shifted);
      const double norm = std::max(std::sqrt(size), std::min(root_alpha * scaling.scale[j], 1e300));
      const double unit = norm > 0 ? std::ldexp(1.0, -std::ilogb(norm)) : 1;
      const double step = std::sqrt(scaling.weight_scale) * (scaling.scale[j] * unit);
      const double penalty = alpha > 0 ? alpha * step * step : 0;
      const double spacing = kRoundings * moments.epsilon[j];
      features[j] = {unit, penalty, size * unit * unit + penalty, raw * unit * unit,
                     (spacing * spacing * raw + kExactFloor * std::max(centred, shifted)) * unit * unit};
    }
  }

  // Σ w (z_i − o_i)(z_j − o_j), for i ≤ j.
  DoubleDouble product(Index i, Index j) const {
    return moments.sum(i, j) - origin[i] * moments.total(j) - excess(i) * origin[j];
  }

  // The origin before the shift: the scaled mean, or zero.
  DoubleDouble raw_origin(Index j) const {
    return origin[j] + moments.scaling.shift[j] * moments.scaling.scale[j];
  }

  // G + P: row-major, upper triangle only.
  template <class T>
  std::vector<T> matrix() const {
    const Index p = moments.features;
    std::vector<T> a(p * p, 0.0);
    // Exact sums may lie far from the origin, and so are centred before they are rounded.
    moments.exact ? fill<DoubleDouble>(a.data()) : fill<double>(a.data());
    for (Index j = 0; j < p; ++j) a[j * p + j] += features[j].penalty;
    return a;
  }

  const Moments& moments;
  bool fit_intercept;
  std::vector<DoubleDouble> origin;
  std::vector<Feature> features;

 private:
  // Σ w (z_j − o_j).
  DoubleDouble excess(Index j) const {
    return fit_intercept ? 0.0 : moments.total(j) - moments.weight() * origin[j];
  }

  template <class Work, class T>
  void fill(T* a) const {
    const Index p = moments.features;
    std::vector<Work> totals(p);
    for (Index j = 0; j < p; ++j) totals[j] = static_cast<Work>(moments.total(j));
    for (Index i = 0; i < p; ++i) {
      const Work o = static_cast<Work>(origin[i]), e = static_cast<Work>(excess(i));
      const DoubleDouble* const sums = &moments.sum(i, 0);
      for (Index j = i; j < p; ++j) {
        const Work centred = static_cast<Work>(sums[j]) - o * totals[j] - e * static_cast<Work>(origin[j]);
        a[i * p + j] = static_cast<T>(centred * features[i].unit * features[j].unit);
      }
    }
  }
};

}  // namespace fastls
