#include "linear/glm/rows/family.hpp"

#include <cmath>

#include "runtime/simd.hpp"

namespace fastls::glm {
namespace {

using simd::Doubles;
constexpr int kLanes = Doubles::kLanes;

// Probabilities stop at e to the minus this, so that their products stay normal numbers.
constexpr double kDeepest = 200;
// The least argument of a logarithm that is then multiplied by zero.
constexpr double kTiny = 1e-300;
// A residual below this share of the row's weight is extreme.
constexpr double kExtreme = 1e-5;
// The share of the information that stands in for a curvature that is smaller, or negative.
constexpr double kLeastCurvature = 0.02;
constexpr double kRootHalf = 0.70710678118654752440, kLogRootTwoPi = 0.91893853320467274178;

Doubles exp(Doubles x) { return Doubles(simd::packets::pexp(x.raw)); }
Doubles log(Doubles x) { return Doubles(simd::packets::plog(x.raw)); }
// The second term restores what 1 + x rounded away.
FASTLS_INLINE Doubles log1p(Doubles x) {
  const Doubles u = x + 1.0;
  return log(u) + (x - (u - 1.0)) / u;
}

// Of a row of weight 1.
struct Terms {
  Doubles loss, residual, curvature, information;
};

struct Logit {
  FASTLS_INLINE Terms operator()(Doubles y, Doubles eta) const {
    const Doubles e = exp(-min(abs(eta), kDeepest)), u = e + 1.0, larger = Doubles(1.0) / u;
    const Doubles smaller = e * larger, above = less(0.0, eta), miss = y - (above & 1.0),
                  w = smaller * larger;
    return {log(u) + (e - (u - 1.0)) * larger - miss * eta, miss + select(above, smaller, -smaller), w, w};
  }
};

struct Probit {
  // log Φ(t), and φ(t) / Φ(t), for t = |η| and then for t = −|η|.
  static void tails(double size, double* out) {
    const double log_density = -0.5 * size * size - kLogRootTwoPi;
    const double density = std::exp(std::fmax(log_density, -kDeepest));
    double ratio = size, tail = 0;
    if (log_density > -kDeepest) {
      tail = 0.5 * std::erfc(size * kRootHalf), ratio = density / tail;
    } else {
      for (int k = 12; k > 0; --k) ratio = size + k / ratio;  // Laplace's continued fraction.
      tail = density / ratio;
    }
    out[0] = -tail, out[kLanes] = density / (1 - tail), out[2 * kLanes] = log_density,
    out[3 * kLanes] = ratio;
  }

  Terms operator()(Doubles y, Doubles eta) const {
    const Doubles size = abs(eta), above = less(0.0, eta);
    double sizes[kLanes], values[4 * kLanes];
    size.store(sizes);
    for (int i = 0; i < kLanes; ++i) tails(sizes[i], values + i);
    const Doubles near = Doubles::load(values + kLanes), far = Doubles::load(values + 3 * kLanes);
    const Doubles log_near = log1p(Doubles::load(values)),
                  log_far = Doubles::load(values + 2 * kLanes) - log(far);
    const Doubles hit = select(above, y, Doubles(1.0) - y), miss = select(above, Doubles(1.0) - y, y);
    const Doubles outward = hit * near - miss * far;
    return {-(hit * log_near + miss * log_far), select(above, outward, -outward),
            hit * near * (near + size) + miss * far * (far - size), near * far};
  }
};

struct Normal {
  FASTLS_INLINE Terms operator()(Doubles y, Doubles eta) const {
    return {(y - eta) * (y - eta) * 0.5, y - eta, 1.0, 1.0};
  }
};

// This and the rest have the log link.
struct Poisson {
  FASTLS_INLINE Terms operator()(Doubles y, Doubles eta) const {
    const Doubles mean = exp(max(eta, -3 * kDeepest));
    return {y * (log(max(y, kTiny)) - eta) - (y - mean), y - mean, mean, mean};
  }
};

struct Gamma {
  FASTLS_INLINE Terms operator()(Doubles y, Doubles eta) const {
    const Doubles ratio = y * exp(-eta);
    return {(ratio - 1.0) - log(ratio), ratio - 1.0, ratio, 1.0};
  }
};

struct Tweedie {
  double power;

  FASTLS_INLINE Terms operator()(Doubles y, Doubles eta) const {
    const double one = 1 - power, two = 2 - power;
    const Doubles first = (y * exp(eta * one)) & less(0.0, abs(y)),
                  second = exp(max(eta * two, -3 * kDeepest));
    const Doubles size = power == 0 ? abs(y) : y;
    const Doubles saturated = exp(log(max(size, kTiny)) * two) & less(0.0, size);
    return {saturated * (1 / (one * two)) - first * (1 / one) + second * (1 / two), first - second,
            second * two - first * one, second};
  }
};

struct NegativeBinomial {
  double theta;

  FASTLS_INLINE Terms operator()(Doubles y, Doubles eta) const {
    const Doubles mean = exp(max(eta, -3 * kDeepest)), inverse = Doubles(1.0) / (mean + theta);
    const Doubles excess = (y - mean) * inverse, information = mean * inverse * theta;
    return {y * (log(max(y, kTiny)) - eta) - (y + theta) * log1p(excess), excess * theta,
            information * (y + theta) * inverse, information};
  }
};

// With a `sign`, log μ = sign · log η: the identity or the inverse link.
template <class Kind>
Totals add_rows(Kind kind, const RowTerms& rows, double sign, bool convex, bool expected) {
  Doubles loss = 0.0, curvature = 0.0, magnitude = 0.0, extreme = 0.0;
  for (Index i = 0; i < rows.count; i += kLanes) {
    const Doubles eta = Doubles::load(rows.eta + i), weight = Doubles::load(rows.weight + i);
    Terms terms = kind(Doubles::load(rows.y + i), sign == 0 ? eta : log(eta) * sign);
    const Doubles counts = less(0.0, weight);
    extreme += less(abs(terms.residual), kExtreme) & less(terms.information, 10 * kExtreme) & counts & 1.0;
    if (sign != 0) {
      const Doubles slope = Doubles(sign) / eta;
      terms = {select(less(0.0, eta), terms.loss, HUGE_VAL), terms.residual * slope,
               (terms.curvature + terms.residual * sign) * slope * slope, terms.information * slope * slope};
    }
    if (!convex) terms.curvature = max(terms.curvature, terms.information * kLeastCurvature);
    const Doubles w = ((expected ? terms.information : terms.curvature) * weight) & counts;
    ((terms.residual * weight) & counts).store(rows.residual + i);
    w.store(rows.curvature + i);
    loss += (terms.loss * weight) & counts, curvature += w, magnitude += (w * eta * eta) & counts;
  }
  return {sum(loss), sum(curvature), sum(magnitude), sum(extreme)};
}

Totals add_classes(Index classes, const RowTerms& rows) {
  Totals totals;
  for (Index first = 0; first < rows.count; first += kLanes) {
    double excess[kLanes] = {};
    for (Index i = first; i < std::min(first + kLanes, rows.count); ++i) {
      const double* const eta = rows.eta + i * rows.stride;
      double *const p = rows.curvature + i * rows.stride, *const r = rows.residual + i * rows.stride;
      const double top = *std::max_element(eta, eta + classes), weight = rows.weight[i];
      Doubles others = 0.0;
      for (Index k = 0; k < classes; k += kLanes) {
        const Doubles number = simd::lane_numbers() + static_cast<double>(k);
        const Doubles e =
            exp(max(Doubles::load(eta + k) - top, -kDeepest)) & less(number, static_cast<double>(classes));
        e.store(p + k);
        others += e & less(0.5, abs(number - rows.y[i]));
      }
      // 1 − p of the row's own class is summed from the others, since it may be far below the rounding of 1.
      const auto own = static_cast<Index>(rows.y[i]);
      const double rest = sum(others), inverse = 1 / (rest + p[own]), miss = rest * inverse;
      excess[i - first] = rest + (p[own] - 1);
      for (Index k = 0; k < classes; k += kLanes) {
        const Doubles share = Doubles::load(p + k) * inverse;
        share.store(p + k);
        (share * -weight).store(r + k);
      }
      r[own] = weight * miss;
      totals += {weight * (top - eta[own]), r[own] * (1 - miss), r[own] * (1 - miss) * top * top,
                 static_cast<double>(weight > 0 && miss < kExtreme)};
    }
    totals.loss += sum(log1p(Doubles::load(excess)) * Doubles::load(rows.weight + first));
  }
  return totals;
}

}  // namespace

double Family::link_of(double mean) const {
  if (link == Link::identity) return mean;
  if (link == Link::inverse) return 1 / mean;
  if (distribution != Distribution::binomial) return std::log(mean);
  const double logit = std::log(mean / (1 - mean));
  if (link == Link::logit) return logit;
  // Newton's method on log Φ, which is concave, in the lower tail.
  double size = 0;
  for (int step = 0; step < 12; ++step) {
    double values[4 * kLanes];
    Probit::tails(size, values);
    const double ratio = values[3 * kLanes];
    size = std::fabs(size + (values[2 * kLanes] - std::log(ratio * std::fmin(mean, 1 - mean))) / ratio);
  }
  return std::copysign(size, logit);
}

bool Family::is_convex() const {
  if (distribution != Distribution::tweedie) return true;
  if (link == Link::log) return parameter >= 1 && parameter <= 2;
  return parameter == (link == Link::identity ? 0 : 2);
}

Totals evaluate_rows(const Family& family, const RowTerms& rows, bool expected) {
  const double sign = (family.link == Link::identity) - (family.link == Link::inverse);
  const auto add = [&](auto kind) { return add_rows(kind, rows, sign, family.is_convex(), expected); };
  if (family.distribution == Distribution::multinomial) return add_classes(family.classes, rows);
  if (family.distribution == Distribution::binomial)
    return family.link == Link::logit ? add(Logit()) : add(Probit());
  if (family.distribution == Distribution::negative_binomial) return add(NegativeBinomial{family.parameter});
  if (family.parameter == 0 && sign > 0) return add_rows(Normal(), rows, 0, true, expected);
  return family.parameter == 1   ? add(Poisson())
         : family.parameter == 2 ? add(Gamma())
                                 : add(Tweedie{family.parameter});
}

}  // namespace fastls::glm
