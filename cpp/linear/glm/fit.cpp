#include "linear/glm/fit.hpp"

#include "kernels/vectors.hpp"
#include "linear/glm/densities.hpp"
#include "linear/glm/separation.hpp"
#include "linear/solve/ladder.hpp"

namespace fastls::glm {
namespace {

// Iterating takes about this many passes for each Hessian that it saves, if the fit is well conditioned.
constexpr double kPassesForHessian = 40;
// If it is not, the Hessian takes over once iterating has cost so many of them.
constexpr double kPatience = 8;
// The most coefficients that a Hessian is formed for: 800 MB, and some seconds to factor.
constexpr Index kMostFactored = 4096;
// θ has converged once a round moves it by less than this many standard errors.
constexpr double kThetaConverged = 1e-6;
constexpr int kMostRounds = 200;

// Rough times on one thread, in nanoseconds.
struct Costs {
  double pass, hessian;

  Costs(const Table& x, Index classes) {
    const auto n = static_cast<double>(x.rows), k = static_cast<double>(classes);
    const double width = static_cast<double>(x.entries()) / n;
    double dense = 0;
    for (const Column& column : x.columns) dense += !column.places;
    const double sparse = width - dense;
    pass = 2000 + n * (dense * (0.6 + k / 16) + sparse * (1.2 + k / 4) + 4 * k);
    const double gram = n * (6 + width + dense * dense / 40 + sparse * (sparse + dense / 4));
    hessian =
        static_cast<double>(pair_count(classes)) * (gram + 1e4 + 10 * square(static_cast<double>(x.cols))) +
        factor_nanoseconds(x.cols * classes);
  }

  double hessian_passes() const { return hessian / pass; }
};

Vector shift_of(const Rows& rows, bool fit_intercept) {
  return fit_intercept ? typical_values(rows) : Vector(rows.x.cols);
}

// The coefficients of a constant.
Vector start_of(const Model& model, Index features) {
  const Index classes = model.family.classes;
  Vector coef((features + 1) * classes);
  double* const intercepts = &coef[features * classes];
  for (Index k = 0; k < classes && model.fit_intercept; ++k)
    intercepts[k] = model.family.link_of(model.means[k]);
  const double mean =
      classes > 1 ? std::accumulate(intercepts, intercepts + classes, 0.0) / static_cast<double>(classes) : 0;
  for (Index k = 0; k < classes; ++k) intercepts[k] -= mean;
  return coef;
}

// Where a constant may be far from the optimum, or outside the link's range.
bool needs_guess(const Model& model, bool by_row) {
  const Family& family = model.family;
  const bool positive = family.distribution == Distribution::tweedie &&
                        !(family.is_tweedie(0) && family.link == Link::identity);
  return positive && model.means[0] > 0 && (by_row || !model.fit_intercept);
}

void add_fit(Newton& newton, const Likelihood& likelihood, Penalty penalty, Path& path) {
  const Index classes = likelihood.family.classes, p = likelihood.features();
  if (newton.minimise(penalty) == Ending::separated)
    path.divergence.assign(newton.step().begin(), newton.step().begin() + p * classes);
  Vector coef = newton.optimum();
  std::vector<DoubleDouble> intercepts(coef.begin() + p * classes, coef.end());
  DoubleDouble mean = 0.0;
  for (Index k = 0; k < classes; ++k) {
    for (Index j = 0; j < p; ++j) {
      if (likelihood.shift[j] != 0)
        intercepts[k] -= DoubleDouble(coef[j * classes + k]) * likelihood.shift[j];
    }
    if (classes > 1) mean += intercepts[k] * (1 / static_cast<double>(classes));
  }
  for (Index k = 0; k < classes; ++k) coef[p * classes + k] = (intercepts[k] - mean).hi;
  path.coef.insert(path.coef.end(), coef.begin(), coef.end());
  path.steps.push_back(newton.steps() + 1);
}

// The loss of the best constant.
double null_loss(const RowLikelihood& whole, const Model& model, double constant) {
  const Rows rows{{whole.rows.count(), 0, {}, std::nullopt}, whole.rows.y, whole.rows.weights};
  RowLikelihood likelihood(rows, whole.offset, whole.family, model.fit_intercept, {}, false, whole.team);
  Newton newton(likelihood, factored_curvature(likelihood, 1, whole.team), {constant}, false);
  if (model.fit_intercept && std::isfinite(newton.start_loss())) newton.minimise({0, 0});
  return newton.point().totals.loss;
}

// What the offsets add to a constant: under a log link, the logarithm of the mean exposure.
double typical_offset(const RowLikelihood& likelihood) {
  const Index n = likelihood.rows.count();
  Vector offsets(n), weights(n, 1.0);
  likelihood.offset->read(0, n, offsets.data());
  if (likelihood.rows.weights) likelihood.rows.weights->read(0, n, weights.data());
  if (likelihood.family.link == Link::inverse) return *std::min_element(offsets.begin(), offsets.end());
  const bool log = likelihood.family.link == Link::log;
  const double top = log ? *std::max_element(offsets.begin(), offsets.end()) : 0;
  for (Index i = 0; log && i < n; ++i) offsets[i] = std::exp(offsets[i] - top);
  const double mean =
      dot(offsets.data(), weights.data(), n) / std::accumulate(weights.begin(), weights.end(), 0.0);
  return log ? top + std::log(mean) : mean;
}

Path fit_rows(const Rows& rows, const Model& model, const Penalties& penalties) {
  const Index classes = model.family.classes, size = (rows.x.cols + 1) * classes;
  const Costs costs(rows.x, classes);
  Team team(2 * costs.pass + (size <= kMostFactored ? costs.hessian : 0));
  RowLikelihood likelihood(rows, std::nullopt, model.family, model.fit_intercept,
                           shift_of(rows, model.fit_intercept), false, team);
  const auto [l1, l2] = penalties[0];
  const double passes = costs.hessian_passes(),
               patience = size > kMostFactored ? HUGE_VAL : kPatience * passes;
  // Without a penalty the Hessian may be singular, and only its factor gives the minimum norm.
  const bool factors = size <= kMostFactored && (passes <= kPassesForHessian || (l1 == 0 && l2 == 0));
  const auto factored = [&] { return factored_curvature(likelihood, passes, team); };
  Newton newton(likelihood,
                factors  ? factored()
                : l1 > 0 ? coordinate_curvature(likelihood)
                         : conjugate_curvature(likelihood),
                start_of(model, rows.x.cols), false);
  newton.on_step = [&] {
    model.on_step();
    if (newton.curvature().passes > patience) newton.set_curvature(factored());
  };
  if (needs_guess(model, false)) newton.try_guess(likelihood, model.means[0], {l1, l2});
  Path path;
  for (const auto& penalty : penalties) {
    newton.curvature().passes = 0;
    add_fit(newton, likelihood, {penalty.first, penalty.second}, path);
  }
  return path;
}

}  // namespace

std::vector<Path> fit_paths(const std::vector<Job>& jobs) {
  double nanoseconds = 0;
  for (const Job& job : jobs)
    nanoseconds +=
        4 * Costs(job.rows.x, job.model.family.classes).pass * static_cast<double>(job.penalties.size());
  std::vector<Path> paths(jobs.size());
  Team team(nanoseconds);
  team.run(static_cast<Index>(jobs.size()),
           [&](Index j, int) { paths[j] = fit_rows(jobs[j].rows, jobs[j].model, jobs[j].penalties); });
  return paths;
}

Path fit_path(Likelihood& likelihood, const Model& model, const Penalties& penalties) {
  Team team(factor_nanoseconds(likelihood.features() * model.family.classes));
  Newton newton(likelihood, factored_curvature(likelihood, 0, team), start_of(model, likelihood.features()),
                false);
  newton.on_step = model.on_step;
  Path path;
  for (const auto& [l1, l2] : penalties) add_fit(newton, likelihood, {l1, l2}, path);
  return path;
}

std::vector<Moments> evaluate_chunk(const Rows& rows, const Family& family, const Vector& shift,
                                    Point& point) {
  // Sparse and categorical columns are not shifted as they are read, so the intercepts make up for it.
  const Index p = rows.x.cols, classes = family.classes;
  Vector own = shift;
  for (Index j = 0; j < p; ++j) own[j] = rows.x.sparse || rows.x.columns[j].places ? 0 : shift[j];
  for (Index a = 0; a < p * classes; ++a)
    point.coef[p * classes + a % classes] -= (shift[a / classes] - own[a / classes]) * point.coef[a];
  Team team(Costs(rows.x, classes).hessian);
  RowLikelihood likelihood(rows, std::nullopt, family, true, own, false, team);
  likelihood.evaluate(point);
  for (Index a = 0; a < p * classes; ++a)
    point.gradient[a] -= (shift[a / classes] - own[a / classes]) * point.gradient[p * classes + a % classes];
  // A step that is about to be refused still owes moments that can be added.
  if (!std::isfinite(point.totals.loss + point.totals.curvature))
    std::fill(likelihood.curvature.begin(), likelihood.curvature.end(), 1.0);
  std::vector<Moments> hessian;
  for (Index l = 1; l < std::max<Index>(classes, 2); ++l) {
    for (Index k = 0; k < l; ++k) hessian.push_back(likelihood.hessian(k, l));
  }
  return hessian;
}

Optimum maximise_likelihood(const Rows& rows, std::optional<Column> offset,
                            const std::vector<effects::Factor>& factors, const Model& given,
                            const Vector& earlier, double* response, double* information) {
  const bool by_row = !factors.empty(), counts = given.family.distribution == Distribution::negative_binomial;
  const Family poisson{Distribution::tweedie, Link::log, 1};
  Model model = given;
  if (counts) model.family = poisson;
  const Costs costs(rows.x, 1);
  Team team(2 * costs.pass + costs.hessian + (by_row ? 50.0 * static_cast<double>(rows.count()) : 0));
  RowLikelihood likelihood(rows, offset, model.family, model.fit_intercept,
                           shift_of(rows, model.fit_intercept), by_row, team);
  Vector start = start_of(model, rows.x.cols);
  if (offset && model.fit_intercept) start.back() -= typical_offset(likelihood);
  const double constant = start.back();
  if (by_row) start.assign(rows.count(), constant);
  Newton newton(likelihood,
                by_row ? absorbed_curvature(likelihood, factors)
                       : factored_curvature(likelihood, costs.hessian_passes(), team),
                std::move(start), by_row);
  SeparationSearch search(likelihood, newton);
  newton.on_step = model.on_step;
  // Under a canonical link, the caller's step of Fisher's scoring is Newton's.
  newton.finished_later = given.family.link == Link::logit || given.family.is_tweedie(1);
  newton.on_crawl = [&] { return search.find(false); };
  // What the shifts add to the intercept. They depend on the weights, so `earlier` has none.
  const auto shifted = [&](const Vector& coef) {
    return by_row ? 0 : dot(coef.data(), likelihood.shift.data(), rows.x.cols);
  };
  if (Vector coef = earlier; coef.size() == newton.point().coef.size()) {
    coef.back() += shifted(coef);
    newton.try_point(coef);
  } else if (needs_guess(model, by_row)) {
    newton.try_guess(likelihood, model.means[0], {0, 0});
  }

  Optimum out;
  const Ending ending = newton.minimise({0, 0});
  out.steps = newton.steps() + 1;
  if (search.combination.empty() && (newton.point().totals.extreme > 0 || newton.ended_slowly())) {
    if (ending == Ending::optimum) newton.take_fresh_step({0, 0});
    search.find(true);
  }
  out.separation = std::move(search.combination);
  if (!out.separation.empty()) {
    out.reached = newton.point().coef;
    out.reached.back() -= shifted(out.reached);
    return out;
  }
  if (ending == Ending::separated)
    throw std::invalid_argument(
        "the fit did not converge: some rows are separated to within the rounding of their columns");

  // θ and the means are nearly independent, so taking turns converges quickly.
  out.theta = HUGE_VAL;
  for (int round = 0; counts; ++round) {
    const Theta theta = best_theta(likelihood, likelihood.fitted(newton.optimum()), out.theta);
    if (std::isinf(out.theta) && std::isinf(theta.value)) break;
    if (round == kMostRounds)
      throw std::invalid_argument("the negative binomial's dispersion did not converge");
    out.theta = theta.value;
    likelihood.family =
        std::isinf(out.theta) ? poisson : Family{Distribution::negative_binomial, Link::log, out.theta};
    newton.evaluate_again();
    newton.minimise({0, 0});
    out.steps += newton.steps() + 1;
    if (theta.moved < kThetaConverged || std::isinf(out.theta)) break;
  }
  likelihood.working_rows(newton.optimum(), response, information);
  const Goodness goodness = goodness_of(likelihood, newton.point().totals.loss);
  out.deviance = goodness.deviance, out.log_likelihood = goodness.log_likelihood;
  out.null_deviance = 2 * ((offset || counts ? null_loss(likelihood, model, constant) : newton.start_loss()) -
                           goodness.excess);
  return out;
}

Index drop_separated_levels(const Column& y, Index rows, const Family& family,
                            const std::vector<effects::Factor>& factors, std::uint8_t* kept) {
  // A row has the bit of its side, or none once it is dropped. A level has those of its rows.
  constexpr std::uint8_t kLow = 1, kHigh = 4;
  std::vector<std::uint8_t> sides(rows), levels;
  for (Index first = 0; first < rows; first += kMostPanelRows) {
    double values[kMostPanelRows];
    const Index count = std::min(kMostPanelRows, rows - first);
    y.read(first, count, values);
    for (Index i = 0; i < count; ++i)
      sides[first + i] = static_cast<std::uint8_t>((kept[first + i] != 0) << (family.side(values[i]) + 1));
  }
  const auto separates = [](std::uint8_t level) { return level == kLow || level == kHigh; };
  Team team(0);
  Index dropped = 0;
  for (std::size_t f = 0, quiet = 0; quiet < factors.size(); f = (f + 1) % factors.size(), ++quiet) {
    team.poll();
    if (!factors[f].constant) continue;
    const std::int32_t* const codes = factors[f].codes;
    levels.assign(factors[f].levels, 0);
    for (Index i = 0; i < rows; ++i) levels[codes[i]] |= sides[i];
    if (std::none_of(levels.begin(), levels.end(), separates)) continue;
    for (Index i = 0; i < rows; ++i) {
      if (separates(levels[codes[i]]) && sides[i]) sides[i] = kept[i] = 0, ++dropped;
    }
    quiet = 0;
  }
  return dropped;
}

}  // namespace fastls::glm
