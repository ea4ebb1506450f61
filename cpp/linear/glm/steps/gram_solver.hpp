// Solves the normal equations of some moments for any right-hand side, in the caller's units.
#pragma once

#include "linear/solve/ladder.hpp"

namespace fastls::glm {

class GramSolver {
 public:
  // `rows` may be null. It must last until the first factor() returns, and the team as long as this.
  GramSolver(Moments moments, const Rows* rows, bool fit_intercept, Team& team)
      : moments_(std::move(moments)),
        ladder_(moments_, rows, fit_intercept, team),
        fit_intercept_(fit_intercept) {}

  // Returns false if this alpha needs the rows again, and the first call is past.
  bool factor(double alpha) {
    if (alpha == alpha_ || moments_.features == 0) return true;
    const bool first = std::exchange(alpha_, alpha) < 0;
    plain_ = &ladder_.prepare(alpha), whole_ = nullptr;
    if (plain_->factor.rank == plain_->factor.size && plain_->factor.condition < kGoodStep) return true;
    if (first) whole_ = &ladder_.factorization(alpha);
    return first;
  }

  // Of the scaled matrix. Infinite if it is singular, or nearly so.
  double condition() const { return whole_ ? HUGE_VAL : plain_ ? plain_->factor.condition : 1; }

  // Both have an entry for each feature less its `shift`, and then one for the intercept.
  void solve(const double* side, const double* shift, double* step) const {
    const Index p = moments_.features;
    step[p] = fit_intercept_ ? side[p] * moments_.scaling.weight_scale / moments_.weight().hi : 0;
    if (p == 0) return;
    if (!whole_) return solve<double>(*plain_, nullptr, side, shift, step);
    std::visit([&](const auto& each) { solve(*each.system, &each.null_space, side, shift, step); }, *whole_);
  }

 private:
  // Up to this condition a float64 factor gives a step to five digits, which is more than Newton's method
  // needs.
  static constexpr double kGoodStep = 1e11;

  template <class T>
  static void solve(const FactoredSystem<T>& system, const NullSpace<T>* null_space, const double* side,
                    const double* shift, double* step) {
    const Normal& normal = system.normal;
    const ColumnScaling& scaling = normal.moments.scaling;
    const Index p = normal.moments.features;
    std::vector<DoubleDouble> means(p, 0.0);
    std::vector<T> u(p);
    for (Index j = 0; j < p; ++j) {
      if (normal.fit_intercept) means[j] = normal.raw_origin(j) * (1 / scaling.scale[j]) - shift[j];
      const DoubleDouble centred = DoubleDouble(side[j]) - means[j] * side[p];
      u[j] = static_cast<T>(centred * scaling.scale[j] * scaling.weight_scale * normal.features[j].unit);
    }
    system.factor.solve(u.data());
    Regression found;
    found.coef.assign(p + 1, 0.0);
    for (Index j = 0; j < p; ++j) found.coef[j] = u[j] * normal.features[j].unit;
    if (null_space) null_space->minimise_norm(found);
    DoubleDouble intercept = step[p];
    for (Index j = 0; j < p; ++j) intercept -= means[j] * (step[j] = found.coef[j].hi * scaling.scale[j]);
    step[p] = intercept.hi;
  }

  const Moments moments_;
  Ladder ladder_;
  bool fit_intercept_;
  double alpha_ = -1;
  const FactoredSystem<double>* plain_ = nullptr;
  const AnyFactorization* whole_ = nullptr;
};

}  // namespace fastls::glm
