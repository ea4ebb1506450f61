#include "linear/penalised/net_path.hpp"

#include <atomic>
#include <mutex>

#include "linear/penalised/active_set.hpp"
#include "linear/penalised/gram_quadratic.hpp"
#include "linear/penalised/orthant_descent.hpp"

namespace fastls {
namespace {

// Iterating beats a factor of more features than this, or than twice the entries of a mean column.
constexpr Index kLeastFactored = 256;
// Sparse fits that are only scored iterate to fewer digits, which is the quicker from this many on.
constexpr Index kMostScoredFactored = 48;
// The largest factor, for problems on which the iteration fails: 130 MB, and some seconds.
constexpr Index kMostFactored = 4096;

// An iteration that meets the optimality conditions to this share of l1 has held-out errors of eight digits.
constexpr double kScoredOptimality = 1e-6;

// Gives the quadratic in double-double, or null if there can be none.
using ExactQuadratic = std::function<const Quadratic<DoubleDouble>*(Team&)>;

// One target's fits, from the heaviest penalty down.
class TargetPath {
 public:
  TargetPath(const NetPath& path, Index targets, Index target, double weight_scale, Team& team)
      : path_(path),
        k_(targets),
        target_(target),
        weight_scale_(weight_scale),
        team_(team),
        order_(path.fits) {
    std::iota(order_.begin(), order_.end(), 0);
    std::stable_sort(order_.begin(), order_.end(), [&](Index a, Index b) {
      const Penalty one = path.penalties[a * k_ + target], other = path.penalties[b * k_ + target];
      return std::pair(one.l1, one.l2) > std::pair(other.l1, other.l2);
    });
  }

  NetEnding solve(const Quadratic<double>& rounded, const ExactQuadratic& exact,
                  const ColumnQuadratic<double>* iterable) {
    Index most = rounded.columns.features + 1;
    if (iterable) {
      const Columns& z = iterable->stored();
      most = std::clamp(2 * z.entries() / z.features, kLeastFactored, kMostFactored);
      if (path_.only_scored && z[0].rows) most = kMostScoredFactored;
    }
    if (iterable && path_.start) take_start(rounded.columns);
    // A start with fewer features than a factor can hold saves little.
    if (start_.size() < most && directly(rounded, exact, most) != Ending::too_large) return ending_;
    iterate(*iterable, true);
    if (done_ < path_.fits && directly(rounded, exact, kMostFactored) == Ending::too_large)
      iterate(*iterable, false);
    return ending_;
  }

 private:
  Penalty penalty(Index place) const { return path_.penalties[order_[place] * k_ + target_]; }

  void take_start(const ScaledColumns& columns) {
    for (Index j = 0; j < columns.features; ++j) {
      const double value = path_.start[j * k_ + target_] * (columns.target(target_).unit / columns[j].unit);
      if (std::isnormal(value)) start_.features.push_back(j), start_.values.push_back(value);
    }
  }

  Ending directly(const Quadratic<double>& rounded, const ExactQuadratic& exact, Index most) {
    // Without l1 the promise is QR's accuracy, which takes double-double.
    const Ending ending = penalty(done_).l1 > 0 ? follow(rounded, most) : Ending::imprecise;
    if (ending != Ending::imprecise) return ending;
    if (const Quadratic<DoubleDouble>* const quadratic = exact(team_)) return follow(*quadratic, most);
    ending_ = NetEnding::needs_exact_moments;
    return ending;
  }

  template <class T>
  Ending follow(const Quadratic<T>& quadratic, Index most) {
    ActiveSet<T> set(quadratic, target_, path_.positive, most, team_);
    while (done_ < path_.fits) {
      const Ending ending = set.solve(penalty(done_));
      const Support<T>& u = set.solution();
      if (ending == Ending::too_large) {
        start_ = {u.features, {}};
        for (const T value : u.values) start_.values.push_back(static_cast<double>(value));
        return ending;
      }
      if (ending == Ending::imprecise) {
        if (std::is_same_v<T, double>) return ending;
        ending_ = NetEnding::unconverged;
      }
      record(quadratic.columns, u, set.gradient(), static_cast<double>(set.rss()), set.steps());
    }
    return Ending::optimal;
  }

  // If `may_factor`, it stops before a fit that did not converge and that a factor could hold.
  void iterate(const ColumnQuadratic<double>& quadratic, bool may_factor) {
    std::vector<Penalty> rest;
    for (Index place = done_; place < path_.fits; ++place) rest.push_back(penalty(place));
    const double tolerance = path_.only_scored ? kScoredOptimality : kOptimality;
    descend_orthants(quadratic, target_, path_.positive, tolerance, rest, start_, team_,
                     [&](const Iterate& found) {
                       if (!found.converged && may_factor && found.u.size() < kMostFactored) return false;
                       if (!found.converged) ending_ = NetEnding::unconverged;
                       record(quadratic.columns, found.u, found.gradient, found.rss, found.steps);
                       return true;
                     });
  }

  // Writes the next fit.
  template <class T>
  void record(const ScaledColumns& columns, const Support<T>& u, const Buffer<T>& gradient, double rss,
              Index steps) {
    const ScaledPenalty scaled(columns, target_, penalty(done_));
    const Index fit = order_[done_++], at = fit * k_ + target_;
    const int y_exponent = std::ilogb(columns.target(target_).unit);
    const double noise = ActiveSet<T>::kFloor * magnitude_of(columns, target_, u);
    DoubleDouble intercept = columns.target(target_).mean;
    for (Index i = 0; i < u.size(); ++i) {
      const Index j = u.features[i];
      const double value = static_cast<double>(u.values[i]), norm = columns[j].norm;
      // A feature that the optimum leaves exactly on its bound may be active, with nothing but rounding.
      if (std::abs(value) * (norm + scaled.l2(j) / norm) <= noise) continue;
      const double coef = std::ldexp(value, std::ilogb(columns[j].unit) - y_exponent);
      path_.coef[(fit * columns.features + j) * k_ + target_] = coef;
      intercept -= columns[j].mean * u.values[i];
      if (!std::isfinite(coef)) intercept = HUGE_VAL;
    }
    path_.intercept[at] = std::ldexp(intercept.hi, -y_exponent);
    if (!std::isfinite(path_.intercept[at])) refuse_overflow();
    rss = std::max(rss, 0.0);
    path_.rss[at] = std::ldexp(rss, -2 * y_exponent - std::ilogb(weight_scale_));
    path_.duality_gap[at] =
        std::ldexp(duality_gap(scaled, u, gradient, rss) / columns.weight, -2 * y_exponent);
    path_.steps[at] = steps;
  }

  // With h = g − l2·u, and s ≤ 1 such that |s·h| ≤ l1: ½ (1 − s)² (rss + Σ l2 u²) + Σ (l1 |u| − s·h·u).
  template <class T>
  double duality_gap(const ScaledPenalty& scaled, const Support<T>& u, const Buffer<T>& gradient,
                     double rss) const {
    std::vector<double> h(gradient.size());
    for (std::size_t j = 0; j < h.size(); ++j) h[j] = static_cast<double>(gradient[j]);
    double bounds = 0, pulls = 0, s = 1;
    for (Index i = 0; i < u.size(); ++i) {
      const Index j = u.features[i];
      const double value = static_cast<double>(u.values[i]);
      h[j] -= scaled.l2(j) * value;
      rss += scaled.l2(j) * value * value, bounds += scaled.l1(j) * std::abs(value), pulls += h[j] * value;
    }
    for (Index j = 0; j < static_cast<Index>(h.size()); ++j) {
      const double pull = path_.positive ? h[j] : std::abs(h[j]), l1 = scaled.l1(j);
      if (l1 > 0 && s * pull > l1) s = l1 / pull;
    }
    return std::max(square(1 - s) * rss / 2 + bounds - s * pulls, 0.0);
  }

  const NetPath& path_;
  Index k_, target_;
  double weight_scale_;
  Team& team_;
  std::vector<Index> order_;
  Index done_ = 0;
  Support<double> start_;
  NetEnding ending_ = NetEnding::solved;
};

NetEnding solve_targets(const NetPath& path, const Quadratic<double>& rounded, const ExactQuadratic& exact,
                        const ColumnQuadratic<double>* iterable, double weight_scale, Team& team) {
  const Index k = static_cast<Index>(rounded.columns.columns.size()) - rounded.columns.features;
  if (k == 1) return TargetPath(path, 1, 0, weight_scale, team).solve(rounded, exact, iterable);
  std::atomic<NetEnding> ending = NetEnding::solved;
  team.run(k, [&](Index t, int) {
    if (ending == NetEnding::needs_exact_moments) return;
    Team alone = team.nested();
    const NetEnding own = TargetPath(path, k, t, weight_scale, alone).solve(rounded, exact, iterable);
    if (own != NetEnding::solved) ending = own;
  });
  return ending;
}

// Made by the first thread that needs it.
template <class Made>
class OnDemand {
 public:
  template <class... Arguments>
  const Made* get(Arguments&&... arguments) {
    const std::lock_guard lock(mutex_);
    if (!made_) made_.emplace(arguments...);
    return &*made_;
  }

 private:
  std::mutex mutex_;
  std::optional<Made> made_;
};

}  // namespace

NetEnding solve_net(const Moments& moments, bool fit_intercept, const NetPath& path) {
  const auto p = static_cast<double>(moments.features);
  Team team(p * p * (moments.targets > 1 ? static_cast<double>(moments.targets * (path.fits + 10)) : 2));
  const GramQuadratic<double> rounded(moments, fit_intercept, team);
  OnDemand<GramQuadratic<DoubleDouble>> exact;
  const auto get = [&](Team& own) {
    return moments.exact ? exact.get(moments, fit_intercept, own) : nullptr;
  };
  return solve_targets(path, rounded, get, nullptr, moments.scaling.weight_scale, team);
}

NetEnding solve_net(const Columns& columns, const NetPath& path) {
  Team team(static_cast<double>(columns.entries()) * static_cast<double>(columns.targets * (path.fits + 3)));
  const ColumnQuadratic<double> rounded(columns, team);
  OnDemand<ColumnQuadratic<DoubleDouble>> exact;
  const auto get = [&](Team& own) { return exact.get(columns, own); };
  return solve_targets(path, rounded, get, &rounded, columns.weight_scale, team);
}

NetOrigin net_origin(const Moments& moments, bool fit_intercept, bool positive) {
  const Normal normal(moments, 0, fit_intercept);
  const std::vector<double> squares = column_squares(moments, fit_intercept);
  NetOrigin origin{moments.weight().hi / moments.scaling.weight_scale,
                   0,
                   HUGE_VAL,
                   {squares.begin() + moments.target(0), squares.end()}};
  for (Index j = 0; j < moments.features; ++j) {
    const Normal::Feature& feature = normal.features[j];
    if (normal.product(j, j).hi * square(feature.unit) > feature.rounding + kFloat64Floor * feature.size)
      origin.least_variance = std::min(origin.least_variance, squares[j] / origin.weight);
  }
  for (Index y = moments.target(0); y < moments.width(); ++y) {
    for (Index j = 0; j < moments.features; ++j) {
      const double pull =
          (normal.product(j, y) / moments.weight()).hi / moments.scaling.scale[j] / moments.scaling.scale[y];
      origin.l1 = std::max(origin.l1, positive ? pull : std::abs(pull));
    }
  }
  return origin;
}

NetOrigin net_origin(const Columns& columns, bool positive) {
  Team team(static_cast<double>(columns.entries()) * static_cast<double>(columns.targets));
  const ColumnQuadratic<double> quadratic(columns, team);
  const double weight = quadratic.columns.weight;
  NetOrigin origin{weight / columns.weight_scale, 0, HUGE_VAL, {}};
  for (Index j = 0; j < columns.features; ++j) {
    const ScaledColumn& column = quadratic.columns[j];
    if (column.squares > column.rounding + 2 * kFloat64Floor * square(column.norm))
      origin.least_variance = std::min(origin.least_variance, column.squares / weight / square(column.unit));
  }
  std::vector<double> gradient(columns.features);
  for (Index t = 0; t < columns.targets; ++t) {
    const double squares =
        quadratic.measure(t, {}, {quadratic.columns, t, {0, 0}}, nullptr, gradient.data(), team);
    const double unit = quadratic.columns.target(t).unit;
    origin.squares.push_back(squares / unit / unit / columns.weight_scale);
    for (Index j = 0; j < columns.features; ++j) {
      const double pull = gradient[j] / weight / columns.unit[j] / unit;
      origin.l1 = std::max(origin.l1, positive ? pull : std::abs(pull));
    }
  }
  return origin;
}

}  // namespace fastls
