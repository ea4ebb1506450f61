#include "linear/methods/fit.hpp"

#include <algorithm>

namespace fastls {
namespace {

// Up to this many columns the primal costs microseconds whatever the rows, and it gives standard errors.
constexpr Index kAlwaysPrimal = 16;
// A wide primal problem without a penalty has a large null space, whose cost is cubic: seconds at this size.
constexpr Index kMostWidePrimal = 1024;
// At this size the factor takes about 0.2 s and the sums 130 MB; past it, iterating is cheaper.
constexpr Index kMostSparsePrimal = 2048;

Fit fit_primal(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept) {
  Team team(gather_nanoseconds(rows));
  Moments moments = gather_moments(rows, team);
  if (moments.rows == 0) throw std::invalid_argument("no row has a positive weight");
  Ladder ladder(moments, &rows, fit_intercept, team);
  Solution solution = ladder.solve(alphas);
  std::optional<Moments> exact = ladder.release_exact();
  return {Method::primal, std::move(solution), moments.rows, std::move(exact ? *exact : moments)};
}

}  // namespace

Method choose_method(const Table& x, bool unpenalised) {
  const bool wide = is_wide(x.rows, x.cols) && x.cols > kAlwaysPrimal;
  if (!x.sparse) return wide ? Method::dual : Method::primal;
  const Index most = wide && unpenalised ? kMostWidePrimal : kMostSparsePrimal;
  return x.cols <= most ? Method::primal : Method::iterative;
}

Fit fit(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept) {
  const Index p = rows.x.cols;
  const Method method = choose_method(rows.x, std::count(alphas.begin(), alphas.end(), 0.0) > 0);
  if (method == Method::iterative) return fit_iteratively(rows, alphas, fit_intercept);
  if (method == Method::dual) {
    if (std::optional<Fit> dual = fit_dual(rows, alphas, fit_intercept)) return std::move(*dual);
    if (p > kMostWidePrimal) {
      throw std::invalid_argument(
          "X has more columns than rows, and its columns' units differ so much that the large ones hide the "
          "small: "
          "with over 1024 columns, bring them to similar scales first");
    }
  }
  return fit_primal(rows, alphas, fit_intercept);
}

}  // namespace fastls
