// Guesses a scaling from a few rows, runs a Gram pass, and corrects the scaling if the sums show a bad guess.
#include "linear/moments/moments.hpp"

#include <algorithm>
#include <array>

#include "linear/moments/gram.hpp"
#include "runtime/simd.hpp"

namespace fastls {
namespace {

// The median of this many rows is seldom more than a standard deviation from the mean. Unlike a mean it
// ignores an outlier, and it keeps whole numbers whole and a constant column exactly zero.
constexpr Index kSampleRows = 15;
// Magnitudes within this factor of 1 need no scale: even the low half of a weighted square stays normal.
constexpr double kSafeRange = 0x1p150;
// A shift that leaves centring to cancel more than this is replaced by the mean.
constexpr double kMostCancellation = 64, kMostExactCancellation = 1024;
// A shift would make a sparse column dense, so a level may have all rows but one in so many.
constexpr double kMostSparseCancellation = 0x1p12, kMostExactSparseCancellation = 0x1p20;
// Subtracting a shift from a value of less than half its size may round, which slows an exact pass. So there
// a column is not shifted if a value of its sample strays by the first share of the median, or half of them
// by the second.
constexpr double kUnshiftedSpread = 0.25, kUnshiftedQuartile = 0.06;
// One pass to find the scales, two for the shifts, and one that stands.
constexpr int kMostPasses = 4;
constexpr Index kScanRows = 1024;

// A power of four that brings `magnitude` near 1, or 1 if there is no need.
double scale_for(double magnitude) {
  if (magnitude == 0 || (magnitude > 1 / kSafeRange && magnitude < kSafeRange)) return 1;
  return std::ldexp(1.0, -std::clamp(std::ilogb(magnitude), -1020, 1020) / 2 * 2);
}

void survey_weights(const Rows& rows, Moments& moments, Team& team) {
  moments.rows = rows.count();
  if (!rows.weights) return;
  using simd::Doubles;
  double block[kScanRows];
  Doubles heaviest = 0.0;
  for (Index first = 0; first < rows.count(); first += kScanRows) {
    team.poll();
    const Index count = std::min(kScanRows, rows.count() - first);
    rows.weights->read(first, count, block);
    std::fill(block + count, block + round_up(count, Doubles::kLanes), 0.0);
    for (Index i = 0; i < count; i += Doubles::kLanes) heaviest = max(heaviest, Doubles::load(block + i));
    Index zeros = 0;
    for (Index i = 0; i < count; ++i) zeros += block[i] == 0;
    moments.rows -= zeros;
  }
  moments.scaling.weight_scale = scale_for(largest(heaviest));
}

bool counts(const Rows& rows, Index row) { return !rows.weights || (*rows.weights)[row] > 0; }

void guess_scaling(const Rows& rows, const GramPlan& plan, ColumnScaling& scaling) {
  const Index n = rows.count(), p = rows.x.cols, m = rows.width(), segments = std::min(n, kSampleRows);
  std::vector<double> sample(segments * m);
  Index size = 0;
  for (Index s = 0; s < segments; ++s) {
    Index row = s * n / segments;
    const Index end = (s + 1) * n / segments;
    while (row < end && !counts(rows, row)) ++row;
    if (row == end) continue;
    double* const out = sample.data() + size++ * m;
    rows.x.read(row, 1, out, m);
    rows.y.read(row, 1, out + p + 1, m);
  }
  for (Index j = 0; j < m && size > 0; ++j) {
    std::array<double, kSampleRows> values{};
    double largest = 0;
    for (Index s = 0; s < size; ++s) {
      values[s] = sample[s * m + j];
      if (!std::isfinite(values[s])) throw NotFinite();
      largest = std::max(largest, std::abs(values[s]));
    }
    std::nth_element(values.begin(), values.begin() + size / 2, values.begin() + size);
    const double median = values[size / 2];
    const auto strays = [&](double value) {
      return std::abs(value - median) > kUnshiftedSpread * std::abs(median);
    };
    const auto varies = [&](double value) {
      return std::abs(value - median) > kUnshiftedQuartile * std::abs(median);
    };
    const auto end = values.begin() + size;
    const bool spread =
        std::any_of(values.begin(), end, strays) || 2 * std::count_if(values.begin(), end, varies) > size;
    if (plan.shifted && !plan.is_sparse(j)) scaling.shift[j] = plan.exact && spread ? 0 : median;
    scaling.scale[j] = scale_for(largest);
  }
}

// The largest magnitude in each of these columns of z, among the rows that count.
std::vector<double> largest_values(const Rows& rows, const std::vector<Index>& columns, Team& team) {
  const Index p = rows.x.cols;
  std::vector<double> largest(rows.width());
  const auto note = [&](Index row, Index j, double value) {
    if (!std::isfinite(value)) throw NotFinite();
    if (std::abs(value) > largest[j] && counts(rows, row)) largest[j] = std::abs(value);
  };
  double block[kScanRows];
  for (Index first = 0; first < rows.count(); first += kScanRows) {
    team.poll();
    const Index count = std::min(kScanRows, rows.count() - first);
    for (const Index j : columns) {
      if (j < p && rows.x.sparse) continue;
      (j < p ? rows.x.columns[j] : rows.y.columns[j - p - 1]).read(first, count, block);
      for (Index i = 0; i < count; ++i) note(first + i, j, block[i]);
    }
    if (!rows.x.sparse) continue;
    const SparseRows& x = *rows.x.sparse;
    for (Index row = first; row < first + count; ++row) {
      for (Index e = x.starts[row]; e < x.starts[row + 1]; ++e) note(row, x.columns[e], x.values[e]);
    }
  }
  return largest;
}

// Whether any column's squares overflowed or vanished, and it got a new scale. Finds NaN on the way.
bool rescale(const Rows& rows, const GramPlan& plan, Moments& moments, Team& team) {
  ColumnScaling& scaling = moments.scaling;
  constexpr double kLimit = kSafeRange * kSafeRange * kSafeRange;
  const auto is_integer = [&](Index j) {
    return j < rows.x.cols && !rows.x.sparse && rows.x.columns[j].type >= Type::i64 &&
           !rows.x.columns[j].multiplier();
  };
  std::vector<Index> suspects;
  for (Index j = 0; j < moments.width(); ++j) {
    const double shift = scaling.shift[j] * scaling.scale[j];
    const double mean_square = moments.sum(j, j).hi / moments.weight().hi + shift * shift;
    const bool empty = moments.sum(j, j).hi == 0 && scaling.shift[j] == 0 &&
                       (is_integer(j) || (plan.exact && plan.is_sparse(j)));
    if (j != moments.ones() && !empty && !(mean_square > 1 / kLimit && mean_square < kLimit))
      suspects.push_back(j);
  }
  if (suspects.empty()) return false;
  const std::vector<double> largest = largest_values(rows, suspects, team);
  bool changed = false;
  for (const Index j : suspects) {
    const double scale = scale_for(largest[j]);
    changed |= std::exchange(scaling.scale[j], scale) != scale;
  }
  return changed;
}

// Whether any shift was far from its column's mean, and moved there.
bool reshift(const GramPlan& plan, Moments& moments) {
  bool changed = false;
  for (Index j = 0; j < moments.width(); ++j) {
    const double most = plan.is_sparse(j)
                            ? (moments.exact ? kMostExactSparseCancellation : kMostSparseCancellation)
                        : moments.exact ? kMostExactCancellation
                                        : kMostCancellation;
    const double mean = moments.total(j).hi / moments.weight().hi, squares = moments.sum(j, j).hi;
    if (j == moments.ones() || squares <= most * (squares - mean * moments.total(j).hi)) continue;
    moments.scaling.shift[j] += mean / moments.scaling.scale[j];
    changed = true;
  }
  return changed;
}

}  // namespace

Index Rows::count_positive() const {
  Index positive = count();
  for (Index i = 0; weights && i < count(); ++i) positive -= (*weights)[i] == 0;
  return positive;
}

double gather_nanoseconds(const Rows& rows) {
  // About 1 ns to read a value, and 25 products in 1 ns.
  const double n = static_cast<double>(rows.count()), m = static_cast<double>(rows.width());
  return n * m * (1 + static_cast<double>(rows.x.cols) / 50);
}

Moments gather_moments(const Rows& rows, Team& team, bool exact) {
  return gather_moments(rows, plan_gram(rows, exact), team);
}

Moments gather_moments(const Rows& rows, const GramPlan& plan, Team& team) {
  const Index p = rows.x.cols, m = rows.width();
  Moments moments;
  moments.features = p;
  moments.targets = rows.y.cols;
  moments.exact = plan.exact;
  moments.scaling.shift.assign(m, 0);
  moments.scaling.scale.assign(m, 1);
  moments.epsilon = rows.x.epsilons();
  survey_weights(rows, moments, team);
  guess_scaling(rows, plan, moments.scaling);

  for (int pass = 1;; ++pass) {
    moments.sums.assign((p + 2) * m, 0.0);
    add_gram(rows, plan, moments, team);
    if (pass == kMostPasses || !(rescale(rows, plan, moments, team) ||
                                 (plan.shifted && moments.rows > 0 && reshift(plan, moments)))) {
      return moments;
    }
  }
}

Moments gather_like(const Rows& rows, const Moments& like, bool exact, Team& team) {
  const Index p = like.features;
  Moments moments{p, like.targets, like.rows, like.scaling, like.epsilon, exact, {}};
  moments.sums.assign((p + 2) * like.width(), 0.0);
  add_gram(rows, exact ? plan_gram(rows, true) : GramPlan(), moments, team);
  return moments;
}

Moments gather_exactly(const Rows& rows, const Moments& rounded, Team& team) {
  Moments like{rounded.features, rounded.targets, rounded.rows, rounded.scaling, rounded.epsilon, true, {}};
  for (Index j = 0; j < like.width(); ++j) {
    if (rounded.squares(j, false) <= kMostCancellation * rounded.squares(j, true)) like.scaling.shift[j] = 0;
  }
  return gather_like(rows, like, true, team);
}

std::vector<DoubleDouble> column_centres(const Moments& moments, bool centred) {
  std::vector<DoubleDouble> centres(moments.width(), 0.0);
  for (Index j = 0; centred && j < moments.width(); ++j) {
    if (j == moments.ones()) continue;
    centres[j] = moments.origin(j, true) * (1 / moments.scaling.scale[j]) + moments.scaling.shift[j];
  }
  return centres;
}

std::vector<double> products_about(const Moments& moments, const std::vector<DoubleDouble>& centres) {
  const Index p = moments.features, m = moments.width();
  const ColumnScaling& scaling = moments.scaling;
  std::vector<DoubleDouble> origins(m), totals(m);
  for (Index j = 0; j < m; ++j) {
    origins[j] = (centres[j] - scaling.shift[j]) * scaling.scale[j];
    totals[j] = moments.total(j);
  }
  std::vector<double> out((p + 1) * m);
  for (Index i = 0; i < m; ++i) {
    const DoubleDouble excess = totals[i] - moments.weight() * origins[i], *const sums = &moments.sum(i, 0);
    const double unit = 1 / scaling.scale[i] / scaling.weight_scale;
    const auto product = [&](Index j) {
      return (sums[j] - origins[i] * totals[j] - excess * origins[j]).hi * unit / scaling.scale[j];
    };
    out[p * m + i] = product(i);
    for (Index j = i; j < m && i < p; ++j) out[i * m + j] = product(j);
    for (Index j = 0; j < i && i < p; ++j) out[i * m + j] = out[j * m + i];
  }
  return out;
}

std::vector<double> column_squares(const Moments& moments, bool centred) {
  const ColumnScaling& scaling = moments.scaling;
  std::vector<double> squares(moments.width());
  for (Index j = 0; j < moments.width(); ++j) {
    squares[j] = moments.squares(j, centred) / scaling.scale[j] / scaling.scale[j] / scaling.weight_scale;
  }
  return squares;
}

}  // namespace fastls
