// Steps with absorbed effects. With z = side / w, and a tilde for a column less its effects:
//
//   δ = (z − z̃) + X̃ (X̃ᵀWX̃)⁻¹ X̃ᵀW z̃.
//
// However loosely the effects are solved for, δ is a combination of the features and the effects.
#include "kernels/vectors.hpp"
#include "linear/effects/absorber.hpp"
#include "linear/glm/steps/curvature.hpp"
#include "linear/glm/steps/gram_solver.hpp"

namespace fastls::glm {
namespace {

// The error of X̃ that is aimed at, as a share of its smallest direction, and how much more is accepted. Only
// then can a direction that the effects span be told from one that they nearly do.
constexpr double kFeatureError = 1e-4, kFeatureSlack = 30;
// The error of z̃, as a share of the step.
constexpr double kStepError = 1e-3, kTightest = effects::Absorber::kTolerance;
// A row that is fitted very badly gets a larger curvature than its own, so that |z| stays below this.
constexpr double kLargestResponse = 1e8;

class Absorbed final : public Curvature {
 public:
  Absorbed(RowLikelihood& likelihood, const std::vector<effects::Factor>& factors)
      : likelihood_(likelihood),
        team_(likelihood.team),
        n_(likelihood.rows.count()),
        p_(likelihood.rows.x.cols),
        absorber_(factors, n_, team_) {
    require_memory(8.0 * static_cast<double>(n_) * static_cast<double>(p_ + 10),
                   "the rows less their effects");
    within_.resize(n_ * (p_ + 1));
    cost = 2;
  }

  void refresh() override { solver_.reset(); }

  void solve(const Vector& side, const Vector&, Penalty, Accuracy accuracy, Vector& step) override {
    if (!solver_) take_weights(side);
    step.resize(n_);
    for (Index i = 0; i < n_; ++i) step[i] = weights_[i] > 0 ? side[i] / weights_[i] : 0;
    double* const left = &within_[n_ * p_];
    const double squares = dot(step.data(), side.data(), n_);
    for (double expected = std::min(accuracy.expected, squares);;) {
      const double error = kStepError * std::sqrt(std::max(expected, accuracy.final) / squares);
      const double tolerance = error > kTightest ? std::min(error, kStepError) : kTightest;
      const Table z = view_matrix(step.data(), n_, 1, 1);
      solver_ ? void(absorber_.remove(z, left, team_, tolerance)) : remove_all(z.columns[0], tolerance);
      Vector products(p_ + 1), slopes(p_ + 1);
      team_.run(p_, [&](Index j, int) { products[j] = weighted_dot(&within_[j * n_], left); });
      solver_->solve(products.data(), nullptr, slopes.data());
      for (Index j = 0; j < p_; ++j) add_multiple(left, -slopes[j], &within_[j * n_], n_);
      for (Index i = 0; i < n_; ++i) left[i] = step[i] - left[i];
      // A step far smaller than expected may be mostly error.
      const double decrement = dot(side.data(), left, n_);
      if (tolerance == kTightest || expected <= accuracy.final || decrement > 1e-4 * expected) break;
      expected = std::max(decrement, 1e-6 * expected);
    }
    std::copy_n(left, n_, step.data());
  }

 private:
  double weighted_dot(const double* a, const double* b) const {
    using simd::Doubles;
    Doubles lanes = 0.0;
    Index i = 0;
    for (; i + Doubles::kLanes <= n_; i += Doubles::kLanes)
      lanes = madd(Doubles::load(a + i) * Doubles::load(&weights_[i]), Doubles::load(b + i), lanes);
    double total = sum(lanes);
    for (; i < n_; ++i) total += a[i] * weights_[i] * b[i];
    return total;
  }

  void take_weights(const Vector& side) {
    weights_.resize(n_);
    for (Index i = 0; i < n_; ++i)
      weights_[i] = std::max(likelihood_.curvature[i], std::fabs(side[i]) * (1 / kLargestResponse));
    absorber_.set_weights(weights_.data(), team_);
  }

  // The features go with z, since a few columns cost the absorber little more than one.
  void remove_all(const Column& z, double tolerance) {
    Table columns = likelihood_.rows.x;
    columns.columns.push_back(z), ++columns.cols;
    if (!columns.rounding.empty()) columns.rounding.push_back(0);
    Rows rows{view_matrix(within_.data(), n_, p_, 1, n_),
              {n_, 0, {}, std::nullopt},
              view_matrix(weights_.data(), n_, 1, 1).columns[0]};
    do {
      tolerance = std::min(tolerance, needed_);
      const effects::Removed removed = absorber_.remove(columns, within_.data(), team_, tolerance);
      rows.x.rounding.assign(removed.rounding.begin(), removed.rounding.end() - 1);
      double least = 1;  // The smallest share of a feature that the effects leave.
      for (Index j = 0; j < p_; ++j) least = std::fmin(least, removed.squares_left[j] / removed.squares[j]);
      solver_.emplace(gather_moments(rows, team_), &rows, false, team_).factor(0);
      needed_ = std::max(kFeatureError * std::sqrt(least / solver_->condition()), kTightest);
    } while (tolerance > kFeatureSlack * needed_);
  }

  RowLikelihood& likelihood_;
  Team& team_;
  const Index n_, p_;
  effects::Absorber absorber_;
  Buffer<double> weights_, within_;  // X̃ and then z̃, column by column.
  double needed_ = kFeatureError;    // The tolerance that X̃ called for, the last time.
  std::optional<GramSolver> solver_;
};

}  // namespace

std::unique_ptr<Curvature> absorbed_curvature(RowLikelihood& likelihood,
                                              const std::vector<effects::Factor>& factors) {
  return std::make_unique<Absorbed>(likelihood, factors);
}

}  // namespace fastls::glm
