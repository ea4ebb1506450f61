#include "linear/batched/lane_solver.hpp"

#include <limits>

#include "linear/solve/precision.hpp"

namespace fastls::lanes {
namespace {

constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();
// Lanes do not scale their columns. Within this factor of 1, no product of two sums overflows.
constexpr double kLaneRange = 0x1p400;
// How far above the noise every direction must stand.
constexpr double kClearance = 64;

// a < b, or both are zero.
Doubles at_most(Doubles a, Doubles b) { return less(a, b + std::numeric_limits<double>::min()); }
Doubles either(Doubles mask, Doubles other) { return select(mask, mask, other); }
Doubles in_range(Doubles a) { return less(1 / kLaneRange, a) & less(a, kLaneRange); }
bool everywhere(Doubles mask) { return sum(mask & Doubles(1.0)) == kLanes; }

template <class T>
T in_precision(DoubleDoubles a) {
  if constexpr (std::is_same_v<T, DoubleDoubles>) {
    return a;
  } else {
    return a.hi;
  }
}

// The places of a fit's numbers in a slot.
struct Places {
  explicit Places(Shape shape)
      : intercept(shape.features * shape.targets),
        rss(intercept + shape.targets),
        total_squares(rss + shape.targets),
        errors(total_squares + shape.targets),
        intercept_error(errors + shape.features) {}

  Index intercept, rss, total_squares, errors, intercept_error;
  Index effective_dof = intercept_error + 1, rank = effective_dof + 1, rows = rank + 1, count = rows + 1;
};

}  // namespace

template <class T>
LaneSolver<T>::LaneSolver(const ManyFits& job)
    : job_(job),
      shape_(job.rows),
      uncentred_(job.fit_intercept ? 0 : shape_.products()),
      size_(shape_.width()),
      raw_(size_),
      present_(size_),
      upper_(shape_.features * shape_.width()),
      negated_(upper_),
      inverse_pivots_(shape_.features),
      work_(shape_.features),
      variances_(shape_.features),
      slots_(kSlots * Places(shape_).count * kLanes) {
  const Index p = shape_.features, k = shape_.targets;
  for (Index j = 0; j < p; ++j) spacings_.push_back(std::pow(kRoundings * job.epsilon[j], 2));
  for (const auto& [values, width] : job.out.floats(p, k)) {
    for (Index e = 0; e < width; ++e) fields_.push_back({values + e, width});
  }
}

template <class T>
double LaneSolver<T>::bytes(Shape shape) {
  return 5 * LaneMoments<T>::bytes(shape) +
         static_cast<double>(kSlots * Places(shape).count * sizeof(Doubles));
}

template <class T>
FASTLS_INLINE void LaneSolver<T>::put(Index field, Doubles value) const {
  select(enough_, value, Doubles(kAbsent)).store(slot_ + field * kLanes);
}

// Returns a mask: all sums are in range.
template <class T>
Doubles LaneSolver<T>::measure_columns(const LaneMoments<T>& moments) {
  const Index p = shape_.features, m = shape_.width();
  const DoubleDoubles* const means = moments.means.data();
  const T* const products = moments.products.data();
  gram_ = job_.fit_intercept ? products : uncentred_.data();
  for (Index i = 0, e = 0; i < m && !job_.fit_intercept; ++i) {
    const T total = moments.weight * in_precision<T>(means[i]);
    for (Index j = i; j < (i < p ? m : i + 1); ++j, ++e) {
      uncentred_[e] = madd(total, in_precision<T>(means[j]), products[e]);
    }
  }
  const Doubles weight = head(moments.weight);
  Doubles usable = in_range(weight);
  for (Index j = 0, e = 0; j < m; e += j < p ? m - j : 1, ++j) {
    const Doubles mean = means[j].hi, centred = head(products[e]), size = head(gram_[e]);
    const Doubles raw = madd(weight * mean, mean, centred);
    const Doubles present = less(0.0, job_.fit_intercept ? centred : centred + abs(mean));
    usable = usable & less(raw, kLaneRange) & at_most(present & Doubles(1 / kLaneRange), size);
    size_[j] = size;
    raw_[j] = raw;
    present_[j] = present;
  }
  return usable;
}

template <class T>
auto LaneSolver<T>::factorise(double alpha) -> Verdict {
  const Index p = shape_.features, m = shape_.width();
  T *const upper = upper_.data(), *const negated = negated_.data(), *const inverse = inverse_pivots_.data();
  const T* gram = gram_;
  const Doubles always = less(0.0, Doubles(1.0));
  Doubles positive = always;
  for (Index i = 0; i < p; ++i) {
    for (Index j = i; j < m; ++j) {
      T entry = *gram++;
      for (Index l = 0; l < i * m; l += m) entry = madd(negated[l + i], upper[l + j], entry);
      upper[i * m + j] = entry;
    }
    // An absent column has only zeros, and gets no coefficient.
    const Doubles present = alpha > 0 ? always : present_[i];
    const T pivot = upper[i * m + i] + T(select(present, Doubles(alpha), Doubles(1.0)));
    const T minus_inverse = T(present & Doubles(-1.0)) / pivot;
    positive = positive & less(0.0, head(pivot));
    inverse[i] = -minus_inverse;
    for (Index j = i + 1; j < m; ++j) negated[i * m + j] = upper[i * m + j] * minus_inverse;
  }

  // variance_j = Σ_i v_i² / D_i, where v is row j of (I − N)⁻¹.
  constexpr double kFloor = std::is_same_v<T, DoubleDoubles> ? kExactFloor : kFloat64Floor;
  T* const v = work_.data();
  Doubles noise = 0.0, condition = 1.0, lever = 0.0;
  for (Index j = 0; j < p; ++j) {
    Doubles variance = head(inverse[j]);
    for (Index i = j + 1; i < p; ++i) {
      T entry = negated[j * m + i];
      for (Index l = j + 1; l < i; ++l) entry = madd(v[l], negated[l * m + i], entry);
      v[i] = entry;
      variance = madd(head(entry) * head(inverse[i]), head(entry), variance);
    }
    variances_[j] = variance;
    const Doubles inflation = variance * (size_[j] + alpha), reach = variance * raw_[j];
    noise = madd(reach, spacings_[j], madd(inflation, kFloor, noise));
    condition += max(inflation - 1.0, 0.0);
    lever += reach;
  }
  return {positive & less(noise, 1 / kClearance), condition, lever};
}

// Returns a mask: float64 is enough for the coefficients and the rss.
template <class T>
Doubles LaneSolver<T>::solve_target(const LaneMoments<T>& moments, Index t, const Verdict& verdict) {
  const Index p = shape_.features, m = shape_.width(), y = p + t;
  const Places places(shape_);
  const T *const upper = upper_.data(), *const negated = negated_.data();
  const DoubleDoubles* const means = moments.means.data();
  T* const coef = work_.data();
  T rss = gram_[shape_.diagonal(y)], intercept = in_precision<T>(means[y]);
  Doubles magnitude = size_[y], raw_norm = 0.0;
  for (Index i = p - 1; i >= 0; --i) {
    T entry = T(0.0) + -negated[i * m + y];  // The sum turns −0 into 0.
    for (Index j = p - 1; j > i; --j) entry = madd(negated[i * m + j], coef[j], entry);
    coef[i] = entry;
    put(i * shape_.targets + t, head(entry));
    rss = madd(negated[i * m + y], upper[i * m + y], rss);
    if (job_.alpha > 0) rss = madd(entry * T(-job_.alpha), entry, rss);
    intercept = madd(-entry, in_precision<T>(means[i]), intercept);
    const Doubles square = head(entry) * head(entry);
    magnitude = madd(square, size_[i] + job_.alpha, magnitude);
    raw_norm = madd(square, raw_[i], raw_norm);
  }
  const Doubles level = job_.fit_intercept ? head(intercept) : 0.0;
  put(places.intercept + t, level);
  put(places.rss + t, max(head(rss), 0.0));
  put(places.total_squares + t, size_[y]);

  // In the norm of the accuracy contract, the squared error is a few roundings² times the left-hand side.
  raw_norm = madd(level * head(moments.weight), level, raw_norm);
  return at_most(verdict.condition * verdict.lever * magnitude,
                 raw_norm * (kWellConditioned * kWellConditioned)) &
         at_most(magnitude * kFloat64Cancels, head(rss));
}

// The standard errors and the degrees of freedom, as Statistics defines them.
template <class T>
void LaneSolver<T>::describe(const LaneMoments<T>& moments) {
  const Index p = shape_.features, m = shape_.width();
  const Places places(shape_);
  const T* const negated = negated_.data();
  T* const lever = work_.data();
  const bool ridge = job_.alpha > 0;
  Doubles dof = 0.0, from_diagonal = 0.0, level_variance = Doubles(1.0) / head(moments.weight);
  for (Index j = 0; j < p; ++j) {
    T entry = in_precision<T>(moments.means[j]);
    for (Index l = 0; l < j; ++l) entry = madd(lever[l], negated[l * m + j], entry);
    lever[j] = entry;
    level_variance = madd(head(entry) * head(inverse_pivots_[j]), head(entry), level_variance);
    const Doubles variance = variances_[j], present = present_[j];
    put(places.errors + j, ridge ? variance : select(present, variance, Doubles(kAbsent)));
    dof += present & madd(variance, -job_.alpha, 1.0);
    from_diagonal = madd(variance, size_[j], from_diagonal);
    if (ridge) continue;
    // A constant column that is not zero cannot be told from the intercept.
    level_variance = select(select(present, 0.0, less(0.0, raw_[j])), kAbsent, level_variance);
  }
  put(places.intercept_error, job_.fit_intercept ? level_variance : 0.0);
  put(places.effective_dof, select(less(from_diagonal, 1e-8), from_diagonal, dof));
  double* const errors = slot_ + places.errors * kLanes;
  for (Index e = 0; e < (p + 1) * kLanes; ++e) errors[e] = std::sqrt(errors[e]);
}

template <class T>
void LaneSolver<T>::solve(const LaneMoments<T>& moments, Index slot) {
  const Places places(shape_);
  slot_ = &slots_[slot * places.count * kLanes];
  enough_ = less(static_cast<double>(job_.min_rows) - 0.5, moments.rows);
  const Doubles usable = measure_columns(moments);
  const Verdict verdict = factorise(job_.alpha);
  Doubles accurate = less(verdict.condition, kWellConditioned);
  for (Index t = 0; t < shape_.targets; ++t) accurate = accurate & solve_target(moments, t, verdict);
  describe(moments);

  Doubles trusted = std::is_same_v<T, DoubleDoubles> ? verdict.clear : verdict.clear & accurate;
  Doubles rank = 0.0, penalty_share = 0.0;
  for (Index j = 0; j < shape_.features; ++j) {
    rank += present_[j] & Doubles(1.0);
    penalty_share = madd(variances_[j], job_.alpha, penalty_share);
  }
  // The rank is that of G alone, which is at least half of G + αI while the penalty's share is small.
  const Doubles evident = less(penalty_share, 0.5);
  if (job_.alpha > 0 && !everywhere(evident)) trusted = trusted & either(evident, factorise(0).clear);
  rank =
      select(usable, select(trusted, rank, static_cast<double>(kDoubtful)), static_cast<double>(kOutOfRange));
  (enough_ & rank).store(slot_ + places.rank * kLanes);
  moments.rows.store(slot_ + places.rows * kLanes);
}

template <class T>
void LaneSolver<T>::write(int lane, Index slots, Index first) const {
  const Index slot_stride = Places(shape_).count * kLanes;
  const double* from = &slots_[lane];
  for (const Field field : fields_) {
    double* const out = field.first + first * field.stride;
    for (Index s = 0; s < slots; ++s) out[s * field.stride] = from[s * slot_stride];
    from += kLanes;
  }
  for (std::int64_t* const out : {job_.out.rank + first, job_.out.rows + first}) {
    for (Index s = 0; s < slots; ++s) out[s] = static_cast<std::int64_t>(from[s * slot_stride]);
    from += kLanes;
  }
}

template class LaneSolver<Doubles>;
template class LaneSolver<DoubleDoubles>;

}  // namespace fastls::lanes
