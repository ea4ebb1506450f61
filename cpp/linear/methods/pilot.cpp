#include "linear/methods/pilot.hpp"

#include "linear/moments/plan.hpp"
#include "linear/solve/factored_system.hpp"

namespace fastls {
namespace {

// With this many rows for each column, a sample's condition is within a few times that of the table.
constexpr Index kRowsForColumn = 3, kSpareRows = 24;
// A pilot takes a tenth of the time of a table with so many times its rows, and of this many nanoseconds.
constexpr Index kLeastStep = 24;
constexpr double kLeastNanoseconds = 150e3;

bool pilot_needs_exact_sums(const Rows& rows, const GramPlan& plan, double alpha, bool fit_intercept) {
  // An odd step is less likely to follow a cycle in the rows.
  const Index p = rows.x.cols, step = rows.count() / (kRowsForColumn * p + kSpareRows) | 1;
  const bool cheap = exact_sums_are_cheap(rows.count(), p, rows.y.cols);
  if (rows.x.sparse || step < kLeastStep || gather_nanoseconds(rows) < kLeastNanoseconds ||
      !(cheap || plan.exact_beats_refining)) {
    return false;
  }
  Team alone(0);
  const Moments moments = gather_moments(every(rows, step), GramPlan(), alone);
  if (moments.rows <= p + 1) return false;
  const FactoredSystem<double> system(moments, alpha / static_cast<double>(step), fit_intercept, alone);
  const double condition = system.factor.condition;
  if (!plan.exact_beats_refining) return condition > kGoodStatistics;
  return condition > kWellConditioned || system.factor.rank < p;
}

}  // namespace

Moments gather_to_solve(const Rows& rows, double alpha, bool fit_intercept, Team& team) {
  GramPlan plan = plan_gram(rows, false);
  plan.exact = plan.exact || pilot_needs_exact_sums(rows, plan, alpha, fit_intercept);
  return gather_moments(rows, plan, team);
}

}  // namespace fastls
