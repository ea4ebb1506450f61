#include "linear/glm/densities.hpp"

#include <array>

#include "kernels/vectors.hpp"

namespace fastls::glm {
namespace {

constexpr double kLogRootTwoPi = 0.91893853320467274178;
// From here on, the asymptotic series below are good to 1e-15.
constexpr double kAsymptotic = 16;
// Functions of a whole number below this are computed once.
constexpr std::size_t kTabled = 128;
constexpr Index kRowsInTask = 32 * kMostPanelRows;
// Past this many times the largest mean, θ cannot be told from infinity.
constexpr double kLargestTheta = 1e9;

// log Γ(x), less Stirling's (x − ½) log x − x + log √2π. std::lgamma writes to a global variable.
double stirling_rest(double x) {
  if (x < kAsymptotic) {
    double y = x, product = 1;
    for (; y < kAsymptotic; ++y) product *= y;
    return stirling_rest(y) + (y - 0.5) * std::log(y) - (x - 0.5) * std::log(x) - (y - x) - std::log(product);
  }
  const double r = 1 / (x * x);
  return (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r * (1.0 / 1680 - r / 1188)))) / x;
}

double log_gamma(double x) { return (x - 0.5) * std::log(x) - x + kLogRootTwoPi + stirling_rest(x); }

// y log y − y − log Γ(y + 1): the log-likelihood of a Poisson count at the mean y.
double poisson_peak(double y) { return y > 0 ? -0.5 * std::log(y) - kLogRootTwoPi - stirling_rest(y) : 0; }

using Pair = std::array<double, 2>;

// ψ(θ + y) − ψ(θ), and the same of ψ′.
Pair digamma_rises(double theta, double y) {
  Pair rise{};
  for (; theta < kAsymptotic; ++theta)
    rise[0] += y / (theta * (theta + y)), rise[1] += 1 / square(theta + y) - 1 / square(theta);
  rise[0] += std::log1p(y / theta), rise[1] -= y / (theta * (theta + y));
  for (const double sign : {1, -1}) {
    const double x = sign > 0 ? theta + y : theta, r = 1 / (x * x);
    rise[0] -=
        sign * (0.5 / x + r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132)))));
    rise[1] += sign * r * (0.5 + (1.0 / 6 - r * (1.0 / 30 - r * (1.0 / 42 - r / 30))) / x);
  }
  return rise;
}

// A function that keeps its values at small whole numbers.
template <class Function>
auto tabled(Function function) {
  std::array<decltype(function(0.0)), kTabled> table{};
  for (std::size_t k = 0; k < kTabled; ++k) table[k] = function(static_cast<double>(k));
  return [=](double y) {
    const auto k = static_cast<std::size_t>(std::clamp<double>(y, 0, kTabled - 1));
    return static_cast<double>(k) == y ? table[k] : function(y);
  };
}

// The sums of term(row, y, weight) over the rows of positive weight.
template <class Term>
Pair sum_rows(const RowLikelihood& likelihood, Term term) {
  const Index n = likelihood.rows.count();
  std::vector<Pair> parts(ceil_div(n, kRowsInTask));
  likelihood.team.run(static_cast<Index>(parts.size()), [&](Index task, int) {
    Pair total{};
    for (Index first = task * kRowsInTask; first < std::min(n, (task + 1) * kRowsInTask);
         first += kMostPanelRows) {
      double y[kMostPanelRows], weights[kMostPanelRows];
      const Index count = std::min(kMostPanelRows, n - first);
      likelihood.rows.y.columns[0].read(first, count, y);
      likelihood.read_weights(first, count, weights);
      for (Index i = 0; i < count; ++i) {
        if (weights[i] == 0) continue;
        const Pair each = term(first + i, y[i], weights[i]);
        total[0] += each[0], total[1] += each[1];
      }
    }
    parts[task] = total;
  });
  Pair total{};
  for (const Pair& part : parts) total[0] += part[0], total[1] += part[1];
  return total;
}

// The log-likelihoods at the means y of a Poisson sum of gamma claims, by Dunn and Smyth's series over the
// number of claims j. Its terms form a smooth hump, so a wide one is summed at every few j.
double tweedie_peaks(const RowLikelihood& likelihood, double power, double dispersion) {
  const double shape = (2 - power) / (power - 1);
  const auto factorials =
      tabled([=](double j) { return j > 0 ? log_gamma(j + 1) + log_gamma(j * shape) : 0; });
  return sum_rows(likelihood, [&](Index, double y, double weight) {
    if (y == 0) return Pair{};
    const double claims = std::pow(y, 2 - power) / ((2 - power) * dispersion);
    const double rate = (1 + shape) * std::log(claims) + shape * std::log(shape),
                 middle = std::max(std::round(claims), 1.0);
    const double gap = std::max(std::floor(std::sqrt(claims / (1 + shape)) / 2), 1.0);
    const double top = middle * rate - factorials(middle);
    double total = 1;
    for (const double stride : {gap, -gap}) {
      double term = 1;
      for (double j = middle + stride; j > 0 && term > 1e-14 && j != middle; j += stride)
        total += term = std::exp(j * rate - factorials(j) - top);
    }
    return Pair{weight * (top + std::log(total * gap / y) - claims * (1 + shape)), 0};
  })[0];
}

}  // namespace

// The log-likelihood is that at the means y, less half the deviance over the dispersion.
Goodness goodness_of(const RowLikelihood& likelihood, double loss) {
  const Family& family = likelihood.family;
  const double parameter = family.parameter;
  if (family.distribution == Distribution::binomial) {
    const auto peak = tabled(poisson_peak);
    const auto [peaks, entropy] = sum_rows(likelihood, [&](Index, double y, double trials) {
      if (y == 0 || y == 1) return Pair{};
      return Pair{peak(trials * y) + peak(trials * (1 - y)) - peak(trials),
                  -trials * (y * std::log(y) + (1 - y) * std::log1p(-y))};
    });
    return {2 * std::max(loss - entropy, 0.0), peaks - (loss - entropy), entropy};
  }
  loss = std::max(loss, 0.0);
  if (!family.has_dispersion()) {
    const bool poisson = family.is_tweedie(1);
    const auto peak = tabled([&](double y) {
      return poisson_peak(y) + (poisson ? 0
                                        : stirling_rest(y + parameter) - stirling_rest(parameter) -
                                              0.5 * std::log1p(y / parameter));
    });
    return {2 * loss,
            sum_rows(likelihood, [&](Index, double y, double v) { return Pair{v * peak(y), 0}; })[0] - loss,
            0};
  }
  const auto [weight, logs] = sum_rows(
      likelihood, [&](Index, double y, double v) { return Pair{v, parameter == 2 ? v * std::log(y) : 0}; });
  const double dispersion = 2 * loss / weight;
  double peaks = std::nan("");
  if (parameter == 2 && loss > 0)
    peaks = weight * (poisson_peak(1 / dispersion) - std::log(dispersion)) - logs;
  // The series cancels if the fit is all but perfect.
  if (parameter > 1 && parameter < 2 &&
      loss > 1e-9 * std::accumulate(likelihood.curvature.begin(), likelihood.curvature.end(), 0.0))
    peaks = tweedie_peaks(likelihood, parameter, dispersion);
  return {2 * loss, peaks - weight / 2, 0};
}

Theta best_theta(const RowLikelihood& likelihood, const Vector& eta, double theta) {
  Vector means(eta.size());
  if (likelihood.offset) likelihood.offset->read(0, likelihood.rows.count(), means.data());
  for (std::size_t i = 0; i < eta.size(); ++i) means[i] = std::exp(means[i] + eta[i]);
  const double largest = kLargestTheta * *std::max_element(means.begin(), means.end());
  double moved = 0;
  if (std::isinf(theta)) {
    const auto [squares, excess] = sum_rows(likelihood, [&](Index i, double y, double v) {
      return Pair{v * square(means[i]), v * (square(y - means[i]) - y)};
    });
    theta = excess > 0 ? squares / excess : HUGE_VAL, moved = HUGE_VAL;
  }
  // Newton's method on log θ, in steps of at most 1.
  for (int steps = 0; steps < 100 && theta < largest; ++steps) {
    const auto rises = tabled([=](double y) { return digamma_rises(theta, y); });
    const auto [first, second] = sum_rows(likelihood, [&](Index i, double y, double v) {
      const double mean = means[i], inverse = 1 / (mean + theta), excess = (mean - y) * inverse;
      const Pair rise = rises(y);
      return Pair{v * (rise[0] - std::log1p(mean / theta) + excess),
                  v * (rise[1] + (mean / theta - excess) * inverse)};
    });
    const double slope = theta * first, information = -slope - theta * theta * second;
    const double step = information > std::fabs(slope) ? slope / information : std::copysign(1.0, slope);
    theta *= std::exp(step), moved += std::sqrt(slope * step);
    // What is left after a step is about its square.
    if (std::fabs(step) < 1e-5) return {theta, moved};
  }
  return {theta < largest ? theta : HUGE_VAL, moved};
}

}  // namespace fastls::glm
