#include "linear/solve/ladder.hpp"

#include <map>

namespace fastls {
namespace {

template <class T>
bool well_conditioned(const FactoredSystem<T>& system) {
  return system.factor.condition <= kWellConditioned && system.factor.rank == system.factor.size;
}

// Whether G alone is so far from singular that float64 moments will tell its rank.
bool clearly_full_rank(const FactoredSystem<double>& system) {
  const auto hidden = [&](const Normal::Feature& f) {
    return f.penalty > 0.5 * system.factor.smallest * f.size;
  };
  return std::none_of(system.normal.features.begin(), system.normal.features.end(), hidden);
}

// Solves for the part of each side that can be reached.
template <class T>
void solve_reachable(const Factorization<T>& factorization, const Regressions& regressions) {
  for (Regression* r : regressions) r->unreachable = factorization.null_space.keep_reachable(*r);
  factorization.system->solve(regressions);
}

}  // namespace

void Solution::require_finite() const {
  const auto finite = [](double value) { return std::isfinite(value); };
  if (!std::all_of(coef.begin(), coef.end(), finite) ||
      !std::all_of(intercept.begin(), intercept.end(), finite)) {
    refuse_overflow();
  }
}

std::vector<std::pair<double, std::vector<Index>>> group_by_alpha(const std::vector<double>& alphas) {
  std::map<double, std::vector<Index>> groups;
  for (Index t = 0; t < static_cast<Index>(alphas.size()); ++t) groups[alphas[t]].push_back(t);
  return {groups.begin(), groups.end()};
}

void Ladder::make_exact() {
  if (moments().exact) return;
  prepared_.reset();
  exact_ = gather_exactly(*rows_, given_, team_);
}

const FactoredSystem<double>& Ladder::prepare(double alpha) {
  if (!prepared_ || prepared_alpha_ != alpha)
    prepared_ = std::make_unique<const FactoredSystem<double>>(moments(), alpha, fit_intercept_, team_);
  prepared_alpha_ = alpha;
  return *prepared_;
}

Measure Ladder::on_rows(bool exact) const {
  return [this, exact](const Regressions& all) {
    measure_residuals(*rows_, moments().scaling, all, exact, team_);
  };
}

Measure Ladder::on_moments() const {
  return [this](const Regressions& all) {
    team_.run(static_cast<Index>(all.size()), [&](Index t, int) { measure_residuals(moments(), *all[t]); });
  };
}

bool Ladder::worth_refining(const FactoredSystem<double>& system) const {
  if (well_conditioned(system) && clearly_full_rank(system)) return true;
  const double condition = system.factor.condition;
  return !(condition > kRefinable) && !prefers_double_double(moments(), condition);
}

// Refines each regression as far as it needs. Returns false if one does not settle.
bool Ladder::refine(const FactoredSystem<double>& system, const Regressions& regressions) const {
  const bool small = is_small(moments()), exact = moments().exact;
  const bool dual = !regressions.empty() && !regressions[0]->has_rss();
  const double tolerance = dual    ? kDualTolerance
                           : small ? kLastBit
                                   : refinement_tolerance(system.factor.condition);
  Regressions in_float64, exactly;
  for (Regression* r : regressions) {
    const Refinement need = small ? Refinement::exact : system.refinement_for(*r);
    if (need == Refinement::none) continue;
    (need == Refinement::float64 && !exact && !dual ? in_float64 : exactly).push_back(r);
  }
  if (exact) return system.refine(exactly, on_moments(), tolerance, kMomentsRssFloor);
  return system.refine(in_float64, on_rows(false), tolerance, kRowsRssFloor) &&
         system.refine(exactly, on_rows(true), tolerance, kRowsRssFloor);
}

// Rungs 1 and 2. Returns nothing if they are not enough, and the third is within reach.
auto Ladder::solve_in_float64(std::vector<Regression>& regressions, double alpha) -> std::optional<Outcome> {
  prepare(alpha);
  auto system = std::move(prepared_);
  const bool many = rows_ && !moments().exact && system->factor.condition > kWellConditioned &&
                    has_many_targets(static_cast<Index>(regressions.size()), moments().features);
  if (many || (can_climb() && !worth_refining(*system))) {
    // Exact sums alone may be enough, and a large factor in double-double costs more than they do.
    if (moments().exact || moments().features <= kSmallFactor || system->factor.condition > kRefinable)
      return std::nullopt;
    system.reset();
    make_exact();
    return solve_in_float64(regressions, alpha);
  }
  const Measure verify = moments().exact ? on_moments() : rows_ ? on_rows(false) : Measure();
  std::optional<NullSpace<double>> null_space = NullSpace<double>::find(*system, verify);
  if (!null_space) return std::nullopt;
  Factorization<double> factorization{std::move(system), std::move(*null_space)};

  // Solving cuts the sides down to what this factor can reach, and the next rung must see them whole.
  std::vector<Regression> trial = regressions;
  solve_reachable(factorization, pointers_to(trial));
  if (can_climb() && !refine(*factorization.system, pointers_to(trial))) return std::nullopt;
  regressions = std::move(trial);
  return finish(std::move(factorization), pointers_to(regressions), alpha);
}

auto Ladder::solve_in_double_double(std::vector<Regression>& regressions, double alpha) -> Outcome {
  make_exact();
  auto system = std::make_unique<const FactoredSystem<DoubleDouble>>(moments(), alpha, fit_intercept_, team_);
  NullSpace<DoubleDouble> null_space = *NullSpace<DoubleDouble>::find(*system, Measure());
  Factorization<DoubleDouble> factorization{std::move(system), std::move(null_space)};
  solve_reachable(factorization, pointers_to(regressions));
  return finish(std::move(factorization), pointers_to(regressions), alpha);
}

template <class T>
auto Ladder::finish(Factorization<T> factorization, const Regressions& regressions, double alpha) -> Outcome {
  const FactoredSystem<T>& system = *factorization.system;
  // Even exact moments cannot give the rss of a fit that is nearly perfect.
  Regressions near_perfect;
  for (Regression* r : regressions) {
    if (rows_ && moments().exact && system.rss_share(*r) < kExactCancels) near_perfect.push_back(r);
  }
  system.refine(near_perfect, on_rows(true), 1, kRowsRssFloor);
  Outcome outcome{system.factor.rank, {}};
  if (can_climb() && system.factor.rank < system.factor.size)
    outcome.doubtful =
        factorization.null_space.explaining(regressions, moments().exact ? on_moments() : on_rows(false));
  for (Regression* r : regressions) factorization.null_space.minimise_norm(*r);

  last_.emplace(std::move(factorization));
  last_alpha_ = alpha;
  return outcome;
}

Ladder::Outcome Ladder::solve(std::vector<Regression>& regressions, double alpha) {
  last_.reset();
  const std::optional<Outcome> outcome = solve_in_float64(regressions, alpha);
  return outcome ? *outcome : solve_in_double_double(regressions, alpha);
}

const AnyFactorization& Ladder::factorization(double alpha) {
  std::vector<Regression> none;
  if (!last_ || last_alpha_ != alpha) solve(none, alpha);
  return *last_;
}

const AnyFactorization& Ladder::factorization_for_errors(double alpha) {
  const auto* const rounded = std::get_if<Factorization<double>>(&factorization(alpha));
  if (rounded && can_climb() && rounded->system->factor.condition > kPoorStatistics) {
    std::vector<Regression> none;
    solve_in_double_double(none, alpha);
  }
  return *last_;
}

// Returns whether that changes anything.
bool Ladder::take_as_exact(const std::vector<Index>& features) {
  if (std::none_of(features.begin(), features.end(), [&](Index j) { return moments().epsilon[j] > 0; }))
    return false;
  last_.reset();
  prepared_.reset();
  make_exact();
  if (!exact_) exact_ = given_;
  for (const Index j : features) exact_->epsilon[j] = 0;
  return true;
}

Solution Ladder::solve(const std::vector<double>& alphas) {
  const Index p = given_.features, k = given_.targets;
  Solution solution(p, k);
  for (const auto& [alpha, targets] : group_by_alpha(alphas)) {
    team_.poll();
    std::vector<Regression> regressions(targets.size());
    for (std::size_t i = 0; i < targets.size(); ++i) regressions[i].column = given_.target(targets[i]);
    const auto [rank, doubtful] = solve(regressions, alpha);
    solution.doubtful.insert(solution.doubtful.end(), doubtful.begin(), doubtful.end());
    const ColumnScaling& scaling = moments().scaling;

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
      const bool interpolates = alpha == 0 && rank + fit_intercept_ == given_.rows;
      solution.rss[t] = interpolates ? 0
                                     : std::ldexp(std::max(r.rss.hi, 0.0),
                                                  -2 * y_exponent - std::ilogb(scaling.weight_scale));
      solution.rank[t] = alpha == 0 ? rank : Solution::kUnknownRank;
    }
  }
  if (take_as_exact(solution.doubtful)) return solve(alphas);
  solution.require_finite();
  return solution;
}

}  // namespace fastls
