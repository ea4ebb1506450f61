// Guesses a scaling from a few rows, runs a Gram pass, and corrects the scaling if the sums show a bad guess.
#include "linear/moments/moments.hpp"

#include <algorithm>
#include <array>

#include "linear/moments/gram.hpp"
#include "runtime/memory.hpp"

namespace fastls {
namespace {

// The median of this many rows is seldom more than a standard deviation from the mean. Unlike a mean it
// ignores an outlier, and it keeps whole numbers whole and a constant column exactly zero.
constexpr Index kSampleRows = 15;
// Magnitudes within this factor of 1 need no scale: even the low half of a weighted square stays normal.
constexpr double kSafeRange = 0x1p150;
// A shift that leaves centring to cancel more than 6 bits is replaced by the mean.
constexpr double kMostCancellation = 64;
// One pass to find the scales, two for the shifts, and one that stands.
constexpr int kMostPasses = 4;
// Scattered double-double updates cost about 100 times as much as dense ones, and go with the density
// squared.
constexpr double kSparseDensity = 0.07;
constexpr Index kScanRows = 1024;

// A power of four that brings `magnitude` near 1, or 1 if there is no need.
double scale_for(double magnitude) {
  if (magnitude == 0 || (magnitude > 1 / kSafeRange && magnitude < kSafeRange)) return 1;
  return std::ldexp(1.0, -std::clamp(std::ilogb(magnitude), -1020, 1020) / 2 * 2);
}

bool very_sparse(const Table& x) {
  return x.sparse && static_cast<double>(x.sparse->starts[x.rows]) <= kSparseDensity * x.rows * x.cols;
}

void survey_weights(const Rows& rows, Moments& moments, Team& team) {
  moments.rows = rows.count();
  if (!rows.weights) return;
  double block[kScanRows], heaviest = 0;
  for (Index first = 0; first < rows.count(); first += kScanRows) {
    team.poll();
    const Index count = std::min(kScanRows, rows.count() - first);
    rows.weights->read(first, count, block);
    heaviest = std::max(heaviest, *std::max_element(block, block + count));
    moments.rows -= std::count(block, block + count, 0.0);
  }
  moments.scaling.weight_scale = scale_for(heaviest);
}

bool counts(const Rows& rows, Index row) { return !rows.weights || (*rows.weights)[row] > 0; }

void guess_scaling(const Rows& rows, ColumnScaling& scaling) {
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
  const Index first_shifted = very_sparse(rows.x) ? p : 0;
  for (Index j = 0; j < m && size > 0; ++j) {
    std::array<double, kSampleRows> values{};
    double largest = 0;
    for (Index s = 0; s < size; ++s) {
      values[s] = sample[s * m + j];
      if (!std::isfinite(values[s])) throw NotFinite();
      largest = std::max(largest, std::abs(values[s]));
    }
    std::nth_element(values.begin(), values.begin() + size / 2, values.begin() + size);
    scaling.shift[j] = j < first_shifted ? 0 : values[size / 2];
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
bool rescale(const Rows& rows, Moments& moments, Team& team) {
  ColumnScaling& scaling = moments.scaling;
  constexpr double kLimit = kSafeRange * kSafeRange * kSafeRange;
  std::vector<Index> suspects;
  for (Index j = 0; j < moments.width(); ++j) {
    const double shift = scaling.shift[j] * scaling.scale[j];
    const double mean_square = moments.sum(j, j).hi / moments.weight().hi + shift * shift;
    if (j != moments.ones() && !(mean_square > 1 / kLimit && mean_square < kLimit)) suspects.push_back(j);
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
bool reshift(const Rows& rows, Moments& moments) {
  bool changed = false;
  for (Index j = very_sparse(rows.x) ? moments.ones() : 0; j < moments.width(); ++j) {
    const double mean = moments.total(j).hi / moments.weight().hi, squares = moments.sum(j, j).hi;
    if (j == moments.ones() || squares <= kMostCancellation * (squares - mean * moments.total(j).hi))
      continue;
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
  const Index p = rows.x.cols, m = rows.width();
  // The sums, a chunk's share of them, and a factor.
  require_memory(40.0 * static_cast<double>(p + 2) * static_cast<double>(m), "the Gram matrix");
  Moments moments;
  moments.features = p;
  moments.targets = rows.y.cols;
  moments.exact = exact || very_sparse(rows.x);
  moments.scaling.shift.assign(m, 0);
  moments.scaling.scale.assign(m, 1);
  moments.epsilon = rows.x.epsilons();
  survey_weights(rows, moments, team);
  guess_scaling(rows, moments.scaling);

  const auto add = very_sparse(rows.x) ? add_sparse_gram : exact ? add_exact_gram : add_gram;
  for (int pass = 1;; ++pass) {
    moments.sums.assign((p + 2) * m, 0.0);
    add(rows, moments, team);
    if (pass == kMostPasses ||
        !(rescale(rows, moments, team) || (moments.rows > 0 && reshift(rows, moments)))) {
      return moments;
    }
  }
}

Moments gather_like(const Rows& rows, const Moments& like, bool exact, Team& team) {
  const Index p = like.features;
  Moments moments{p, like.targets, like.rows, like.scaling, like.epsilon, exact, {}};
  moments.sums.assign(like.sums.size(), 0.0);
  const auto shifts = like.scaling.shift.begin();
  const bool scattered = like.exact && rows.x.sparse && std::count(shifts, shifts + p, 0.0) == p;
  (!exact ? add_gram : scattered ? add_sparse_gram : add_exact_gram)(rows, moments, team);
  return moments;
}

std::vector<DoubleDouble> column_centres(const Moments& moments, bool centred) {
  std::vector<DoubleDouble> centres(moments.width(), 0.0);
  for (Index j = 0; centred && j < moments.width(); ++j) {
    if (j == moments.ones()) continue;
    centres[j] = moments.origin(j, true) * (1 / moments.scaling.scale[j]) + moments.scaling.shift[j];
  }
  return centres;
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
