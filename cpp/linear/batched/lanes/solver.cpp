#include "linear/batched/lanes/solver.hpp"

#include "linear/solve/precision.hpp"

namespace fastls::lanes {
namespace {

constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();
// Exact sums leave under six digits of an rss below this share of its terms. That matters if those terms are
// this much larger than y, so that the fit is not simply perfect.
constexpr double kSumsCancel = 0x1p-78, kLargeTerms = 16;
// With no more rows than features QR needs no good condition, so past this one only the dual can match it.
constexpr double kWideCondition = 1e17;

// The places of a fit's numbers in a slot.
struct Places {
  explicit Places(Shape shape)
      : intercept(shape.features * shape.targets),
        rss(intercept + shape.targets),
        total_squares(rss + shape.targets),
        errors(total_squares + shape.targets),
        intercept_error(errors + shape.features) {}

  Index intercept, rss, total_squares, errors, intercept_error;
  Index effective_dof = intercept_error + 1, spans_constant = effective_dof + 1, rank = spans_constant + 1;
  Index rows = rank + 1, count = rows + 1;
};

}  // namespace

template <class T>
LaneSolver<T>::LaneSolver(const ManyFits& job, Team& team)
    : job_(job),
      shape_(job.rows),
      alpha_(job.alpha * job.weight_scale),
      to_caller_(1 / job.weight_scale),
      factor_(job, team),
      coef_(shape_.features),
      slots_(kSlots * Places(shape_).count * kLanes) {
  Stack out = job.out;
  for (const auto& [values, width] : out.floats(shape_.features, shape_.targets)) {
    for (Index e = 0; e < width; ++e) fields_.push_back({*values + e, width});
  }
}

template <class T>
double LaneSolver<T>::bytes(Shape shape) {
  return 7 * LaneMoments<T>::bytes(shape) +
         static_cast<double>(kSlots * Places(shape).count * sizeof(Doubles));
}

template <class T>
FASTLS_INLINE void LaneSolver<T>::put(Index place, Doubles value) const {
  select(enough_, value, Doubles(kAbsent)).store(slot_ + place * kLanes);
}

// Returns a mask: T is enough for the coefficients and the rss.
template <class T>
Doubles LaneSolver<T>::solve_target(const LaneMoments<T>& moments, Index t, const Verdict& verdict) {
  const Index p = shape_.features, y = p + t;
  const Places places(shape_);
  const DoubleDoubles* const means = moments.means.data();
  const auto* const sizes = factor_.sizes.data();
  T* const coef = coef_.data();
  T rss = factor_.solve(t, coef), intercept = in_precision<T>(means[y]);
  factor_.minimise_norm(coef);
  Doubles magnitude = sizes[y].diagonal, raw_norm = 0.0;
  for (Index i = p - 1; i >= 0; --i) {
    const T entry = coef[i];
    put(i * shape_.targets + t, head(entry));
    if (alpha_ > 0) rss = madd(entry * T(-alpha_), entry, rss);
    intercept = madd(-entry, in_precision<T>(means[i]), intercept);
    const Doubles square = head(entry) * head(entry);
    magnitude = madd(square, sizes[i].diagonal + alpha_, magnitude);
    raw_norm = madd(square, sizes[i].raw, raw_norm);
  }
  const Doubles level = job_.fit_intercept ? head(intercept) : 0.0;
  put(places.intercept + t, level);
  const Doubles left = alpha_ > 0 ? always() : less(verdict.rank + Doubles(job_.fit_intercept), moments.rows);
  put(places.rss + t, left & (max(head(rss), 0.0) * to_caller_));
  if constexpr (LaneFactor<T>::kExact) {
    const Doubles cancels =
        less(head(rss), magnitude * kSumsCancel) & less(sizes[y].diagonal * kLargeTerms, magnitude);
    return unless(left & cancels & at_most(moments.rows, static_cast<double>(kFewRows)));
  }

  // In the norm of the accuracy contract, the squared error is a few roundings² times the left-hand side.
  raw_norm = madd(level * head(moments.weight), level, raw_norm);
  return at_most(verdict.condition * verdict.lever * magnitude,
                 raw_norm * (kWellConditioned * kWellConditioned)) &
         at_most(magnitude * kFloat64Cancels, head(rss));
}

// The standard errors and the degrees of freedom, as Statistics defines them.
template <class T>
void LaneSolver<T>::describe(const LaneMoments<T>& moments) {
  const Index p = shape_.features;
  const Places places(shape_);
  Doubles dof = 0.0, from_diagonal = 0.0, level_variance = 0.0;
  for (Index j = 0; j < p; ++j) {
    const Doubles variance = factor_.variances[j];
    put(places.errors + j, select(factor_.identified[j], variance * job_.weight_scale, Doubles(kAbsent)));
    dof += factor_.sizes[j].present & less(0.0, variance) & madd(variance, -alpha_, 1.0);
    from_diagonal = madd(variance, factor_.sizes[j].diagonal, from_diagonal);
  }
  if (job_.fit_intercept) {
    level_variance = Doubles(1.0) / head(moments.weight) + head(factor_.leverage_of_means());
    level_variance = select(factor_.intercept_identified, level_variance * job_.weight_scale, kAbsent);
  }
  put(places.intercept_error, level_variance);
  put(places.effective_dof, select(less(from_diagonal, kDofCancels), from_diagonal, dof));
  double* const errors = slot_ + places.errors * kLanes;
  for (Index e = 0; e < (p + 1) * kLanes; ++e) errors[e] = std::sqrt(errors[e]);
}

template <class T>
void LaneSolver<T>::solve(const LaneMoments<T>& moments, Index slot) {
  const Index p = shape_.features;
  const Places places(shape_);
  slot_ = &slots_[slot * places.count * kLanes];
  enough_ = less(static_cast<double>(job_.min_rows) - 0.5, moments.rows);
  Doubles trusted = factor_.measure(moments);
  Verdict verdict = factor_.factorise(alpha_);
  const Doubles tall = less(static_cast<double>(p), moments.rows);
  Doubles accurate = LaneFactor<T>::kExact ? either(tall, less(verdict.condition, kWideCondition))
                                           : less(verdict.condition, kWellConditioned);
  for (Index t = 0; t < shape_.targets; ++t) accurate = accurate & solve_target(moments, t, verdict);
  describe(moments);
  trusted = trusted & verdict.solvable & accurate;

  // The rank is that of G alone, which is at least half of G + αI while the penalty's share is small.
  if (alpha_ > 0) {
    Doubles penalty_share = 0.0;
    for (Index j = 0; j < p; ++j) penalty_share = madd(factor_.variances[j], alpha_, penalty_share);
    const Doubles evident = job_.fit_intercept ? verdict.clear & less(penalty_share, 0.5) : 0.0;
    if (anywhere(unless(evident))) {
      const Doubles rank = verdict.rank;
      verdict = factor_.factorise(0);
      verdict.rank = select(evident, rank, verdict.rank);
      verdict.clear = either(evident, verdict.clear);
    }
  }
  trusted = trusted & verdict.clear;

  Doubles centred = always();
  if (!job_.fit_intercept) {
    const auto constant = factor_.find_constant(verdict);
    centred = constant.spanned;
    trusted = trusted & constant.clear;
    put(places.spans_constant, centred & Doubles(1.0));
  }
  for (Index t = 0; t < shape_.targets; ++t) {
    const auto& y = factor_.sizes[p + t];
    put(places.total_squares + t, select(centred, y.centred, y.diagonal) * to_caller_);
  }
  (enough_ & select(trusted, verdict.rank, static_cast<double>(kDoubtful)))
      .store(slot_ + places.rank * kLanes);
  moments.rows.store(slot_ + places.rows * kLanes);
}

template <class T>
bool LaneSolver<T>::write(int lane, RowList fits) const {
  const Places places(shape_);
  const Index slot_stride = places.count * kLanes;
  Index targets[kSlots];
  bool trusted = true;
  for (Index s = 0; s < fits.count; ++s) {
    const double* const slot = &slots_[s * slot_stride + lane];
    const Index fit = targets[s] = fits[s];
    job_.out.rank[fit] = static_cast<std::int64_t>(slot[places.rank * kLanes]);
    job_.out.rows[fit] = static_cast<std::int64_t>(slot[places.rows * kLanes]);
    trusted &= slot[places.rank * kLanes] >= 0;
  }
  const double* from = &slots_[lane];
  for (const Field field : fields_) {
    for (Index s = 0; s < fits.count; ++s) field.first[targets[s] * field.stride] = from[s * slot_stride];
    from += kLanes;
  }
  return trusted;
}

template class LaneSolver<Doubles>;
template class LaneSolver<DoubleDoubles>;

}  // namespace fastls::lanes
