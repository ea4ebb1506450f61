// The normal equations (G + P) u = c of one alpha, centred and scaled. Symbols as in moments.hpp, and:
//
//   o = the origin, in z: the means with an intercept, the caller's zero without.
//   u_j = coef_j / unit_j, where unit_j is the power of two that brings the diagonal near 1.
//   G_ij = unit_i · unit_j · Σ w (z_i − o_i)(z_j − o_j).
//   P = the penalty in those units: a diagonal.
#pragma once

#include <type_traits>

#include "linear/solve/precision.hpp"

namespace fastls {

class Normal {
 public:
  struct Feature {
    double unit;
    double penalty;
    // Squared sizes, in u: what the diagonal's errors are relative to (the diagonal itself, or what
    // cancelled in it); the column before centring; and the most that counts as absent.
    double size, raw_size, rounding;
  };

  // The moments must outlive this.
  Normal(const Moments& moments, double alpha, bool fit_intercept)
      : moments(moments), fit_intercept(fit_intercept), origin(moments.width()), features(moments.features) {
    const ColumnScaling& scaling = moments.scaling;
    const double weight = moments.weight().hi;
    for (Index j = 0; j < moments.width(); ++j) origin[j] = moments.origin(j, fit_intercept);
    totals_.reserve(moments.features);
    for (Index j = 0; j < moments.features; ++j) totals_.push_back(moments.total(j));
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
      // A penalised fit takes the numbers as they are.
      const double inputs = alpha > 0 ? 0
                                      : absent_squares(moments.epsilon[j], raw,
                                                       fit_intercept ? centred : moments.squares(j, true));
      features[j] = {unit, penalty, size * unit * unit + penalty, raw * unit * unit,
                     (inputs + kExactFloor * std::max(centred, shifted)) * unit * unit};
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

  // Rows first … end − 1 of G + P: row-major, upper triangle only.
  template <class T>
  void fill(T* a, Index stride, Index first, Index end) const {
    // Exact sums may lie far from the origin, and so are centred before they are rounded.
    moments.exact ? centre<DoubleDouble>(a, stride, first, end) : centre<double>(a, stride, first, end);
    for (Index j = first; j < end; ++j) a[j * stride + j] += features[j].penalty;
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
  void centre(T* a, Index stride, Index first, Index end) const {
    const Index p = moments.features;
    std::vector<Work> totals(p), origins(p);
    std::vector<double> units(p);
    for (Index j = first; j < p; ++j) {
      totals[j] = static_cast<Work>(totals_[j]);
      origins[j] = static_cast<Work>(origin[j]);
      units[j] = features[j].unit;
    }
    for (Index i = first; i < end; ++i) {
      const Work o = origins[i], e = static_cast<Work>(excess(i));
      const double unit = units[i];
      const DoubleDouble* __restrict const sums = &moments.sum(i, 0);
      T* __restrict const out = a + i * stride;
      const auto store = [&](Index j, Work centred) {
        if constexpr (std::is_same_v<T, double> || std::is_same_v<Work, double>) {
          out[j] = static_cast<double>(centred) * unit * units[j];
        } else {
          out[j] = {centred.hi * unit * units[j], centred.lo * unit * units[j]};
        }
      };
      if (fit_intercept) {
        for (Index j = i; j < p; ++j) store(j, static_cast<Work>(sums[j]) - o * totals[j]);
      } else {
        for (Index j = i; j < p; ++j) store(j, static_cast<Work>(sums[j]) - o * totals[j] - e * origins[j]);
      }
    }
  }

  std::vector<DoubleDouble> totals_;  // Of the features, which lie a row apart in the moments.
};

}  // namespace fastls
