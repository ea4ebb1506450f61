#include "linear/solve/null_space.hpp"

#include "linear/kernels/vectors.hpp"

namespace fastls {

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
    }
  }
  if (dependents.empty()) return out;

  const Regressions all = pointers_to(dependents);
  system.solve(all);
  if (measure && !system.refine(all, measure, 0x1p-52 * std::sqrt(factor.condition), kExactFloor / 16))
    return std::nullopt;
  const std::vector<double> variances = squared_row_norms(factor.inverse_root(system.team), p, factor.rank);
  for (const Regression& dependent : dependents) {
    system.team.poll();
    const double noise = out.noise_of(dependent, static_cast<bool>(measure));
    double size = dependent.rss.hi;
    for (Index j = 0; j < p; ++j) {
      const Normal::Feature& feature = normal.features[j];
      size += square((j == dependent.column ? 1 : dependent.coef[j].hi) / feature.unit) * feature.penalty;
    }
    if (measure && !(size <= noise)) return std::nullopt;
    out.add_vector(dependent, noise, variances);
  }
  return out;
}

template <class T>
void NullSpace<T>::add_vector(const Regression& dependent, double noise,
                              const std::vector<double>& variances) {
  const Normal& normal = system_->normal;
  const Index p = system_->factor.size;
  std::vector<T> vector(p, 0.0);
  double largest = 0, constant = 0, constant_noise = 0;
  for (Index j = 0; j < p; ++j) {
    const Normal::Feature& feature = normal.features[j];
    const DoubleDouble entry = j == dependent.column ? -1.0 : dependent.coef[j];
    const double u = entry.hi / feature.unit;
    // An entry that noise explains becomes zero. Left in, on a column of tiny units, it would steer the norm.
    if (j != dependent.column && u * u <= noise * variances[j]) continue;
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
