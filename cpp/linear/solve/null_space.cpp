#include "linear/solve/null_space.hpp"

#include "kernels/vectors.hpp"

namespace fastls {
namespace {

// How far the smallest eigenvalue may lie below its estimate.
constexpr double kEstimateError = 16;
// A direction explains a target if it gains this share of its squares, and chance is this unlikely to.
constexpr double kLeastExplained = 1e-4, kChance = 1e-8;
// The most entries of a null vector that are tested together. Those that cancel each other are the largest.
constexpr std::size_t kMostTested = 8;

// An entry u of a null vector, on a feature of the basis. `scaled` is its square times the feature's size.
struct Entry {
  Index feature;
  double u, scaled;
};

// Whether noise explains all these entries at once: Wald's test, uᵀ V⁻¹ u ≤ noise for each, where V is their
// block of (G + P)⁻¹. Either of two nearly equal columns can stand in for the other, so each entry alone may
// pass although both cannot be zero.
template <class T>
bool jointly_noise(const Factor<T>& factor, std::vector<Entry> entries, double noise) {
  if (entries.size() < 2) return true;
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.scaled > b.scaled; });
  entries.resize(std::min(entries.size(), kMostTested));
  // Gram and Schmidt's process on the rows of R⁻¹, each followed by its entry.
  const Index rank = factor.rank;
  std::vector<std::vector<T>> rows;
  double statistic = 0;
  for (const Entry& entry : entries) {
    std::vector<T> row(rank + 1, 0.0);
    row[std::find(factor.order.begin(), factor.order.end(), entry.feature) - factor.order.begin()] = 1.0;
    solve_transposed(factor.row(0), rank, factor.row(1) - factor.row(0), row.data());
    row[rank] = entry.u;
    for (const std::vector<T>& q : rows) {
      const T overlap = dot(q.data(), row.data(), rank) / dot(q.data(), q.data(), rank);
      add_multiple(row.data(), -overlap, q.data(), rank + 1);
    }
    statistic += static_cast<double>(row[rank] * row[rank] / dot(row.data(), row.data(), rank));
    rows.push_back(std::move(row));
  }
  return statistic <= noise * static_cast<double>(entries.size());
}

}  // namespace

// The squared size below which a dependent column's residual cannot be told from zero.
template <class T>
double NullSpace<T>::noise_of(const Regression& dependent, bool verified) const {
  const Normal& normal = system_->normal;
  double total = 0;
  for (Index j = 0; j < system_->factor.size; ++j) {
    const double u = (j == dependent.column ? 1 : dependent.coef[j].hi) / normal.features[j].unit;
    total += u * u * (verified ? normal.features[j].rounding : system_->factor.noise[j]);
  }
  return total;
}

template <class T>
auto NullSpace<T>::find(const FactoredSystem<T>& system, const Measure& measure) -> std::optional<NullSpace> {
  const Normal& normal = system.normal;
  const Factor<T>& factor = system.factor;
  const Index p = factor.size;
  NullSpace out(system);
  std::vector<Regression> dependents;
  for (Index i = factor.rank; i < p; ++i) {
    const Index j = factor.order[i];
    const Normal::Feature& feature = normal.features[j];
    out.unidentified.push_back(j);
    if (feature.size > feature.rounding) {
      dependents.emplace_back().column = j;
    } else {
      out.lone_.push_back(j);
      out.intercept_identified &= feature.raw_size == 0;
      const double squares = normal.product(j, j).hi;
      if (squares > kExactFloor * normal.moments.sum(j, j).hi)
        out.faint_.push_back({{{j, 1.0}}, squares, {j}});
    }
  }
  if (dependents.empty()) return out;

  const Regressions all = pointers_to(dependents);
  system.solve(all);
  if (measure && !system.refine(all, measure, 0x1p-52 * std::sqrt(factor.condition), kExactFloor / 16))
    return std::nullopt;
  for (const Regression& dependent : dependents) {
    system.team.poll();
    const double noise = out.noise_of(dependent, static_cast<bool>(measure));
    double size = dependent.rss.hi;
    for (Index j = 0; j < p; ++j) {
      const Normal::Feature& feature = normal.features[j];
      size += square((j == dependent.column ? 1 : dependent.coef[j].hi) / feature.unit) * feature.penalty;
    }
    if (measure && !(size <= noise)) return std::nullopt;
    const auto known = static_cast<Index>(out.unidentified.size());
    out.add_vector(dependent, noise);
    if (!(system.rss_share(dependent) > kExactFloor)) continue;
    Faint& faint = out.faint_.emplace_back();
    faint = {{{dependent.column, -1.0}},
             dependent.rss.hi,
             {out.unidentified.begin() + known, out.unidentified.end()}};
    for (Index i = 0; i < factor.rank; ++i)
      faint.entries.emplace_back(factor.order[i], dependent.coef[factor.order[i]]);
  }
  return out;
}

template <class T>
std::vector<Index> NullSpace<T>::explaining(const Regressions& regressions, const Measure& measure) const {
  const Normal& normal = system_->normal;
  const Index p = system_->factor.size;
  const auto dof = static_cast<double>(normal.moments.rows - normal.fit_intercept - system_->factor.rank - 1);
  std::vector<Regression> measured;
  for (const Regression* r : regressions) {
    if (!faint_.empty() && dof > 0 && r->has_rss()) measured.push_back(*r);
  }
  if (measured.empty()) return {};
  measure(pointers_to(measured));
  std::vector<Index> columns;
  for (const Faint& faint : faint_) {
    const auto explains = [&](const Regression& r) {
      DoubleDouble product = 0.0;
      for (const auto& [j, entry] : faint.entries)
        product += entry * (r.gradient[j] - normal.origin[j] * r.gradient[p]);
      const double gain = square(product.hi) / faint.squares;
      // Noise would gain a share s of the rss with a probability under (1 − s)^(dof / 2).
      return gain > kLeastExplained * normal.moments.squares(r.column, true) && r.rss.hi > 0 &&
             std::pow(std::max(1 - gain / r.rss.hi, 0x1p-53), dof / 2) < kChance;
    };
    if (std::any_of(measured.begin(), measured.end(), explains))
      columns.insert(columns.end(), faint.columns.begin(), faint.columns.end());
  }
  return columns;
}

// Whether u² ≤ noise · (G + P)⁻¹ⱼⱼ. The bounds on that variance mostly spare the inverse.
template <class T>
bool NullSpace<T>::explained_by_noise(Index j, double u, double noise) {
  const Factor<T>& factor = system_->factor;
  const double scaled = u * u * system_->normal.features[j].size;
  if (scaled <= noise) return true;
  if (scaled * factor.smallest > kEstimateError * noise) return false;
  if (variances_.empty())
    variances_ = squared_row_norms(factor.inverse_root(system_->team), factor.size, factor.rank);
  return u * u <= noise * variances_[j];
}

template <class T>
void NullSpace<T>::add_vector(const Regression& dependent, double noise) {
  const Normal& normal = system_->normal;
  const Index p = system_->factor.size;
  std::vector<T> vector(p, 0.0);
  // An entry that noise explains becomes zero. Left in, on a column of tiny units, it would steer the norm.
  std::vector<char> dropped(p);
  std::vector<Entry> inflated;
  for (Index j = 0; j < p; ++j) {
    const double u = dependent.coef[j].hi / normal.features[j].unit, scaled = u * u * normal.features[j].size;
    dropped[j] = j != dependent.column && explained_by_noise(j, u, noise);
    if (dropped[j] && scaled > noise) inflated.push_back({j, u, scaled});
  }
  if (!jointly_noise(system_->factor, inflated, noise)) {
    for (const Entry& entry : inflated) dropped[entry.feature] = 0;
  }
  double largest = 0, constant = 0, constant_noise = 0;
  for (Index j = 0; j < p; ++j) {
    const Normal::Feature& feature = normal.features[j];
    const DoubleDouble entry = j == dependent.column ? -1.0 : dependent.coef[j];
    const double u = entry.hi / feature.unit;
    if (dropped[j]) continue;
    unidentified.push_back(j);
    vector[j] = static_cast<T>(entry * normal.moments.scaling.scale[j]);
    largest = std::max(largest, std::abs(static_cast<double>(vector[j])));
    constant += entry.hi * normal.raw_origin(j).hi;
    constant_noise += u * u * feature.raw_size * std::max(kFloat64Floor, feature.rounding / feature.size);
  }
  intercept_identified &= square(constant) * normal.moments.weight().hi <= constant_noise;

  // Gram and Schmidt's process, twice, since unlike units make the vectors nearly parallel.
  using std::sqrt;
  for (T& entry : vector) entry *= std::ldexp(1.0, -std::ilogb(largest));
  for (int pass = 0; pass < 2; ++pass) {
    for (const std::vector<T>& q : basis_) {
      const T overlap = dot(q.data(), vector.data(), p);
      if (static_cast<double>(overlap) != 0) add_multiple(vector.data(), -overlap, q.data(), p);
    }
  }
  const T inverse_length = T(1.0) / sqrt(dot(vector.data(), vector.data(), p));
  for (T& entry : vector) entry *= inverse_length;
  basis_.push_back(std::move(vector));
}

template <class T>
void NullSpace<T>::project(std::vector<DoubleDouble>& vector) const {
  const Index p = system_->factor.size;
  system_->team.poll();
  for (int pass = 0; pass < 2; ++pass) {
    for (const std::vector<T>& stored : basis_) {
      const std::vector<DoubleDouble> q(stored.begin(), stored.end());
      add_multiple(vector.data(), -dot(q.data(), vector.data(), p), q.data(), p);
    }
  }
  for (const Index j : lone_) vector[j] = 0.0;
}

template <class T>
void NullSpace<T>::minimise_norm(Regression& r) const {
  if (basis_.empty()) return;
  const Normal& normal = system_->normal;
  const Index p = system_->factor.size;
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
double NullSpace<T>::keep_reachable(Regression& r) const {
  if (r.side.empty() || system_->factor.rank == system_->factor.size) return 0;
  const Normal& normal = system_->normal;
  const std::vector<double>& scale = normal.moments.scaling.scale;
  std::vector<DoubleDouble> side(system_->factor.size);
  for (Index j = 0; j < system_->factor.size; ++j) side[j] = r.side[j] / scale[j];
  project(side);
  double lost = 0;
  for (Index j = 0; j < system_->factor.size; ++j) {
    lost += square((side[j] - r.side[j] / scale[j]).hi);
    r.side[j] = side[j].hi * scale[j];
  }
  return lost;
}

template class NullSpace<double>;
template class NullSpace<DoubleDouble>;

}  // namespace fastls
