#include "linear/stream.hpp"

#include "linear/rung.hpp"
#include "runtime/memory.hpp"

namespace fastls {
namespace {

// A shift that leaves centring to cancel more than 4 bits moves to the mean.
constexpr double kMostSumCancellation = 16;

Wide times_power_of_two(Wide value, double power) { return {value.hi * power, value.lo * power}; }

// The logarithm of column j's root mean square, in the caller's units.
double log_magnitude(const Moments& moments, Index j) {
  const double scale = moments.frame.scale[j], shift = moments.frame.shift[j] * scale;
  return std::log2(moments.sum(j, j).hi / moments.weight().hi + shift * shift) / 2 - std::log2(scale);
}

double log_weight(const Moments& moments) {
  return std::log2(moments.weight().hi) - std::log2(moments.frame.weight_scale);
}

// Adds the part's sums to `sum`, in the frame of `sum`, where z_j becomes ratio_j · z_j + offset_j.
void add_reframed(const Moments& part, Moments& sum) {
  const Index m = part.width();
  std::vector<double> ratio(m);
  std::vector<Wide> offset(m), before(m), after(m);
  for (Index j = 0; j < m; ++j) {
    const double scale = sum.frame.scale[j];
    ratio[j] = scale / part.frame.scale[j];
    offset[j] = two_sum(part.frame.shift[j] * scale, -sum.frame.shift[j] * scale);
    before[j] = times_power_of_two(part.total(j), ratio[j]);
    after[j] = before[j] + part.weight() * offset[j];
  }
  const double weight_ratio = sum.frame.weight_scale / part.frame.weight_scale;
  for (Index i = 0; i < m; ++i) {
    for (Index j = i, end = i <= part.ones() ? m : i + 1; j < end; ++j) {
      const Wide scaled = times_power_of_two(times_power_of_two(part.sum(i, j), ratio[i]), ratio[j]);
      sum.sum(i, j) +=
          times_power_of_two(scaled + before[i] * offset[j] + offset[i] * after[j], weight_ratio);
    }
  }
}

// The scales of whichever part is larger, and the shifts of the heavier while they stay typical. Keeping a
// shift keeps whole numbers whole and a constant column zero.
Frame common_frame(const Moments& heavy, const Moments& light) {
  Frame frame = heavy.frame;
  const double share = 1 / (1 + std::exp2(log_weight(heavy) - log_weight(light)));
  for (Index j = 0; j < heavy.width(); ++j) {
    if (light.frame.scale[j] != frame.scale[j] && log_magnitude(light, j) > log_magnitude(heavy, j)) {
      frame.scale[j] = light.frame.scale[j];
    }
    if (light.frame.shift[j] == frame.shift[j]) continue;
    const double scale = frame.scale[j];
    double mean = 0, mean_square = 0;
    for (const Moments* part : {&heavy, &light}) {
      const double ratio = scale / part->frame.scale[j], weight = part->weight().hi;
      const double offset = part->frame.shift[j] * scale - frame.shift[j] * scale;
      const double own_mean = part->total(j).hi / weight * ratio,
                   portion = part == &light ? share : 1 - share;
      mean += portion * (own_mean + offset);
      mean_square +=
          portion * (part->sum(j, j).hi / weight * ratio * ratio + offset * (2 * own_mean + offset));
    }
    if (mean_square > kMostSumCancellation * (mean_square - mean * mean)) frame.shift[j] += mean / scale;
  }
  return frame;
}

// Whether the only columns that the factor left out are constant. Their sums are zeros, and so exact.
bool spans_varying_columns(const Rung<double>& rung) {
  const auto varies = [](const Normal::Feature& feature) { return feature.size > 0; };
  return rung.factor.rank == std::count_if(rung.normal.features.begin(), rung.normal.features.end(), varies);
}

// Whether the ladder would take its answer from these float64 sums without another look at the rows.
bool float64_suffices(const Moments& moments, Team& team) {
  const Rung<double> rung(moments, 0, true, team);
  if (!spans_varying_columns(rung) || !(rung.factor.condition <= kWellConditioned)) return false;
  std::vector<Regression> regressions(moments.targets);
  Regressions all;
  for (Index t = 0; t < moments.targets; ++t) {
    regressions[t].column = moments.target(t);
    all.push_back(&regressions[t]);
  }
  rung.start(all);
  return std::all_of(regressions.begin(), regressions.end(), [&](const Regression& r) {
    return r.rss.hi >= kFloat64Cancels * rung.magnitude(r) &&
           rung.factor.condition * rung.intercept_growth(r) <= kWellConditioned;
  });
}

}  // namespace

Moments add_moments(const Moments& a, const Moments& b) {
  if (a.rows == 0 || b.rows == 0) return a.rows == 0 ? b : a;
  require_memory(static_cast<double>(a.sums.size() * sizeof(Wide)), "the Gram matrix");
  const bool in_order = log_weight(a) >= log_weight(b);
  Moments sum = a;
  sum.rows += b.rows;
  sum.exact = a.exact && b.exact;
  sum.frame = in_order ? common_frame(a, b) : common_frame(b, a);
  for (Index j = 0; j < a.features; ++j) sum.epsilon[j] = std::max(a.epsilon[j], b.epsilon[j]);
  std::fill(sum.sums.begin(), sum.sums.end(), 0.0);
  add_reframed(a, sum);
  add_reframed(b, sum);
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
  const Frame& frame = moments.frame;
  const Rung<double> rung(moments, 0, true, team);
  const bool clear = rung.factor.condition <= kGoodStatistics;
  const double least = *std::min_element(alphas.begin(), alphas.end());
  if (!clear && !(Rung<double>(moments, least, true, team).factor.condition <= kGoodStatistics)) return false;

  // With G and c the products about the origin: c = (G + P) β, and Σ w y² = rss + βᵀc + βᵀP β.
  const Normal normal(moments, 0, fit_intercept);
  std::vector<double> beta(p);
  for (Index t = 0; t < k; ++t) {
    team.poll();
    const Index y = moments.target(t);
    const int y_exponent = std::ilogb(frame.scale[y]);
    for (Index j = 0; j < p; ++j)
      beta[j] = std::ldexp(coef[j * k + t], y_exponent - std::ilogb(frame.scale[j]));
    Wide squares = std::ldexp(rss[t], 2 * y_exponent + std::ilogb(frame.weight_scale));
    for (Index i = 0; i < p; ++i) {
      if (rung.normal.features[i].size == 0 && fit_intercept) continue;
      const Wide pull =
          two_product(alphas[t] * frame.weight_scale * frame.scale[i], frame.scale[i] * beta[i]);
      Wide side = pull;
      for (Index j = 0; j < p; ++j) side += normal.product(std::min(i, j), std::max(i, j)) * beta[j];
      moments.sum(i, y) += side - normal.product(i, y);
      squares += (side + pull) * beta[i];
    }
    moments.sum(y, y) += squares - normal.product(y, y);
  }
  // A dependence among the columns shows only to float64's precision, which later solves must know.
  moments.exact = clear && spans_varying_columns(rung);
  return true;
}

}  // namespace fastls
