#include "linear/solve/ladder.hpp"

#include <map>

#include "linear/solve/factored_system.hpp"

namespace fastls {
namespace {

// An error in the rss that is a thousandth of the rounding of y itself.
constexpr double kRssFloor = 0x1p-116;
// The error of the rss that exact moments give.
constexpr double kMomentsRssFloor = 0x1p-100;

double work(const Moments& moments) {
  return static_cast<double>(moments.rows) * static_cast<double>(moments.features + 2) *
         static_cast<double>(moments.width());
}

// Whether G alone is so far from singular that float64 moments will tell its rank.
template <class T>
bool clearly_full_rank(const FactoredSystem<T>& system) {
  const auto hidden = [&](const Normal::Feature& f) {
    return f.penalty > 0.5 * system.factor.smallest * f.size;
  };
  return std::none_of(system.normal.features.begin(), system.normal.features.end(), hidden);
}

}  // namespace

void Solution::require_finite() const {
  const auto finite = [](double value) { return std::isfinite(value); };
  if (!std::all_of(coef.begin(), coef.end(), finite) ||
      !std::all_of(intercept.begin(), intercept.end(), finite)) {
    throw std::invalid_argument("the coefficients overflow float64: bring X and y to less extreme units");
  }
}

std::vector<std::pair<double, std::vector<Index>>> group_by_alpha(const std::vector<double>& alphas) {
  std::map<double, std::vector<Index>> groups;
  for (Index t = 0; t < static_cast<Index>(alphas.size()); ++t) groups[alphas[t]].push_back(t);
  return {groups.begin(), groups.end()};
}

bool Ladder::small() const {
  return moments_.exact ? moments_.features <= kSmallFactor : work(moments_) <= kSmall;
}

bool Ladder::exact_is_cheap(double condition) const {
  if (!moments_.exact && !rows_) return false;
  return small() || (condition > kGoodStatistics && !moments_.exact && work(moments_) <= kModerate);
}

// Returns nothing if this precision is not enough.
template <class T>
auto Ladder::attempt(std::vector<Regression>& regressions, double alpha, Statistics* statistics)
    -> std::optional<Outcome> {
  constexpr bool kFloat64 = std::is_same_v<T, double>;
  FactoredSystem<T> system(moments_, alpha, fit_intercept_, team_);
  const double condition = system.factor.condition;
  const bool can_climb = kFloat64 && (rows_ || moments_.exact);
  const bool easy = condition <= kWellConditioned && system.factor.rank == moments_.features;
  if (can_climb &&
      (condition > kRefinable || (!(easy && clearly_full_rank(system)) && exact_is_cheap(condition)))) {
    return std::nullopt;
  }

  const auto on_rows = [this](bool exact) -> Measure {
    return [this, exact](const Regressions& all) {
      measure_residuals(*rows_, moments_.scaling, all, exact, team_);
    };
  };
  const Measure on_moments = [this](const Regressions& all) {
    team_.run(static_cast<Index>(all.size()), [&](Index t, int) { measure_residuals(moments_, *all[t]); });
  };
  if (!system.find_null_space(!can_climb ? Measure() : moments_.exact ? on_moments : on_rows(false))) {
    return std::nullopt;
  }

  Outcome outcome{system.factor.rank, easy, {}};
  Regressions all, lightly, fully, near_perfect;
  for (Regression& r : regressions) {
    outcome.unreachable.push_back(system.keep_reachable(r));
    all.push_back(&r);
  }
  system.start(all);

  // A hundredth of QR's error. The dual's solution is not what the caller sees, so it is taken to the last
  // bit.
  const bool dual = !all.empty() && !all[0]->side.empty();
  const double tolerance = small() || dual ? 0x1p-60 : std::max(1e-14, 0x1p-60 * std::sqrt(condition));
  const auto cancels = [&](const Regression& r, double share) {
    return !dual && r.rss.hi < share * system.magnitude(r);
  };
  if (can_climb) {
    for (Regression* r : all) {
      if (small() || cancels(*r, kFloat64Cancels)) {
        fully.push_back(r);
      } else if (condition * system.intercept_growth(*r) > kWellConditioned) {
        const bool mild = !dual && !moments_.exact && condition <= kMildlyConditioned;
        (mild && system.intercept_growth(*r) <= kWellConditioned ? lightly : fully).push_back(r);
      }
    }
    if (!system.refine(lightly, on_rows(false), tolerance, kRssFloor)) return std::nullopt;
    const bool settled = moments_.exact
                             ? system.refine(fully, on_moments, tolerance, dual ? 1 : kMomentsRssFloor)
                             : system.refine(fully, on_rows(true), tolerance, dual ? 1 : kRssFloor);
    if (!settled) return std::nullopt;
  }
  if (rows_ && moments_.exact) {
    const auto needs_rows = [&](const Regression* r) { return cancels(*r, kExactCancels); };
    std::copy_if(all.begin(), all.end(), std::back_inserter(near_perfect), needs_rows);
    system.refine(near_perfect, on_rows(true), 1, kRssFloor);
  }

  for (Regression& r : regressions) system.minimise_norm(r);
  if (statistics) *statistics = system.statistics();
  return outcome;
}

Ladder::Outcome Ladder::solve(std::vector<Regression>& regressions, double alpha, Statistics* statistics) {
  // An attempt cuts the sides down to what it can reach, and the next must see them whole.
  std::vector<Regression> trial = regressions;
  if (const auto outcome = attempt<double>(trial, alpha, statistics)) {
    regressions = std::move(trial);
    return *outcome;
  }
  if (!moments_.exact) make_exact(*rows_, moments_, team_);
  return *attempt<DoubleDouble>(regressions, alpha, statistics);
}

Solution Ladder::solve(const std::vector<double>& alphas, Statistics* statistics) {
  const Index p = moments_.features, k = moments_.targets;
  const ColumnScaling& scaling = moments_.scaling;
  Solution solution(p, k);
  for (const auto& [alpha, targets] : group_by_alpha(alphas)) {
    team_.poll();
    std::vector<Regression> regressions(targets.size());
    for (std::size_t i = 0; i < targets.size(); ++i) regressions[i].column = moments_.target(targets[i]);
    const Index rank = solve(regressions, alpha, statistics).rank;
    std::vector<Regression> none;
    if (statistics && alpha > 0) statistics->rank = solve(none, 0).rank;

    for (std::size_t i = 0; i < targets.size(); ++i) {
      const Regression& r = regressions[i];
      const Index t = targets[i];
      const int y_exponent = std::ilogb(scaling.scale[r.column]);
      DoubleDouble intercept = r.coef[p] + scaling.shift[r.column] * scaling.scale[r.column];
      for (Index j = 0; j < p; ++j) {
        const bool plain = y_exponent == 0 && scaling.scale[j] == 1;
        solution.coef[j * k + t] =
            plain ? r.coef[j].hi : std::ldexp(r.coef[j].hi, std::ilogb(scaling.scale[j]) - y_exponent);
        intercept -= r.coef[j] * (scaling.shift[j] * scaling.scale[j]);
      }
      solution.intercept[t] = fit_intercept_ ? std::ldexp(intercept.hi, -y_exponent) : 0;
      solution.rss[t] =
          std::ldexp(std::max(r.rss.hi, 0.0), -2 * y_exponent - std::ilogb(scaling.weight_scale));
      solution.rank[t] = alpha == 0 ? rank : Solution::kUnknownRank;
    }
  }
  solution.require_finite();
  return solution;
}

Statistics Ladder::describe(double alpha) {
  std::vector<Regression> none;
  Statistics statistics;
  solve(none, alpha, &statistics);
  if (alpha > 0) statistics.rank = solve(none, 0).rank;
  return statistics;
}

}  // namespace fastls
