#include "linear/moments/combining/parts.hpp"

#include "runtime/memory.hpp"

namespace fastls {
namespace {

// Centring or a subtraction may cancel 4 bits. Past that a shift moves to the mean, or rows are summed anew.
constexpr double kMostSumCancellation = 16;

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

Moments subtract_rows(const Moments& moments, const Rows& rows, Team& team) {
  require_memory(40.0 * static_cast<double>(moments.sums.size()), "the Gram matrix");
  Moments rest = gather_like(rows, moments, moments.exact, team);
  rest.rows -= rows.count();
  for (std::size_t e = 0; e < rest.sums.size(); ++e) rest.sums[e] = moments.sums[e] - rest.sums[e];
  return rest;
}

bool survives_subtraction(const Moments& part, const Moments& whole) {
  if (!(part.weight().hi * kMostSumCancellation >= whole.weight().hi)) return false;
  for (Index j = 0; j < whole.width(); ++j) {
    if (j != whole.ones() && part.squares(j, true) * kMostSumCancellation < whole.squares(j, true))
      return false;
  }
  return true;
}

Moments with_targets(const Moments& moments, Index count) {
  Moments out{moments.features, count, moments.rows, moments.scaling, moments.epsilon, moments.exact, {}};
  const Index m = out.width();
  out.scaling.shift.resize(m);
  out.scaling.scale.resize(m);
  out.sums.resize((out.features + 2) * m);
  for (Index i = 0; i < out.features + 2; ++i) std::copy_n(&moments.sum(i, 0), m, &out.sum(i, 0));
  return out;
}

Moments with_features(const Moments& moments, const std::vector<Index>& sources) {
  const auto p = static_cast<Index>(sources.size());
  Moments out{p, moments.targets, moments.rows, {{}, {}, moments.scaling.weight_scale}, {}, moments.exact,
              {}};
  const Index m = out.width();
  require_memory(16.0 * static_cast<double>(p + 2) * static_cast<double>(m), "the Gram matrix");
  out.sums.assign((p + 2) * m, 0.0);
  const auto source = [&](Index j) { return j < p ? sources[j] : j - p + moments.features; };
  for (Index i = 0; i < m; ++i) {
    const Index a = source(i);
    out.scaling.shift.push_back(a < 0 ? 0 : moments.scaling.shift[a]);
    out.scaling.scale.push_back(a < 0 ? 1 : moments.scaling.scale[a]);
    if (i < p) out.epsilon.push_back(a < 0 ? 0 : moments.epsilon[a]);
    for (Index j = i, end = i <= p ? m : i + 1; j < end && a >= 0; ++j) {
      if (const Index b = source(j); b >= 0) out.sum(i, j) = moments.sum(std::min(a, b), std::max(a, b));
    }
  }
  return out;
}

}  // namespace fastls
