#include "linear/solve/stream.hpp"

#include "linear/solve/factored_system.hpp"
#include "runtime/memory.hpp"

namespace fastls {
namespace {

// A shift that leaves centring to cancel more than 4 bits moves to the mean.
constexpr double kMostSumCancellation = 16;

DoubleDouble times_power_of_two(DoubleDouble value, double power) {
  return {value.hi * power, value.lo * power};
}

// The logarithm of column j's root mean square, in the caller's units.
double log_magnitude(const Moments& moments, Index j) {
  const double scale = moments.scaling.scale[j], shift = moments.scaling.shift[j] * scale;
  return std::log2(moments.sum(j, j).hi / moments.weight().hi + shift * shift) / 2 - std::log2(scale);
}

double log_weight(const Moments& moments) {
  return std::log2(moments.weight().hi) - std::log2(moments.scaling.weight_scale);
}

// Adds the part's sums to `sum`, in the scaling of `sum`, where z_j becomes ratio_j · z_j + offset_j.
void add_rescaled(const Moments& part, Moments& sum) {
  const Index m = part.width();
  std::vector<double> ratio(m);
  std::vector<DoubleDouble> offset(m), before(m), after(m);
  for (Index j = 0; j < m; ++j) {
    const double scale = sum.scaling.scale[j];
    ratio[j] = scale / part.scaling.scale[j];
    offset[j] = two_sum(part.scaling.shift[j] * scale, -sum.scaling.shift[j] * scale);
    before[j] = times_power_of_two(part.total(j), ratio[j]);
    after[j] = before[j] + part.weight() * offset[j];
  }
  const double weight_ratio = sum.scaling.weight_scale / part.scaling.weight_scale;
  for (Index i = 0; i < m; ++i) {
    for (Index j = i, end = i <= part.ones() ? m : i + 1; j < end; ++j) {
      const DoubleDouble scaled = times_power_of_two(times_power_of_two(part.sum(i, j), ratio[i]), ratio[j]);
      sum.sum(i, j) +=
          times_power_of_two(scaled + before[i] * offset[j] + offset[i] * after[j], weight_ratio);
    }
  }
}

// The scales of whichever part is larger, and the shifts of the heavier while they stay typical. Keeping a
// shift keeps whole numbers whole and a constant column zero.
ColumnScaling common_scaling(const Moments& heavy, const Moments& light) {
  ColumnScaling scaling = heavy.scaling;
  const double share = 1 / (1 + std::exp2(log_weight(heavy) - log_weight(light)));
  for (Index j = 0; j < heavy.width(); ++j) {
    if (light.scaling.scale[j] != scaling.scale[j] && log_magnitude(light, j) > log_magnitude(heavy, j)) {
      scaling.scale[j] = light.scaling.scale[j];
    }
    if (light.scaling.shift[j] == scaling.shift[j]) continue;
    const double scale = scaling.scale[j];
    double mean = 0, mean_square = 0;
    for (const Moments* part : {&heavy, &light}) {
      const double ratio = scale / part->scaling.scale[j], weight = part->weight().hi;
      const double offset = part->scaling.shift[j] * scale - scaling.shift[j] * scale;
      const double own_mean = part->total(j).hi / weight * ratio,
                   portion = part == &light ? share : 1 - share;
      mean += portion * (own_mean + offset);
      mean_square +=
          portion * (part->sum(j, j).hi / weight * ratio * ratio + offset * (2 * own_mean + offset));
    }
    if (mean_square > kMostSumCancellation * (mean_square - mean * mean)) scaling.shift[j] += mean / scale;
  }
  return scaling;
}

// Whether the only columns that the factor left out are constant. Their sums are zeros, and so exact.
bool spans_varying_columns(const FactoredSystem<double>& system) {
  const auto varies = [](const Normal::Feature& feature) { return feature.size > 0; };
  return system.factor.rank ==
         std::count_if(system.normal.features.begin(), system.normal.features.end(), varies);
}

// Whether the ladder would take its answer from these float64 sums without another look at the rows.
bool float64_suffices(const Moments& moments, Team& team) {
  const FactoredSystem<double> system(moments, 0, true, team);
  if (!spans_varying_columns(system) || !(system.factor.condition <= kWellConditioned)) return false;
  std::vector<Regression> regressions(moments.targets);
  Regressions all;
  for (Index t = 0; t < moments.targets; ++t) {
    regressions[t].column = moments.target(t);
    all.push_back(&regressions[t]);
  }
  system.start(all);
  return std::all_of(regressions.begin(), regressions.end(), [&](const Regression& r) {
    return r.rss.hi >= kFloat64Cancels * system.magnitude(r) &&
           system.factor.condition * system.intercept_growth(r) <= kWellConditioned;
  });
}

}  // namespace

Moments add_moments(const Moments& a, const Moments& b) {
  if (a.rows == 0 || b.rows == 0) return a.rows == 0 ? b : a;
  require_memory(static_cast<double>(a.sums.size() * sizeof(DoubleDouble)), "the Gram matrix");
  const bool in_order = log_weight(a) >= log_weight(b);
  Moments sum = a;
  sum.rows += b.rows;
  sum.exact = a.exact && b.exact;
  sum.scaling = in_order ? common_scaling(a, b) : common_scaling(b, a);
  for (Index j = 0; j < a.features; ++j) sum.epsilon[j] = std::max(a.epsilon[j], b.epsilon[j]);
  std::fill(sum.sums.begin(), sum.sums.end(), 0.0);
  add_rescaled(a, sum);
  add_rescaled(b, sum);
  return sum;
}

Moments gather_part(const Rows& rows, Team& team) {
  const double work = static_cast<double>(rows.count()) * static_cast<double>(rows.x.cols + 2) *
                      static_cast<double>(rows.width());
  Moments moments = gather_moments(rows, team, work <= kSmall || rows.count() <= rows.x.cols + 1);
  if (!moments.exact && moments.rows > 0 && !float64_suffices(moments, team)) make_exact(rows, moments, team);
  moments.exact = true;
  return moments;
}

bool reopen(Moments& moments, const double* coef, const double* rss, const std::vector<double>& alphas,
            bool fit_intercept, Team& team) {
  if (moments.exact) return true;
  const Index p = moments.features, k = moments.targets;
  const ColumnScaling& scaling = moments.scaling;
  const FactoredSystem<double> system(moments, 0, true, team);
  const bool clear = system.factor.condition <= kGoodStatistics;
  const double least = *std::min_element(alphas.begin(), alphas.end());
  if (!clear && !(FactoredSystem<double>(moments, least, true, team).factor.condition <= kGoodStatistics))
    return false;

  // With G and c the products about the origin: c = (G + P) β, and Σ w y² = rss + βᵀc + βᵀP β.
  const Normal normal(moments, 0, fit_intercept);
  std::vector<double> beta(p);
  for (Index t = 0; t < k; ++t) {
    team.poll();
    const Index y = moments.target(t);
    const int y_exponent = std::ilogb(scaling.scale[y]);
    for (Index j = 0; j < p; ++j)
      beta[j] = std::ldexp(coef[j * k + t], y_exponent - std::ilogb(scaling.scale[j]));
    DoubleDouble squares = std::ldexp(rss[t], 2 * y_exponent + std::ilogb(scaling.weight_scale));
    for (Index i = 0; i < p; ++i) {
      if (system.normal.features[i].size == 0 && fit_intercept) continue;
      const DoubleDouble penalty =
          two_product(alphas[t] * scaling.weight_scale * scaling.scale[i], scaling.scale[i] * beta[i]);
      DoubleDouble side = penalty;
      for (Index j = 0; j < p; ++j) side += normal.product(std::min(i, j), std::max(i, j)) * beta[j];
      moments.sum(i, y) += side - normal.product(i, y);
      squares += (side + penalty) * beta[i];
    }
    moments.sum(y, y) += squares - normal.product(y, y);
  }
  // A dependence among the columns shows only to float64's precision, which later solves must know.
  moments.exact = clear && spans_varying_columns(system);
  return true;
}

}  // namespace fastls
