// With Z the n centred and weighted rows, and Q an orthonormal basis of the n columns of [Zᵀ; √α I],
//
//   vᵀ (ZᵀZ + αI)⁻¹ v = ‖the part of [v; 0] outside Q‖² / α.
//
// Householder's QR with sorted rows and pivoted columns finds that part accurately in any units (Cox and
// Higham).
#include "linear/batched/wide_statistics.hpp"

#include <limits>
#include <numeric>

#include "kernels/vectors.hpp"
#include "runtime/memory.hpp"

namespace fastls {
namespace {

// Where less than this share of a vector lies outside Q, subtracting the part inside cancels too much.
constexpr double kLeastOutside = 1e-3;

// Z by columns, without the features that are zero in it.
struct CentredRows {
  CentredRows(const Rows& rows, bool fit_intercept) : means(rows.x.cols) {
    std::vector<double> w(rows.count(), 1), column(rows.count());
    if (rows.weights) rows.weights->read(0, rows.count(), w.data());
    weight = std::accumulate(w.begin(), w.end(), 0.0);
    const Index heaviest = std::max_element(w.begin(), w.end()) - w.begin();
    std::vector<std::pair<Index, double>> roots;
    for (Index i = 0; i < rows.count(); ++i) {
      if (w[i] > 0) roots.emplace_back(i, std::sqrt(w[i]));
    }
    count = static_cast<Index>(roots.size());
    for (Index j = 0; j < rows.x.cols; ++j) {
      const double shift = fit_intercept ? rows.x.columns[j][heaviest] : 0;
      rows.x.columns[j].read_less(shift, 0, rows.count(), column.data());
      const double first = fit_intercept ? column[heaviest] : 0;
      for (double& value : column) value -= first;
      const double rest = fit_intercept ? dot(w.data(), column.data(), rows.count()) / weight : 0;
      means[j] = shift + (first + rest);
      double largest = 0;
      for (const auto& [i, root] : roots) {
        values.push_back(root * (column[i] - rest));
        largest = std::max(largest, std::abs(values.back()));
      }
      if (largest == 0) {
        values.resize(values.size() - count);
      } else {
        features.push_back(j);
        sizes.push_back(largest);
      }
    }
  }

  Index count;
  double weight;
  std::vector<double> means;  // Of all features.
  std::vector<Index> features;
  std::vector<double> sizes, values;  // For each of `features`: its largest entry, and `count` entries.
};

// The first `rank` Householder reflections of `count` vectors, which stand one after another.
class Basis {
 public:
  Basis(std::vector<double> vectors, Index count, Index rank, Team& team)
      : length_(static_cast<Index>(vectors.size()) / count), rank_(rank), vectors_(std::move(vectors)) {
    for (Index k = 0; k < rank; ++k) {
      team.poll();
      Index best = k;
      double largest = 0;
      for (Index i = k; i < count; ++i) {
        const double squares = dot(at(i) + k, at(i) + k, length_ - k);
        if (squares > largest) best = i, largest = squares;
      }
      if (best != k) std::swap_ranges(at(k), at(k + 1), at(best));
      // The reflection is I − vvᵀ, with ‖v‖² = 2.
      double* const v = at(k) + k;
      const double norm = std::sqrt(largest), lead = std::abs(v[0]) + norm;
      v[0] = std::copysign(lead, v[0]);
      const double unit = norm > 0 ? 1 / (std::sqrt(norm) * std::sqrt(lead)) : 0;
      for (Index e = 0; e < length_ - k; ++e) v[e] *= unit;
      for (Index i = k + 1; i < count; ++i) reflect(k, at(i));
    }
  }

  // The squared norm of each row of Q.
  std::vector<double> leverages(Team& team) {
    std::vector<double> total(length_), q(length_);
    for (Index column = 0; column < rank_; ++column) {
      team.poll();
      std::fill(q.begin(), q.end(), 0);
      q[column] = 1;
      for (Index k = column; k >= 0; --k) reflect(k, q.data());
      for (Index e = 0; e < length_; ++e) total[e] += q[e] * q[e];
    }
    return total;
  }

  // The squared norm of the part outside Q.
  double outside(std::vector<double> vector) {
    for (Index k = 0; k < rank_; ++k) reflect(k, vector.data());
    return dot(vector.data() + rank_, vector.data() + rank_, length_ - rank_);
  }

 private:
  double* at(Index i) { return vectors_.data() + i * length_; }
  void reflect(Index k, double* vector) {
    add_multiple(vector + k, -dot(at(k) + k, vector + k, length_ - k), at(k) + k, length_ - k);
  }

  Index length_, rank_;
  std::vector<double> vectors_;
};

void add_posterior(const CentredRows& z, double alpha, bool fit_intercept, Statistics& out, Team& team) {
  const Index n = z.count, p = static_cast<Index>(z.features.size()), length = p + n;
  // The rows of [Zᵀ; √α I] stand at `places`, the largest first. One unit for all keeps their squares in
  // range.
  const double root = std::sqrt(alpha);
  std::vector<double> sizes = z.sizes;
  sizes.resize(length, root);
  std::vector<Index> order(length), places(length);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return sizes[a] > sizes[b]; });
  for (Index e = 0; e < length; ++e) places[order[e]] = e;
  const double unit = 1 / (std::sqrt(sizes[order[0]]) * std::sqrt(root));
  std::vector<double> vectors(n * length);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < p; ++j) vectors[i * length + places[j]] = z.values[j * n + i] * unit;
    vectors[i * length + places[p + i]] = root * unit;
  }
  Basis basis(std::move(vectors), n, n, team);

  const std::vector<double> leverages = basis.leverages(team);
  std::vector<double> means(length), other_means = z.means;
  std::fill(out.errors.begin(), out.errors.end(), 1 / root);
  out.effective_dof = 0;
  for (Index j = 0; j < p; ++j) {
    double outside = 1 - leverages[places[j]];
    if (outside < kLeastOutside) {
      team.poll();
      std::vector<double> axis(length);
      axis[places[j]] = 1;
      outside = basis.outside(std::move(axis));
    }
    out.errors[z.features[j]] = std::sqrt(outside) / root;
    out.effective_dof += leverages[places[j]];
    means[places[j]] = std::exchange(other_means[z.features[j]], 0);
  }
  if (!fit_intercept) return;
  out.intercept_error = std::sqrt(1 / z.weight + basis.outside(std::move(means)) / alpha);
  for (const double mean : other_means) out.intercept_error = std::hypot(out.intercept_error, mean / root);
}

// Whether a coefficient or the intercept may be identified: only if its axis, or the means, lie in Z's span.
bool may_identify(const CentredRows& z, bool fit_intercept, Index rank, Team& team) {
  const Index n = z.count, p = static_cast<Index>(z.features.size());
  if (p <= n) return true;
  std::vector<double> vectors(n * p), means(p);
  for (Index j = 0; j < p; ++j) {
    for (Index i = 0; i < n; ++i) vectors[i * p + j] = z.values[j * n + i] / z.sizes[j];
    means[j] = z.means[z.features[j]] / z.sizes[j];
  }
  Basis basis(std::move(vectors), n, rank, team);
  const std::vector<double> leverages = basis.leverages(team);
  const double allowed = kLeastOutside * dot(means.data(), means.data(), p) + 1e-20 / z.weight;
  return *std::max_element(leverages.begin(), leverages.end()) > 1 - kLeastOutside ||
         (fit_intercept && basis.outside(means) <= allowed);
}

// From the Gram matrix of the features that vary.
void add_classical(const Rows& rows, const CentredRows& z, bool fit_intercept, Statistics& out, Team& team) {
  Rows varying = rows;
  varying.x.cols = static_cast<Index>(z.features.size());
  varying.x.columns.clear();
  std::vector<double> other_means = z.means;
  // An indicator is no column without the rest of its variable.
  std::vector<double> indicators(rows.count() * varying.x.cols);
  for (const Index j : z.features) {
    double* const room = &indicators[rows.count() * varying.x.columns.size()];
    const Column& column = rows.x.columns[j];
    if (column.places) column.read(0, rows.count(), room);
    varying.x.columns.push_back(column.places ? view_matrix(room, rows.count(), 1, 1).columns[0] : column);
    other_means[j] = 0;
  }
  Statistics found;
  found.intercept_error = 1 / std::sqrt(z.weight);
  if (varying.x.cols > 0) {
    const Moments moments = gather_moments(varying, team, true);
    Ladder ladder(moments, nullptr, fit_intercept, team);
    found = describe(ladder, 0);
  }
  for (Index j = 0; j < varying.x.cols; ++j) out.errors[z.features[j]] = found.errors[j];
  // A constant column that is not zero cannot be told from the intercept.
  const bool alone =
      std::all_of(other_means.begin(), other_means.end(), [](double mean) { return mean == 0; });
  if (fit_intercept && alone) out.intercept_error = found.intercept_error;
}

}  // namespace

Statistics wide_statistics(const Rows& rows, double alpha, bool fit_intercept, Index rank, Team& team) {
  constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
  Statistics out;
  out.rank = rank;
  out.effective_dof = static_cast<double>(rank);
  out.errors.assign(rows.x.cols, kUnknown);
  out.intercept_error = fit_intercept ? kUnknown : 0;
  // Without a penalty, there is seldom a degree of freedom left for the noise.
  if (alpha == 0 && rank + fit_intercept == rows.count_positive()) return out;
  require_memory(32.0 * static_cast<double>(rows.count()) * static_cast<double>(rows.x.cols),
                 "a copy of some rows");
  const CentredRows z(rows, fit_intercept);
  if (alpha > 0) {
    add_posterior(z, alpha, fit_intercept, out, team);
  } else if (may_identify(z, fit_intercept, rank, team)) {
    add_classical(rows, z, fit_intercept, out, team);
  }
  return out;
}

}  // namespace fastls
