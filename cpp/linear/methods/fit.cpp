#include "linear/methods/fit.hpp"

#include <algorithm>

#include "linear/methods/pilot.hpp"
#include "linear/methods/sparse_ridge.hpp"

namespace fastls {
namespace {

// Up to this many columns the primal costs microseconds whatever the rows, and it gives standard errors.
constexpr Index kAlwaysPrimal = 16;
// The standard errors of a wide fit without a penalty need its null space, which takes seconds at this size.
constexpr Index kMostWidePrimal = 1024;
// At this size the factor takes about 0.1 s and, with the sums, 100 MB; past it, iterating is cheaper.
constexpr Index kMostSparsePrimal = 2048;

// Categorical columns stay with the primal while its factor costs less than a few hundred iterations would:
// up to this many columns, whose cube is at most the next figure for each stored value.
constexpr Index kMostCategoricalPrimal = 8192;
constexpr double kCubesForEntry = 7e4;

// With a penalty there is no null space, so the primal is the quicker up to twice as many columns as rows.
bool is_far_wide(Index rows, Index features, bool unpenalised) {
  return features > kAlwaysPrimal && is_wide(unpenalised ? rows : 2 * rows, features);
}

Fit fit_primal(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept) {
  const double least = *std::min_element(alphas.begin(), alphas.end());
  Team team(gather_nanoseconds(rows) + factor_nanoseconds(rows.x.cols));
  Moments moments = gather_to_solve(rows, least, fit_intercept, team);
  if (moments.rows == 0) throw std::invalid_argument("no row has a positive weight");
  if (rows.x.sparse) {
    // The moments are then only for the standard errors.
    Index filled = 0;
    for (Index j = 0; j < moments.features; ++j) filled += moments.sum(j, j).hi > 0;
    if (is_far_wide(moments.rows, filled, least == 0))
      return {Method::primal, fit_dual(rows, alphas, fit_intercept).solution, moments.rows,
              std::move(moments)};
  }
  Ladder ladder(moments, &rows, fit_intercept, team);
  Solution solution = ladder.solve(alphas);
  std::optional<Moments> exact = ladder.release_exact();
  return {Method::primal, std::move(solution), moments.rows, std::move(exact ? *exact : moments)};
}

// In place of a direct fit: the tolerance, the fewest columns, the range of steps that the direct fit's time
// must pay for, and the least alpha beside a column's squares, which bounds the condition.
constexpr double kDirectTolerance = 1e-15, kLeastQuickAlpha = 1e-5;
constexpr Index kLeastQuickColumns = 512, kLeastQuickSteps = 80, kMostQuickSteps = 250;
// Held-out scores have six digits when the gradient is this small beside the residuals.
constexpr double kScoreTolerance = 1e-8;
constexpr Index kMostScoreSteps = 5000;

double iteration_nanoseconds(const Rows& rows) { return 100 * static_cast<double>(rows.x.entries()); }

std::optional<Fit> solve_targets(SparseRidge& ridge, const Rows& rows, const std::vector<double>& alphas,
                                 const SparseRidge::Stop& stop) {
  const Index p = rows.x.cols, k = rows.y.cols;
  require_memory(16.0 * static_cast<double>(p) * static_cast<double>(k), "the coefficients");
  Fit out{Method::iterative, Solution(p, k), ridge.system().counted, {}};
  const bool unpenalised = std::count(alphas.begin(), alphas.end(), 0.0) > 0;
  out.solution.rank.assign(k, unpenalised ? ridge.rank() : Solution::kUnknownRank);
  for (Index t = 0; t < k; ++t) {
    std::vector<double> coef(p);
    const SparseRidge::Outcome found = ridge.solve(rows.y.columns[t], alphas[t], stop, coef.data());
    if (!found.converged) return std::nullopt;
    for (Index j = 0; j < p; ++j) out.solution.coef[j * k + t] = coef[j];
    out.solution.intercept[t] = found.intercept, out.solution.rss[t] = found.rss;
  }
  out.solution.require_finite();
  return out;
}

}  // namespace

Method choose_method(const Table& x, bool unpenalised) {
  const bool wide = is_wide(x.rows, x.cols) && x.cols > kAlwaysPrimal;
  if (x.sparse) {
    if (x.cols > (wide && unpenalised ? kMostWidePrimal : kMostSparsePrimal)) return Method::iterative;
    return is_far_wide(x.rows, x.cols, unpenalised) ? Method::dual : Method::primal;
  }
  if (x.cols <= kMostSparsePrimal) return wide ? Method::dual : Method::primal;
  const Index entries = x.entries();
  const bool many_levels = x.cols - entries / std::max<Index>(x.rows, 1) > kMostSparsePrimal;
  const bool affordable = x.cols <= kMostCategoricalPrimal &&
                          std::pow(x.cols, 3) <= kCubesForEntry * static_cast<double>(entries);
  return many_levels && !affordable ? Method::iterative : wide ? Method::dual : Method::primal;
}

Fit fit(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept) {
  const Method method = choose_method(rows.x, std::count(alphas.begin(), alphas.end(), 0.0) > 0);
  if (method == Method::iterative) return fit_iteratively(rows, alphas, fit_intercept);
  if (method == Method::dual && !rows.x.sparse) return fit_dual(rows, alphas, fit_intercept);
  return fit_primal(rows, alphas, fit_intercept);
}

Fit fit_iteratively(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept) {
  Team team(iteration_nanoseconds(rows));
  SparseRidge ridge(rows, fit_intercept, *std::min_element(alphas.begin(), alphas.end()), team);
  if (std::optional<Fit> found = solve_targets(ridge, rows, alphas, {})) return std::move(*found);
  throw std::invalid_argument(
      "the fit did not converge: the columns of X are too nearly dependent for conjugate gradients, and too "
      "many for a factor. Give a larger alpha, or drop rare or redundant columns");
}

std::optional<Fit> fit_if_iterating_is_quicker(const Rows& rows, const std::vector<double>& alphas,
                                               bool fit_intercept) {
  const double least = *std::min_element(alphas.begin(), alphas.end());
  if (!rows.x.sparse || rows.x.cols < kLeastQuickColumns || least == 0) return std::nullopt;
  if (choose_method(rows.x, false) != Method::primal) return std::nullopt;
  const double step = 2.0 * static_cast<double>((rows.x.entries() + 2 * rows.count()) * rows.y.cols);
  const double steps = (gather_nanoseconds(rows) + factor_nanoseconds(rows.x.cols)) / step;
  if (steps < kLeastQuickSteps) return std::nullopt;
  Team team(iteration_nanoseconds(rows));
  // The direct fit has a wider range, and names whatever is wrong.
  try {
    SparseRidge ridge(rows, fit_intercept, least, team);
    const Index most = static_cast<Index>(std::min<double>(steps, kMostQuickSteps));
    std::optional<Fit> found = solve_targets(ridge, rows, alphas, {kDirectTolerance, 0, most, false});
    const SparseSystem& system = ridge.system();
    const auto bounded = [&](double each) { return kLeastQuickAlpha * each <= least * system.weight_scale; };
    if (std::all_of(system.squares.begin(), system.squares.end(), bounded)) return found;
  } catch (const std::invalid_argument&) {
  }
  return std::nullopt;
}

void iterate_path(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept, double* coef,
                  double* intercept) {
  const Index p = rows.x.cols, k = rows.y.cols, fits = static_cast<Index>(alphas.size());
  Team team(iteration_nanoseconds(rows));
  SparseRidge ridge(rows, fit_intercept, alphas.back(), team);
  std::fill_n(coef, fits * p * k, 0.0);
  std::fill_n(intercept, fits * k, std::numeric_limits<double>::quiet_NaN());
  std::vector<double> last(k * p);
  for (Index a = 0; a < fits; ++a) {
    for (Index t = 0; t < k; ++t) {
      const SparseRidge::Outcome found =
          ridge.solve(rows.y.columns[t], alphas[a], {1e-12, kScoreTolerance, kMostScoreSteps}, &last[t * p]);
      if (!found.converged) return;
      for (Index j = 0; j < p; ++j) coef[(a * p + j) * k + t] = last[t * p + j];
      intercept[a * k + t] = found.intercept;
    }
  }
}

std::vector<double> sparse_column_squares(const Rows& rows, bool fit_intercept) {
  Team team(iteration_nanoseconds(rows));
  SparseSystem system(rows, fit_intercept, 0, team);
  system.set_alpha(0);
  for (double& each : system.squares) each /= system.weight_scale;
  return std::move(system.squares);
}

}  // namespace fastls
