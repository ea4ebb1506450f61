#include "linear/methods/fit.hpp"

#include <algorithm>

#include "linear/methods/pilot.hpp"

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

}  // namespace fastls
