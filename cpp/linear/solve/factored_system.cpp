#include "linear/solve/factored_system.hpp"

#include "kernels/vectors.hpp"

namespace fastls {
namespace {

// Each step gains at least 5 bits on any factor that the ladder accepts, and most gain 30.
constexpr int kMostSteps = 12;
constexpr double kRssTolerance = 1e-10;

template <class T>
constexpr double kRoundoff = std::is_same_v<T, double> ? 0x1p-53 : 0x1p-104;

// Enough right-hand sides for a blocked solve in float64, and few enough to hear Ctrl-C between two tasks.
template <class T>
constexpr Index kSidesInTask = std::is_same_v<T, double> ? 256 : 4;

}  // namespace

// The Newton step δu = (G + P)⁻¹ (g + side − P u), with g the gradient about the origin. It moves the
// coefficients and carries the rss along: rss ← rss − 2 δuᵀg + δuᵀG δu.
template <class T>
auto FactoredSystem<T>::step(const Regressions& regressions) const -> std::vector<Step> {
  const Index p = factor.size, count = static_cast<Index>(regressions.size());
  std::vector<T> sides(count * p);
  for (Index t = 0; t < count; ++t) {
    Regression& r = *regressions[t];
    for (Index j = 0; j < p; ++j) {
      const Normal::Feature& feature = normal.features[j];
      r.gradient[j] = (r.gradient[j] - normal.origin[j] * r.gradient[p]) * feature.unit;
      DoubleDouble side = r.gradient[j] - r.coef[j] * (1 / feature.unit) * feature.penalty;
      if (!r.side.empty()) side += r.side[j] * feature.unit;
      sides[t * p + j] = static_cast<T>(side);
    }
  }
  std::vector<T> deltas = sides;
  team.run(ceil_div(count, kSidesInTask<T>), [&](Index task, int) {
    const Index first = task * kSidesInTask<T>;
    factor.solve(deltas.data() + first * p, std::min(kSidesInTask<T>, count - first));
  });

  std::vector<Step> steps(count);
  for (Index t = 0; t < count; ++t) {
    Regression& r = *regressions[t];
    const T* const delta = deltas.data() + t * p;
    if (normal.fit_intercept) {
      const DoubleDouble level = r.gradient[p] / normal.moments.weight();
      r.coef[p] += level;
      r.rss -= level * r.gradient[p];
    }
    const T gain = dot(delta, sides.data() + t * p, p);
    T change = gain;
    double moved = 0, length = 0;
    for (Index j = 0; j < p; ++j) {
      const Normal::Feature& feature = normal.features[j];
      const DoubleDouble in_z = delta[j] * feature.unit;
      r.coef[j] += in_z;
      r.coef[p] -= normal.origin[j] * in_z;
      change -= delta[j] * (static_cast<T>(r.gradient[j]) * 2.0 + delta[j] * feature.penalty);
      moved += square(static_cast<double>(delta[j]));
      length += square(r.coef[j].hi / feature.unit);
    }
    r.rss += change;
    steps[t] = {moved > 0 ? std::sqrt(moved / length) : 0, static_cast<double>(gain)};
  }
  return steps;
}

template <class T>
void FactoredSystem<T>::solve(const Regressions& regressions) const {
  const Index p = factor.size;
  for (Regression* r : regressions) {
    r->coef.assign(p + 1, 0.0);
    r->gradient.assign(p + 1, 0.0);
    r->rss = 0.0;
    if (!r->has_rss()) continue;
    r->coef[p] = normal.origin[r->column];
    r->rss = normal.product(r->column, r->column);
    for (Index j = 0; j < p; ++j)
      r->gradient[j] = normal.product(std::min(j, r->column), std::max(j, r->column));
  }
  step(regressions);
}

template <class T>
bool FactoredSystem<T>::refine(Regressions regressions, const Measure& measure, double tolerance,
                               double rss_floor) const {
  // What is left of an error after a step, at most.
  const double rate = 4 * factor.condition * kRoundoff<T>;
  for (int round = 0; round < kMostSteps && !regressions.empty(); ++round) {
    measure(regressions);
    const std::vector<Step> steps = step(regressions);
    Regressions unsettled;
    for (std::size_t t = 0; t < steps.size(); ++t) {
      const Regression& r = *regressions[t];
      const double rss_tolerance =
          kRssTolerance * std::abs(r.rss.hi) + (r.has_rss() ? rss_floor : 1) * magnitude(r);
      if (!(rate * steps[t].length <= tolerance && rate * steps[t].gain <= rss_tolerance)) {
        unsettled.push_back(regressions[t]);
      }
    }
    regressions = std::move(unsettled);
  }
  return regressions.empty();
}

template <class T>
double FactoredSystem<T>::magnitude(const Regression& r) const {
  double total = 0;
  if (r.has_rss()) {
    total = std::max(normal.moments.sum(r.column, r.column).hi, normal.product(r.column, r.column).hi);
  }
  for (Index j = 0; j < factor.size; ++j) {
    total += square(r.coef[j].hi / normal.features[j].unit) * normal.features[j].size;
  }
  return total;
}

template <class T>
double FactoredSystem<T>::rss_share(const Regression& r) const {
  const double whole = magnitude(r);
  return r.has_rss() && whole > 0 ? r.rss.hi / whole : 1;
}

template <class T>
double FactoredSystem<T>::intercept_growth(const Regression& r) const {
  if (!normal.fit_intercept) return 1;
  double centred = 0, raw = 0, lever = 1, intercept = normal.raw_origin(r.column).hi;
  for (Index i = 0; i < factor.rank; ++i) {
    const Index j = factor.order[i];
    const Normal::Feature& feature = normal.features[j];
    centred += square(r.coef[j].hi / feature.unit) * feature.size;
    raw += square(r.coef[j].hi / feature.unit) * feature.raw_size;
    lever = std::max(lever, feature.raw_size / feature.size);
    intercept -= r.coef[j].hi * normal.raw_origin(j).hi;
  }
  raw += square(intercept) * normal.moments.weight().hi;
  return centred > 0 ? std::max(std::sqrt(lever * centred / raw), 1.0) : 1;
}

template class FactoredSystem<double>;
template class FactoredSystem<DoubleDouble>;

}  // namespace fastls
