#include "linear/batched/lanes/factor.hpp"

#include "linear/solve/precision.hpp"

namespace fastls::lanes {
namespace {

// Lanes do not scale their columns. Within this factor of 1, no product of two sums overflows.
constexpr double kLaneRange = 0x1p400;
// A column whose remainder is under this share of its squares is a combination of the earlier ones.
constexpr double kDependent = kExactFloor;
// A null vector's error is about 2⁻¹⁰⁴ · condition, and the minimum norm magnifies it by the ratio of the
// units. Below this condition, times the ratio of the squares, far less than a float64 rounding is left.
constexpr double kMostNullCondition = 0x1p44, kMostNullSpread = 0x1p88;
// With more features than this, a factor takes a millisecond.
constexpr Index kPolledFeatures = 100;

Doubles squared(Doubles a) { return a * a; }

}  // namespace

template <class T>
LaneFactor<T>::LaneFactor(const ManyFits& job, Team& team)
    : sizes(Shape(job.rows).width()),
      variances(job.rows.x.cols),
      identified(job.rows.x.cols),
      job_(job),
      team_(team),
      shape_(job.rows),
      uncentred_(job.fit_intercept ? 0 : shape_.products()),
      upper_(shape_.features * shape_.width()),
      negated_(upper_),
      inverse_pivots_(shape_.features),
      work_(shape_.features),
      kept_(shape_.features) {
  for (const double epsilon : job.epsilon) spacings_.push_back(std::pow(kRoundings * epsilon, 2));
}

template <class T>
Doubles LaneFactor<T>::measure(const LaneMoments<T>& moments) {
  const Index p = shape_.features, m = shape_.width();
  const DoubleDoubles* const means = moments.means.data();
  const T* const products = moments.products.data();
  moments_ = &moments;
  gram_ = job_.fit_intercept ? products : uncentred_.data();
  for (Index i = 0, e = 0; i < m && !job_.fit_intercept; ++i) {
    const T total = moments.weight * in_precision<T>(means[i]);
    for (Index j = i; j < (i < p ? m : i + 1); ++j, ++e) {
      uncentred_[e] = madd(total, in_precision<T>(means[j]), products[e]);
    }
  }
  const Doubles weight = head(moments.weight);
  Doubles usable = less(1 / kLaneRange, weight) & less(weight, kLaneRange);
  for (Index j = 0, e = 0; j < m; e += j < p ? m - j : 1, ++j) {
    const Doubles mean = means[j].hi, centred = head(products[e]), diagonal = head(gram_[e]);
    const Doubles raw = madd(weight * mean, mean, centred);
    const Doubles present = less(0.0, job_.fit_intercept ? centred : centred + abs(mean));
    usable = usable & less(raw, kLaneRange) & at_most(present & Doubles(1 / kLaneRange), diagonal);
    sizes[j] = {diagonal, centred, raw, present};
  }
  return usable;
}

// Returns a mask: every pivot is positive.
template <class T>
Doubles LaneFactor<T>::eliminate(double alpha) {
  const Index p = shape_.features, m = shape_.width();
  T *const upper = upper_.data(), *const negated = negated_.data();
  const T* gram = gram_;
  // The rows leave room for this many more directions.
  Doubles room = moments_->rows - Doubles(job_.fit_intercept), positive = always();
  for (Index i = 0; i < p; ++i) {
    if (p > kPolledFeatures) team_.poll();
    for (Index j = i; j < m; ++j) {
      T entry = *gram++;
      for (Index l = 0; l < i * m; l += m) entry = madd(negated[l + i], upper[l + j], entry);
      upper[i * m + j] = entry;
    }
    Doubles kept = alpha > 0 ? always() : sizes[i].present;
    if (kExact && alpha == 0) {
      kept = kept & less(0.0, room) & less(sizes[i].diagonal * kDependent, abs(head(upper[i * m + i])));
      room -= kept & Doubles(1.0);
    }
    // A column that is left out has a row of zeros in N, and gets no coefficient.
    const T pivot = upper[i * m + i] + T(select(kept, Doubles(alpha), sizes[i].diagonal + 1.0));
    const T minus_inverse = T(kept & Doubles(-1.0)) / pivot;
    positive = positive & less(0.0, head(pivot));
    kept_[i] = kept;
    inverse_pivots_[i] = -minus_inverse;
    for (Index j = i + 1; j < m; ++j) negated[i * m + j] = upper[i * m + j] * minus_inverse;
  }
  return positive;
}

template <class T>
auto LaneFactor<T>::factorise(double alpha) -> Verdict {
  const Index p = shape_.features, m = shape_.width();
  const Doubles positive = eliminate(alpha);
  const T *const negated = negated_.data(), *const inverse = inverse_pivots_.data();

  // variance_j = Σ_i v_i² / D_i, where v is row j of (I − N)⁻¹.
  T* const v = work_.data();
  Doubles rounding = 0.0, inflations = 0.0, condition = 1.0, lever = 0.0, rank = 0.0;
  intercept_identified = always();
  for (Index j = 0; j < p; ++j) {
    if (p > kPolledFeatures) team_.poll();
    Doubles variance = head(inverse[j]);
    for (Index i = j + 1; i < p; ++i) {
      T entry = negated[j * m + i];
      for (Index l = j + 1; l < i; ++l) entry = madd(v[l], negated[l * m + i], entry);
      v[i] = entry;
      variance = madd(head(entry) * head(inverse[i]), head(entry), variance);
    }
    const Sizes& size = sizes[j];
    const Doubles inflation = variance * (size.diagonal + alpha), reach = variance * size.raw;
    variances[j] = variance;
    rounding = madd(reach, spacings_[j], rounding);
    inflations += inflation;
    condition += max(inflation - 1.0, 0.0);
    lever += reach;
    rank += kept_[j] & size.present & Doubles(1.0);
    identified[j] = kept_[j];
    // A constant column that is not zero cannot be told from the intercept.
    if (alpha == 0)
      intercept_identified = intercept_identified & either(size.present, at_most(size.raw, 0.0));
  }
  const Doubles arithmetic = inflations * (kExact ? kExactFloor : kFloat64Floor),
                noise = madd(inflations, kAbsentSquare, arithmetic + rounding);
  Doubles clear = positive & less(noise, 1 / kClearance);

  null_vectors_.clear();
  inverse_lengths_.clear();
  for (Index i = 0; kExact && alpha == 0 && i < p; ++i) {
    const Doubles dependent = sizes[i].present & unless(kept_[i]);
    if (!anywhere(dependent)) continue;
    clear = clear & either(unless(dependent), add_null_vector(i) & less(condition, kMostNullCondition));
  }
  return {positive & less(arithmetic, 1 / kClearance), clear, noise, condition, lever, rank};
}

// vector ← (I − N)⁻¹ vector, which is zero from `end` on.
template <class T>
void LaneFactor<T>::substitute_back(T* vector, Index end) const {
  for (Index i = end - 2; i >= 0; --i) {
    const T* const row = &negated_[i * shape_.width()];
    T entry = vector[i];
    for (Index j = end - 1; j > i; --j) entry = madd(row[j], vector[j], entry);
    vector[i] = entry;
  }
}

// Adds the combination in which column i cancels the earlier ones. Returns a mask: it leaves no doubt.
template <class T>
Doubles LaneFactor<T>::add_null_vector(Index i) {
  const Index p = shape_.features;
  if (p > kPolledFeatures) team_.poll();
  T* const v = work_.data();
  std::fill_n(v, p, T(0.0));
  v[i] = T(sizes[i].present & unless(kept_[i]) & Doubles(1.0));
  substitute_back(v, i + 1);

  Doubles size = 0.0, centred = 0.0, rounding = 0.0;
  for (Index j = 0; j <= i; ++j) {
    const Doubles square = squared(head(v[j]));
    size = madd(square, sizes[j].diagonal, size);
    centred = madd(square, sizes[j].centred, centred);
    rounding = madd(square * spacings_[j], sizes[j].raw, rounding);
  }
  // Without an intercept, a large offset can hide a direction of the centred columns.
  Doubles sure = less(size, centred * 0x1p10);
  const Doubles floor = size * kDependent, noise = madd(centred, kAbsentSquare, floor + rounding);

  // An entry that the floor explains becomes zero. Left in, on a column of tiny units, it would steer the
  // norm.
  T constant = T(0.0);
  Doubles raw = 0.0, raw_noise = 0.0, smallest = sizes[i].diagonal, largest = smallest;
  for (Index j = 0; j <= i; ++j) {
    const Sizes& column = sizes[j];
    const Doubles square = squared(head(v[j])), counts = less(floor * variances[j], square);
    sure = sure & either(unless(counts), less(noise * variances[j] * kClearance, square));
    v[j] = select(counts, v[j], T(0.0));
    identified[j] = identified[j] & unless(counts);
    constant = madd(v[j], in_precision<T>(moments_->means[j]), constant);
    raw += counts & (square * column.raw);
    raw_noise +=
        counts & (square * column.raw * (column.raw * spacings_[j] / column.diagonal + kFloat64Floor));
    smallest = select(counts, min(smallest, column.diagonal), smallest);
    largest = select(counts, max(largest, column.diagonal), largest);
  }
  if (job_.fit_intercept) {
    // The combination is constant. Unless it is zero, it cannot be told from the intercept.
    const Doubles squares = squared(head(constant)) * head(moments_->weight),
                  zero = at_most(squares, raw * kDependent * 0x1p10);
    sure = sure & either(zero, less(raw_noise * kClearance, squares));
    intercept_identified = intercept_identified & zero;
  }

  project(v);
  T length = T(0.0);
  for (Index j = 0; j <= i; ++j) length = madd(v[j], v[j], length);
  const Doubles filled = less(0.0, head(length));
  null_vectors_.insert(null_vectors_.end(), v, v + p);
  inverse_lengths_.push_back(T(filled & Doubles(1.0)) / select(filled, length, T(1.0)));
  return sure & less(largest, smallest * kMostNullSpread);
}

// Gram and Schmidt's process, twice, since unlike units make the vectors nearly parallel.
template <class T>
void LaneFactor<T>::project(T* vector) const {
  const Index p = shape_.features;
  for (int pass = 0; pass < 2; ++pass) {
    const T* q = null_vectors_.data();
    for (const T& inverse_length : inverse_lengths_) {
      T overlap = T(0.0);
      for (Index j = 0; j < p; ++j) overlap = madd(q[j], vector[j], overlap);
      overlap = -(overlap * inverse_length);
      for (Index j = 0; j < p; ++j) vector[j] = madd(overlap, q[j], vector[j]);
      q += p;
    }
  }
}

template <class T>
void LaneFactor<T>::minimise_norm(T* coef) const {
  if constexpr (kExact) project(coef);
}

template <class T>
T LaneFactor<T>::solve(Index target, T* coef) const {
  const Index p = shape_.features, m = shape_.width(), y = p + target;
  T rss = gram_[shape_.diagonal(y)];
  for (Index i = p - 1; i >= 0; --i) {
    coef[i] = T(0.0) + -negated_[i * m + y];  // The sum turns −0 into 0.
    rss = madd(negated_[i * m + y], upper_[i * m + y], rss);
  }
  substitute_back(coef, p);
  return rss;
}

// It leaves D⁻¹ (I − N)⁻ᵀ means, before the division, in `work_`.
template <class T>
T LaneFactor<T>::leverage_of_means() {
  const Index p = shape_.features, m = shape_.width();
  T* const lever = work_.data();
  T total = T(0.0);
  for (Index j = 0; j < p; ++j) {
    T entry = in_precision<T>(moments_->means[j]);
    for (Index l = 0; l < j; ++l) entry = madd(lever[l], negated_[l * m + j], entry);
    lever[j] = entry;
    total = madd(entry * inverse_pivots_[j], entry, total);
  }
  return total;
}

// The columns span a constant if centring them takes away a direction. `left` is the share of a column of
// ones that they cannot explain, which is also the least share of any direction that centring leaves.
template <class T>
auto LaneFactor<T>::find_constant(const Verdict& verdict) -> Constant {
  const Index p = shape_.features;
  const T weight = moments_->weight;
  const Doubles left = head(madd(-weight, leverage_of_means(), T(1.0)));
  Doubles spanned = at_most(moments_->rows, verdict.rank);
  for (Index j = 0; j < p; ++j) spanned = either(spanned, sizes[j].present & at_most(sizes[j].centred, 0.0));
  const Doubles apart = less(verdict.noise * kClearance, left);
  if (kExact && anywhere(unless(either(spanned, apart)))) {
    T* const coef = work_.data();
    for (Index j = 0; j < p; ++j) coef[j] = coef[j] * inverse_pivots_[j] * weight;
    substitute_back(coef, p);
    Doubles centred = 0.0;
    for (Index j = 0; j < p; ++j) centred = madd(squared(head(coef[j])), sizes[j].centred, centred);
    const Doubles visible = less(head(weight), centred * 0x1p10);
    spanned = either(spanned, visible & less(abs(left) * head(weight), centred * kDependent));
  }
  return {spanned, either(spanned, apart)};
}

template class LaneFactor<Doubles>;
template class LaneFactor<DoubleDoubles>;

}  // namespace fastls::lanes
