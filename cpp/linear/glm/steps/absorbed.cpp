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
constexpr double kStepError = 1e-3;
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
      const double tolerance =
          error > effects::Absorber::kTolerance ? std::min(error, kStepError) : effects::Absorber::kTolerance;
      absorber_.remove(view_matrix(step.data(), n_, 1, 1), left, team_, tolerance);
      Vector products(p_ + 1), slopes(p_ + 1);
      team_.run(p_, [&](Index j, int) { products[j] = weighted_dot(&within_[j * n_], left); });
      solver_->solve(products.data(), nullptr, slopes.data());
      for (Index j = 0; j < p_; ++j) add_multiple(left, -slopes[j], &within_[j * n_], n_);
      double decrement = 0;
      for (Index i = 0; i < n_; ++i) decrement += side[i] * (step[i] - left[i]);
      // A step far smaller than expected may be mostly error.
      if (tolerance == effects::Absorber::kTolerance || expected <= accuracy.final ||
          decrement > 1e-4 * expected)
        break;
      expected = std::max(decrement, 1e-6 * expected);
    }
    add_multiple(step.data(), -1.0, left, n_);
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
    Rows rows{view_matrix(within_.data(), n_, p_, 1, n_),
              {n_, 0, {}, std::nullopt},
              view_matrix(weights_.data(), n_, 1, 1).columns[0]};
    while (true) {
      double least = 1;  // The smallest share of a column that the effects leave.
      if (p_ > 0) {
        removed_ = absorber_.remove(likelihood_.rows.x, within_.data(), team_, tolerance_,
                                    removed_ ? &*removed_ : nullptr);
        rows.x.rounding = removed_->rounding;
      }
      for (Index j = 0; j < p_; ++j)
        least = std::fmin(least, removed_->squares_left[j] / removed_->squares[j]);
      solver_.emplace(gather_moments(rows, team_), &rows, false, team_).factor(0);
      const double needed =
          std::max(kFeatureError * std::sqrt(least / solver_->condition()), effects::Absorber::kTolerance);
      if (std::exchange(tolerance_, needed) <= kFeatureSlack * needed) return;
    }
  }

  RowLikelihood& likelihood_;
  Team& team_;
  const Index n_, p_;
  effects::Absorber absorber_;
  Buffer<double> weights_, within_;  // X̃ and then z̃, column by column.
  std::optional<effects::Removed> removed_;
  double tolerance_ = kFeatureError;
  std::optional<GramSolver> solver_;
};

}  // namespace

std::unique_ptr<Curvature> absorbed_curvature(RowLikelihood& likelihood,
                                              const std::vector<effects::Factor>& factors) {
  return std::make_unique<Absorbed>(likelihood, factors);
}

}  // namespace fastls::glm
