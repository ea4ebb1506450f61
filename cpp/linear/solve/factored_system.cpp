#include "linear/solve/factored_system.hpp"

#include <limits>

#include "linear/kernels/vectors.hpp"

namespace fastls {
namespace {

// Each step gains at least 5 bits on any factor that the ladder accepts, and most gain 30.
constexpr int kMostSteps = 12;
constexpr double kRssTolerance = 1e-10;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

template <class T>
constexpr double kRoundoff = std::is_same_v<T, double> ? 0x1p-53 : 0x1p-104;

// Enough right-hand sides for a blocked solve in float64, and few enough to hear Ctrl-C between two tasks.
template <class T>
constexpr Index kSidesInTask = std::is_same_v<T, double> ? 256 : 4;

double square(double x) { return x * x; }

template <class T>
std::vector<double> squared_row_norms(const std::vector<T>& matrix, Index rows, Index cols) {
  std::vector<double> norms(rows);
  for (Index i = 0; i < rows; ++i) {
    norms[i] = static_cast<double>(dot(matrix.data() + i * cols, matrix.data() + i * cols, cols));
  }
  return norms;
}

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
  team_.run(ceil_div(count, kSidesInTask<T>), [&](Index task, int) {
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
void FactoredSystem<T>::start(const Regressions& regressions) const {
  const Index p = factor.size;
  for (Regression* r : regressions) {
    r->coef.assign(p + 1, 0.0);
    r->gradient.assign(p + 1, 0.0);
    r->rss = 0.0;
    if (r->column == Regression::kNoColumn) continue;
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
      const double rss_tolerance = kRssTolerance * std::abs(r.rss.hi) + rss_floor * magnitude(r);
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
  if (r.column != Regression::kNoColumn) {
    total = std::max(normal.moments.sum(r.column, r.column).hi, normal.product(r.column, r.column).hi);
  }
  for (Index j = 0; j < factor.size; ++j) {
    total += square(r.coef[j].hi / normal.features[j].unit) * normal.features[j].size;
  }
  return total;
}

template <class T>
DoubleDouble FactoredSystem<T>::raw_origin(Index j) const {
  return normal.origin[j] + normal.moments.scaling.shift[j] * normal.moments.scaling.scale[j];
}

template <class T>
double FactoredSystem<T>::intercept_growth(const Regression& r) const {
  if (!normal.fit_intercept) return 1;
  double centred = 0, raw = 0, lever = 1, intercept = raw_origin(r.column).hi;
  for (Index i = 0; i < factor.rank; ++i) {
    const Index j = factor.order[i];
    const Normal::Feature& feature = normal.features[j];
    centred += square(r.coef[j].hi / feature.unit) * feature.size;
    raw += square(r.coef[j].hi / feature.unit) * feature.raw_size;
    lever = std::max(lever, feature.raw_size / feature.size);
    intercept -= r.coef[j].hi * raw_origin(j).hi;
  }
  raw += square(intercept) * normal.moments.weight().hi;
  return centred > 0 ? std::max(std::sqrt(lever * centred / raw), 1.0) : 1;
}

// The squared size below which a dependent column's residual cannot be told from zero.
template <class T>
double FactoredSystem<T>::noise_of(const Regression& dependent, bool verified) const {
  double total = 0;
  for (Index j = 0; j < factor.size; ++j) {
    const double u = (j == dependent.column ? 1 : dependent.coef[j].hi) / normal.features[j].unit;
    total += u * u * (verified ? normal.features[j].rounding : factor.noise[j]);
  }
  return total;
}

template <class T>
bool FactoredSystem<T>::find_null_space(const Measure& measure) {
  const Index p = factor.size;
  std::vector<Regression> dependents;
  for (Index i = factor.rank; i < p; ++i) {
    const Index j = factor.order[i];
    const Normal::Feature& feature = normal.features[j];
    unidentified_.push_back(j);
    if (feature.size > feature.rounding) {
      dependents.emplace_back().column = j;
    } else {
      lone_.push_back(j);
      intercept_identified_ &= feature.raw_size == 0;
    }
  }
  if (dependents.empty()) return true;

  Regressions all;
  for (Regression& dependent : dependents) all.push_back(&dependent);
  start(all);
  if (measure && !refine(all, measure, 0x1p-52 * std::sqrt(factor.condition), kExactFloor / 16)) return false;
  const std::vector<double> variances = squared_row_norms(factor.inverse_root(team_), p, factor.rank);
  for (const Regression& dependent : dependents) {
    team_.poll();
    const double noise = noise_of(dependent, static_cast<bool>(measure));
    double size = dependent.rss.hi;
    for (Index j = 0; j < p; ++j) {
      const Normal::Feature& feature = normal.features[j];
      size += square((j == dependent.column ? 1 : dependent.coef[j].hi) / feature.unit) * feature.penalty;
    }
    if (measure && !(size <= noise)) return false;
    add_null_vector(dependent, noise, variances);
  }
  return true;
}

template <class T>
void FactoredSystem<T>::add_null_vector(const Regression& dependent, double noise,
                                        const std::vector<double>& variances) {
  const Index p = factor.size;
  std::vector<T> vector(p, 0.0);
  double largest = 0, constant = 0, constant_noise = 0;
  for (Index j = 0; j < p; ++j) {
    const Normal::Feature& feature = normal.features[j];
    const DoubleDouble entry = j == dependent.column ? -1.0 : dependent.coef[j];
    const double u = entry.hi / feature.unit;
    // An entry that noise explains becomes zero. Left in, on a column of tiny units, it would steer the norm.
    if (j != dependent.column && u * u <= noise * variances[j]) continue;
    unidentified_.push_back(j);
    vector[j] = static_cast<T>(entry * normal.moments.scaling.scale[j]);
    largest = std::max(largest, std::abs(static_cast<double>(vector[j])));
    constant += entry.hi * raw_origin(j).hi;
    constant_noise += u * u * feature.raw_size * std::max(kFloat64Floor, feature.rounding / feature.size);
  }
  intercept_identified_ &= square(constant) * normal.moments.weight().hi <= constant_noise;

  // Gram and Schmidt's process, twice, since unlike units make the vectors nearly parallel.
  using std::sqrt;
  for (T& entry : vector) entry *= std::ldexp(1.0, -std::ilogb(largest));
  for (int pass = 0; pass < 2; ++pass) {
    for (const std::vector<T>& q : null_) {
      const T overlap = dot(q.data(), vector.data(), p);
      if (static_cast<double>(overlap) != 0) add_multiple(vector.data(), -overlap, q.data(), p);
    }
  }
  const T inverse_length = T(1.0) / sqrt(dot(vector.data(), vector.data(), p));
  for (T& entry : vector) entry *= inverse_length;
  null_.push_back(std::move(vector));
}

template <class T>
void FactoredSystem<T>::project(std::vector<DoubleDouble>& vector) const {
  const Index p = factor.size;
  team_.poll();
  for (int pass = 0; pass < 2; ++pass) {
    for (const std::vector<T>& stored : null_) {
      const std::vector<DoubleDouble> q(stored.begin(), stored.end());
      add_multiple(vector.data(), -dot(q.data(), vector.data(), p), q.data(), p);
    }
  }
  for (const Index j : lone_) vector[j] = 0.0;
}

template <class T>
void FactoredSystem<T>::minimise_norm(Regression& r) const {
  if (null_.empty()) return;
  const Index p = factor.size;
  const std::vector<double>& scale = normal.moments.scaling.scale;
  std::vector<DoubleDouble> coef(p);
  for (Index j = 0; j < p; ++j) coef[j] = r.coef[j] * scale[j];
  project(coef);
  for (Index j = 0; j < p; ++j) {
    const DoubleDouble moved = coef[j] * (1 / scale[j]);
    r.coef[p] += normal.origin[j] * (r.coef[j] - moved);
    r.coef[j] = moved;
  }
}

template <class T>
double FactoredSystem<T>::keep_reachable(Regression& r) const {
  if (r.side.empty() || factor.rank == factor.size) return 0;
  const std::vector<double>& scale = normal.moments.scaling.scale;
  std::vector<DoubleDouble> side(factor.size);
  for (Index j = 0; j < factor.size; ++j) side[j] = r.side[j] / scale[j];
  project(side);
  double lost = 0;
  for (Index j = 0; j < factor.size; ++j) {
    lost += square((side[j] - r.side[j] / scale[j]).hi);
    r.side[j] = side[j].hi * scale[j];
  }
  return lost;
}

template <class T>
Statistics FactoredSystem<T>::statistics() const {
  const Index p = factor.size, rank = factor.rank;
  const ColumnScaling& scaling = normal.moments.scaling;
  const double root_weight_scale = std::sqrt(scaling.weight_scale), weight = normal.moments.weight().hi;
  const std::vector<T> root = factor.inverse_root(team_);
  const std::vector<double> variances = squared_row_norms(root, p, rank);

  Statistics out;
  out.rank = rank;
  out.root.resize(p * rank);
  out.means.resize(p);
  out.errors.resize(p);
  out.weight = weight / scaling.weight_scale;
  std::vector<T> lever(rank, 0.0);
  for (Index j = 0; j < p; ++j) {
    const double unit = normal.features[j].unit, to_caller = root_weight_scale * (scaling.scale[j] * unit);
    for (Index i = 0; i < rank; ++i)
      out.root[j * rank + i] = static_cast<double>(root[j * rank + i]) * to_caller;
    out.errors[j] = std::sqrt(variances[j]) * to_caller;
    out.means[j] = raw_origin(j).hi / scaling.scale[j];
    add_multiple(lever.data(), static_cast<T>(raw_origin(j) * unit), root.data() + j * rank, rank);
  }
  for (const Index j : unidentified_) out.errors[j] = kNaN;
  if (normal.fit_intercept) {
    const double variance = 1 / weight + static_cast<double>(dot(lever.data(), lever.data(), rank));
    out.intercept_error = intercept_identified_ ? std::sqrt(variance) * root_weight_scale : kNaN;
  }

  // trace (G + P)⁻¹G = Σ 1 − P_j · variance_j. Where that cancels, P dwarfs G and the diagonal alone is
  // right.
  double from_diagonal = 0;
  for (Index i = 0; i < rank; ++i) {
    const Index j = factor.order[i];
    const Normal::Feature& feature = normal.features[j];
    out.effective_dof += 1 - feature.penalty * variances[j];
    from_diagonal += std::max(normal.product(j, j).hi, 0.0) * feature.unit * feature.unit * variances[j];
  }
  if (from_diagonal < 1e-8) out.effective_dof = from_diagonal;
  return out;
}

template class FactoredSystem<double>;
template class FactoredSystem<DoubleDouble>;

}  // namespace fastls
