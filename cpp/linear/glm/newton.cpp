#include "linear/glm/newton.hpp"

#include "kernels/vectors.hpp"

namespace fastls::glm {
namespace {

// The decrement at which a fit ends, for each unit of dispersion: 3e-7 standard errors, before the last step.
// A small penalised fit goes on to the second, which costs it microseconds.
constexpr double kConverged = 1e-13, kConvergedIfSmall = 1e-18;
constexpr Index kSmallValues = 20000;
// If another step follows, a fit also ends once the mean square of a change in η is below this.
constexpr double kBeforeLastStep = 1e-15;
// Rounding may keep an ill-conditioned fit above that. It ends below this, once so many steps have gained
// nothing.
constexpr double kStalled = 1e-9;
constexpr int kIdleSteps = 4;
// What the rounding of η leaves of a decrement, as a share of Σ w η²: at best, and at worst.
constexpr double kLeastRounding = 1e-30, kMostRounding = 1e-20;
// Under separation a step divides the decrement by e. That is looked into once the decrement is below the
// first share of the starting loss, and ends the fit below the second share of the dispersion.
constexpr double kCrawl = 0.1, kSuspected = 1e-3, kDiverged = 1e-8;
// A new Hessian is worth about this many digits of the decrement.
constexpr double kDigitsForHessian = 6;
// By row, trying an old Hessian costs nearly as much as a new one, so that is taken after any step that
// changes η by more than the root of this, in the mean.
constexpr double kLargeChange = 1e-3;
constexpr std::size_t kSecants = 8;
constexpr int kMostSteps = 300, kMostTrials = 60;

bool is_finite(const Point& point) {
  const auto size = static_cast<Index>(point.gradient.size());
  const double* const gradient = point.gradient.data();
  Index finite = 0;
  for (Index a = 0; a < size; ++a) finite += gradient[a] - gradient[a] == 0;
  return finite == size && std::isfinite(point.totals.loss + point.totals.curvature);
}

double dot(const Vector& a, const Vector& b) {
  return fastls::dot(a.data(), b.data(), static_cast<Index>(a.size()));
}

// out = from + length · step.
void move(const Vector& from, double length, const Vector& step, Vector& out) {
  out.resize(from.size());
  for (std::size_t a = 0; a < from.size(); ++a) out[a] = from[a] + length * step[a];
}

}  // namespace

Newton::Newton(Likelihood& likelihood, std::unique_ptr<Curvature> curvature, Vector start, bool by_row)
    : likelihood_(likelihood),
      curvature_(std::move(curvature)),
      by_row_(by_row),
      slopes_(by_row ? 0 : likelihood.features() * likelihood.family.classes),
      point_{std::move(start), {}, {}} {
  likelihood_.evaluate(point_);
  start_loss_ = point_.totals.loss;
}

void Newton::try_guess(RowLikelihood& likelihood, double mean, Penalty penalty) {
  trial_.coef = point_.coef;
  likelihood.guess(trial_, mean);
  if (!is_finite(trial_)) throw NotFinite();
  curvature_->refresh();
  curvature_->solve(trial_.gradient, trial_.coef, penalty, {0.1, HUGE_VAL, 0}, step_);
  try_point(optimum());
}

void Newton::try_point(const Vector& coef) {
  trial_.coef = coef;
  likelihood_.evaluate(trial_);
  if (is_finite(trial_) && !(trial_.totals.loss > start_loss_)) {
    std::swap(point_, trial_);
    if (!std::isfinite(start_loss_)) start_loss_ = point_.totals.loss;
  } else {
    likelihood_.evaluate(point_);
  }
}

// An estimate that errs low. A separated binomial's own loss falls to nothing.
double Newton::dispersion() const {
  const Family& family = likelihood_.family;
  const bool classifies = family.link == Link::logit || family.link == Link::probit;
  const double loss = classifies ? start_loss_ : std::max(point_.totals.loss, 1e-12 * std::fabs(start_loss_));
  const double mean = 2 * loss / static_cast<double>(likelihood_.count);
  return family.has_dispersion() ? mean : std::max(std::min(mean, 1.0), 1e-7 * loss);
}

void Newton::refresh() {
  curvature_->refresh();
  fresh_ = true, refresh_due_ = false;
  if (likelihood_.family.is_convex()) secants_.clear();
}

void Newton::downhill(const Point& point, Vector& side) const {
  side = point.gradient;
  add_multiple(side.data(), -penalty_.l2, point.coef.data(), slopes_);
  if (!likelihood_.fit_intercept && !by_row_) std::fill(side.begin() + slopes_, side.end(), 0.0);
}

// sideᵀδ, less the mean growth of the l1 term over this length of the step. Term by term, it does not cancel.
double Newton::slope(const Vector& side, double length) const {
  if (penalty_.l1 == 0) return dot(side, step_);
  double total = 0;
  for (Index a = 0; a < static_cast<Index>(side.size()); ++a) {
    const double from = point_.coef[a], to = from + length * step_[a], l1 = a < slopes_ ? penalty_.l1 : 0;
    total += from * to >= 0 ? (side[a] - std::copysign(l1, from + to)) * step_[a]
                            : side[a] * step_[a] - l1 * (std::fabs(to) - std::fabs(from)) / length;
  }
  return total;
}

// Returns the decrement. The two loops are those of L-BFGS.
double Newton::find_step(Accuracy accuracy) {
  const auto size = static_cast<Index>(side_.size());
  if (!secants_.empty()) trial_side_ = side_;
  double shares[kSecants] = {};
  for (std::size_t s = secants_.size(); s-- > 0;) {
    shares[s] = dot(secants_[s].step, trial_side_) / secants_[s].product;
    add_multiple(trial_side_.data(), -shares[s], secants_[s].fall.data(), size);
  }
  curvature_->solve(secants_.empty() ? side_ : trial_side_, point_.coef, penalty_, accuracy, step_);
  for (std::size_t s = 0; s < secants_.size(); ++s) {
    const Secant& secant = secants_[s];
    add_multiple(step_.data(), shares[s] - dot(secant.fall, step_) / secant.product, secant.step.data(),
                 size);
  }
  return slope(side_, 1);
}

// Moves along the step, and returns the share of it that was taken: zero if none lowers the objective.
double Newton::search(double decrement) {
  double length = 1;
  for (int trials = 0; trials < kMostTrials; ++trials) {
    move(point_.coef, length, step_, trial_.coef);
    likelihood_.evaluate(trial_);
    double rise = is_finite(trial_) ? trial_.totals.loss - point_.totals.loss : HUGE_VAL;
    for (Index a = 0; a < slopes_; ++a) {
      const double from = point_.coef[a], to = trial_.coef[a];
      rise += penalty_.l1 * (std::fabs(to) - std::fabs(from)) + penalty_.l2 * (to - from) * (to + from) / 2;
    }
    downhill(trial_, trial_side_);
    // Near the optimum the loss changes by less than its rounding, and the slope tells more.
    const double rounding =
        1e-8 * (std::fabs(point_.totals.loss) + std::fabs(start_loss_)) + 1e-14 * point_.totals.magnitude;
    if (rise <= -0.01 * length * decrement ||
        (rise <= rounding && slope(trial_side_, length) >= -0.8 * decrement)) {
      std::swap(point_, trial_), std::swap(side_, trial_side_);
      return length;
    }
    // The lowest point of a parabola, within bounds.
    length *= std::clamp(0.5 * length * decrement / (std::max(rise, 0.0) + length * decrement), 0.1, 0.5);
  }
  likelihood_.evaluate(point_);
  return 0;
}

// Ten steps back, the slope of a quadratic is 11 decrements, and that of separated rows thousands.
bool Newton::diverges(double decrement) {
  move(point_.coef, -10, step_, trial_.coef);
  likelihood_.evaluate(trial_);
  const bool found = !(dot(trial_.gradient, step_) < 200 * decrement);
  likelihood_.evaluate(point_);
  return found;
}

void Newton::take_fresh_step(Penalty penalty) {
  penalty_ = penalty;
  refresh();
  secants_.clear();
  downhill(point_, side_);
  find_step({1e-4, 0, 0});
  refresh_due_ = true;
}

Vector Newton::optimum() const {
  Vector coef;
  move(point_.coef, 1, step_, coef);
  return coef;
}

Ending Newton::minimise(Penalty penalty) {
  if (!is_finite(point_)) throw NotFinite();
  penalty_ = penalty, steps_ = 0;
  secants_.clear();
  downhill(point_, side_);
  const bool penalised = penalty.l1 > 0 || penalty.l2 > 0;
  const bool small = penalised && likelihood_.count * static_cast<Index>(side_.size()) <= kSmallValues;
  double previous = HUGE_VAL, expected = HUGE_VAL, lowest = HUGE_VAL;
  for (int idle = 0; steps_ < kMostSteps; ++steps_) {
    if (on_step) on_step();
    const Totals totals = point_.totals;
    const double scale = dispersion();
    const double magnitude = totals.magnitude + (likelihood_.family.link == Link::identity ||
                                                         likelihood_.family.link == Link::inverse
                                                     ? 0
                                                     : totals.curvature);
    const double final = (small ? kConvergedIfSmall : kConverged) * scale + kLeastRounding * magnitude +
                         finished_later * kBeforeLastStep * totals.curvature;
    const double stalled = kStalled * scale + kMostRounding * magnitude;
    const Accuracy accuracy{std::clamp(0.5 * std::pow(expected / std::fabs(start_loss_), 0.25), 1e-3, 0.2),
                            expected, final};

    const double cost = curvature_->cost,
                 wanted_fall = std::max(std::pow(10.0, kDigitsForHessian / (cost + 1)), 4.0);
    if (refresh_due_ || cost == 0 || (by_row_ && steps_ > 0 && previous > kLargeChange * totals.curvature))
      refresh();
    double decrement = find_step(accuracy);
    if (!fresh_ && !(decrement <= final) && !(decrement * wanted_fall <= previous))
      refresh(), decrement = find_step(accuracy);
    if (!std::isfinite(decrement)) break;
    idle = decrement < 0.7 * lowest ? 0 : idle + 1;
    lowest = std::min(lowest, decrement), slow_ = decrement > kCrawl * previous;
    if (decrement <= final || (idle >= kIdleSteps && decrement <= stalled)) return Ending::optimum;

    if (!penalised && fresh_ && slow_ && decrement <= kSuspected * start_loss_) {
      if (on_crawl && on_crawl()) return Ending::separated;
      if (decrement <= kDiverged * scale && totals.extreme > 0 && diverges(decrement))
        return Ending::separated;
      refresh_due_ = true;
    }
    const double length = search(decrement);
    if (length == 0 && fresh_ && secants_.empty()) {
      std::fill(step_.begin(), step_.end(), 0.0);
      if (decrement <= stalled) return Ending::optimum;
      break;
    }
    fresh_ = length == 0 && fresh_, refresh_due_ |= length < 1;
    if (length == 0) secants_.clear();
    if (length > 0 && penalty.l1 == 0 && !by_row_ && (cost > 0 || !likelihood_.family.is_convex())) {
      Secant secant{step_, {}, 0};
      for (double& entry : secant.step) entry *= length;
      move(trial_side_, -1, side_, secant.fall);
      secant.product = dot(secant.step, secant.fall);
      if (secants_.size() == kSecants) secants_.pop_front();
      if (secant.product > 0 && decrement > stalled * 1e-3) secants_.push_back(std::move(secant));
    }
    expected = decrement * (steps_ > 0 ? std::min(decrement / previous, 1.0) : 0.1);
    previous = decrement;
  }
  throw std::invalid_argument(
      "the fit did not converge. The best means may lie at the edge of the link's range, or the columns be "
      "too "
      "nearly dependent: a log link or a larger penalty will help");
}

}  // namespace fastls::glm
