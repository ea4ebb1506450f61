// Conjugate gradients on (XcᵀW Xc + αI) β = XcᵀW yc, where the centring of a sparse X is never carried out:
// Xc v = X v − meansᵀv.
#include <algorithm>
#include <string>
#include <tuple>

#include "kernels/vectors.hpp"
#include "linear/methods/compressed.hpp"
#include "linear/methods/fit.hpp"
#include "runtime/memory.hpp"
#include "runtime/random.hpp"

namespace fastls {
namespace {

using Vector = std::vector<double>;

// The preconditioned residual's share of its start. A singular system diverges soon after 1e-14.
constexpr double kTolerance = 1e-12;
// Enough for a scaled X whose condition is a few hundred.
constexpr int kMostIterations = 5000;
// Below this, a sum of squares has terms that are no longer normal numbers.
constexpr double kLeastSquares = 1e-290;
// A null direction keeps a standard normal part of a planted vector, whose square is below this once in
// 10,000.
constexpr double kRecovered = 1e-8;
// A column's zeros count if they have over this share of the weight. Less may be the rounding of two sums.
constexpr double kLeastZeroWeight = 1e-12;
// A chunk's entries for each column, to hide the merge of its p sums; and the fewest that repay a task.
constexpr Index kEntriesPerColumn = 8, kFewestEntries = 65536;

double dot(const Vector& a, const Vector& b) {
  return fastls::dot(a.data(), b.data(), static_cast<Index>(a.size()));
}

// The power of two that brings a column's largest value among the rows that count near 1. The iteration takes
// squares and products of y and the weights, which in the caller's units may overflow or vanish.
double unit_scale(const Column& column, const Rows& rows) {
  double largest = 0;
  for (Index i = 0; i < rows.count(); ++i) {
    if (!rows.weights || (*rows.weights)[i] > 0) largest = std::max(largest, std::abs(column[i]));
  }
  return unit_for(largest);
}

// y · scale − level.
struct Target {
  const Column& y;
  double scale, level;
};

class Problem {
 public:
  // `rounding` is, for each column, what its root mean square about the mean must exceed to count.
  Problem(const Rows& rows, bool fit_intercept, const Vector& rounding, Team& team)
      : means(rows.x.cols),
        squares(rows.x.cols),
        weight_scale(rows.weights ? unit_scale(*rows.weights, rows) : 1),
        rows_(rows),
        x_(*rows.x.sparse),
        team_(team),
        workers_(team.size()) {
    const Index p = rows.x.cols, chunk_entries = std::max(kEntriesPerColumn * p, kFewestEntries);
    for (Index i = 0; i < rows.count(); ++i) {
      if (i == 0 || x_.starts[i] - x_.starts[bounds_.back()] >= chunk_entries) bounds_.push_back(i);
      total_weight += weight(i);
      counted += weight(i) > 0;
    }
    bounds_.push_back(rows.count());
    if (fit_intercept) {
      means = column_sums([](Index, double x) { return x; });
      for (double& mean : means) mean /= total_weight;
    }
    const Vector stored = column_sums([](Index, double) { return 1.0; });
    squares = column_sums([&](Index j, double x) { return (x - means[j]) * (x - means[j]); });
    refuse_vanished_columns(stored);
    // The means are plain sums, whose own rounding grows with the rows.
    const double spacing = 0x1p-53 * std::sqrt(static_cast<double>(counted)) * 16;
    for (Index j = 0; j < p; ++j) {
      const double offset = means[j] * means[j];
      if (total_weight - stored[j] > kLeastZeroWeight * total_weight)
        squares[j] += (total_weight - stored[j]) * offset;
      if (!std::isfinite(squares[j])) throw NotFinite();
      if (squares[j] <= total_weight * square(std::max(spacing * std::abs(means[j]), rounding[j])))
        squares[j] = 0;
    }
  }

  double weight(Index i) const { return rows_.weights ? (*rows_.weights)[i] * weight_scale : 1; }

  // XcᵀW r and Σ w r², for r = Xc v − target; without one, r = Xc v.
  std::pair<Vector, double> gradient(const Vector& v, const Target* target = nullptr) {
    const Index p = rows_.x.cols;
    const double shift = dot(means, v);
    Vector out = over_rows(2, [&](Index i, Index start, const double* x, Index count, double* sums) {
      double r = target ? target->level - target->y[i] * target->scale - shift : -shift;
      for (Index e = 0; e < count; ++e) r += x[e] * v[x_.columns[start + e]];
      const double wr = weight(i) * r;
      for (Index e = 0; e < count; ++e) sums[x_.columns[start + e]] += wr * x[e];
      sums[p] += wr;
      sums[p + 1] += wr * r;
    });
    const double rss = out[p + 1];
    for (Index j = 0; j < p; ++j) out[j] = squares[j] > 0 ? out[j] - means[j] * out[p] : 0;
    out.resize(p);
    return {std::move(out), rss};
  }

  // The best iterate, and whether it met the tolerance. Only without scaling does it stay in the row space.
  std::pair<Vector, bool> solve(Vector residual, double alpha, bool scaled) {
    const Index p = rows_.x.cols;
    Vector solution(p), best(p), direction(p), preconditioned(p);
    double first = 0, previous = 0, lowest = 0;
    for (int iteration = 0; iteration < kMostIterations; ++iteration) {
      double size = 0;
      for (Index j = 0; j < p; ++j) {
        const double jacobi = squares[j] > 0 ? residual[j] / (squares[j] + alpha) : 0;
        preconditioned[j] = scaled ? jacobi : residual[j];
        size += jacobi * residual[j];
      }
      if (iteration == 0) first = lowest = size;
      if (size <= kTolerance * kTolerance * first) return {solution, true};
      if (size < lowest) {
        lowest = size;
        best = solution;
      }
      const double current = dot(residual, preconditioned), carry = iteration > 0 ? current / previous : 0;
      previous = current;
      for (Index j = 0; j < p; ++j) direction[j] = preconditioned[j] + carry * direction[j];
      Vector image = gradient(direction).first;
      add_multiple(image.data(), alpha, direction.data(), p);
      const double curvature = dot(direction, image);
      if (!(curvature > 0)) break;
      add_multiple(solution.data(), current / curvature, direction.data(), p);
      add_multiple(residual.data(), -current / curvature, image.data(), p);
    }
    return {best, false};
  }

  // The number of non-constant columns if they are independent: only then is a random vector recovered.
  Index rank_if_full() {
    const Index p = rows_.x.cols, varying = p - std::count(squares.begin(), squares.end(), 0.0);
    if (varying > counted) return Solution::kUnknownRank;
    Random random(0);
    Vector planted(p);
    for (Index j = 0; j < p; ++j) planted[j] = squares[j] > 0 ? random.normal() / std::sqrt(squares[j]) : 0;
    const Vector found = solve(gradient(planted).first, 0, true).first;
    double missed = 0;
    for (Index j = 0; j < p; ++j) missed += (found[j] - planted[j]) * (found[j] - planted[j]) * squares[j];
    return missed < kRecovered ? varying : Solution::kUnknownRank;
  }

  Vector means, squares;  // Σ w (x − mean)² is zero for a column that is constant to within rounding.
  double weight_scale, total_weight = 0;
  Index counted = 0;

 private:
  struct Worker {
    Vector sums, values;
  };

  // A column whose squares underflow would pass for a constant one.
  void refuse_vanished_columns(const Vector& stored) {
    const auto vanished = [&](Index j) {
      return stored[j] > 0 && squares[j] + means[j] * means[j] * total_weight < kLeastSquares;
    };
    bool any = false;
    for (Index j = 0; j < rows_.x.cols; ++j) any |= vanished(j);
    if (!any) return;
    const Vector filled = column_sums([](Index, double x) { return x != 0; });
    for (Index j = 0; j < rows_.x.cols; ++j) {
      if (!vanished(j) || filled[j] == 0) continue;
      throw std::invalid_argument("column " + std::to_string(j) +
                                  " of the sparse X is too small to square in float64: rescale it");
    }
  }

  // Calls add(row, its first entry, its values, their count, sums) for every row; there are p + `extra` sums.
  template <class Add>
  Vector over_rows(Index extra, Add add) {
    Vector total(rows_.x.cols + extra);
    team_.reduce(
        static_cast<Index>(bounds_.size()) - 1,
        [&](Index chunk, int id) {
          Worker& worker = workers_[id];
          worker.sums.assign(total.size(), 0);
          worker.values.resize(rows_.x.cols);
          for (Index i = bounds_[chunk]; i < bounds_[chunk + 1]; ++i) {
            const Index start = x_.starts[i], count = x_.starts[i + 1] - start;
            x_.values.read(start, count, worker.values.data());
            add(i, start, worker.values.data(), count, worker.sums.data());
          }
        },
        [&](Index, int id) {
          add_multiple(total.data(), 1.0, workers_[id].sums.data(), static_cast<Index>(total.size()));
        });
    return total;
  }

  // Σ w · term(j, x) over each column's stored entries.
  template <class Term>
  Vector column_sums(Term term) {
    return over_rows(0, [&](Index i, Index start, const double* x, Index count, double* sums) {
      const double w = weight(i);
      for (Index e = 0; e < count; ++e) sums[x_.columns[start + e]] += w * term(x_.columns[start + e], x[e]);
    });
  }

  const Rows& rows_;
  const SparseRows& x_;
  Team& team_;
  std::vector<Index> bounds_;
  std::vector<Worker> workers_;
};

}  // namespace

Fit fit_iteratively(const Rows& given, const std::vector<double>& alphas, bool fit_intercept) {
  const Index p = given.x.cols, k = given.y.cols;
  Team team(100 * static_cast<double>(given.x.entries()));
  require_memory(8.0 * static_cast<double>(p) * static_cast<double>(12 + 2 * team.size() + 2 * k),
                 "the coefficients");
  const bool unpenalised = std::count(alphas.begin(), alphas.end(), 0.0) > 0;
  const Vector offsets = fit_intercept ? far_offsets(given) : Vector(p);
  const bool shifted = std::count(offsets.begin(), offsets.end(), 0.0) < p;
  Vector rounding = shifted && unpenalised ? given.x.epsilons() : Vector(p);
  for (Index j = 0; j < p; ++j) rounding[j] *= kRoundings * std::abs(offsets[j]);
  std::optional<CompressedRows> copy;
  if (shifted || !given.x.sparse) copy.emplace(given.x, offsets, team);
  const Rows rows{copy ? copy->view() : given.x, given.y, given.weights};
  Problem problem(rows, fit_intercept, rounding, team);
  Fit out{Method::iterative, Solution(p, k), problem.counted, {}};
  const Index rank = unpenalised ? problem.rank_if_full() : Solution::kUnknownRank;

  for (Index t = 0; t < k; ++t) {
    const Column& y = rows.y.columns[t];
    const double scale = unit_scale(y, rows), alpha = alphas[t] * problem.weight_scale;
    DoubleDouble total = 0.0;
    for (Index i = 0; i < rows.count(); ++i) total += problem.weight(i) * y[i] * scale;
    if (!std::isfinite(total.hi)) throw NotFinite();
    const Target target{y, scale, fit_intercept ? total.hi / problem.total_weight : 0};
    Vector side = problem.gradient(Vector(p), &target).first;
    for (double& entry : side) entry = -entry;

    const bool singular = alphas[t] == 0 && rank == Solution::kUnknownRank;
    auto [coef, converged] = problem.solve(side, alpha, !singular);
    if (singular && !converged) {
      std::tie(coef, converged) = problem.solve(side, 0, true);
      out.minimum_norm = false;
    }
    out.converged &= converged;
    for (Index j = 0; j < p; ++j) out.solution.coef[j * k + t] = coef[j] / scale;
    out.solution.intercept[t] = (target.level - dot(problem.means, coef) - dot(offsets, coef)) / scale;
    out.solution.rss[t] = std::ldexp(problem.gradient(coef, &target).second,
                                     -2 * std::ilogb(scale) - std::ilogb(problem.weight_scale));
    out.solution.rank[t] = rank;
  }
  out.solution.require_finite();
  return out;
}

}  // namespace fastls
