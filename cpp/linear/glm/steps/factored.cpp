// Steps from the whole Hessian. One class without l1 goes to the ladder as it is. Otherwise the Hessian is
// assembled, its intercepts are eliminated, and the rest poses as the moments of a fit without an intercept.
#include "kernels/vectors.hpp"
#include "linear/glm/steps/curvature.hpp"
#include "linear/glm/steps/gram_solver.hpp"
#include "linear/penalised/net_path.hpp"

namespace fastls::glm {
namespace {

// With l1 the diagonal grows by this share, which outweighs the rounding of a singular Hessian. It shortens
// steps and does not move the optimum.
constexpr double kDamping = 1e-11;

class Factored final : public Curvature {
 public:
  Factored(Likelihood& likelihood, Team& team)
      : likelihood_(likelihood),
        team_(team),
        classes_(likelihood.family.classes),
        slopes_(likelihood.features() * classes_),
        size_(slopes_ + classes_) {}

  void refresh() override { solver_.reset(), matrix_.clear(); }

  void solve(const Vector& side, const Vector& coef, Penalty penalty, Accuracy, Vector& step) override {
    step.assign(size_, 0.0);
    const bool sparse = penalty.l1 > 0;
    if (std::exchange(sparse_, sparse) != sparse || (solver_ && !solver_->factor(penalty.l2))) refresh();
    if (classes_ == 1 && !sparse) {
      if (!solver_) {
        Moments moments = likelihood_.hessian(0, 1);
        solver_.emplace(std::move(moments), likelihood_.hessian_rows(), likelihood_.fit_intercept, team_)
            .factor(penalty.l2);
      }
      return solver_->solve(side.data(), likelihood_.shift.data(), step.data());
    }
    if (matrix_.empty()) assemble();
    Vector reduced = side;
    for (Index a = size_ - 1; likelihood_.fit_intercept && a >= slopes_; --a)
      add_multiple(reduced.data(), -reduced[a] / row(a)[a], row(a), a);
    if (sparse) {
      solve_sparse(reduced, coef, penalty, step);
    } else {
      if (!solver_) solver_.emplace(posed_moments(0), nullptr, false, team_).factor(penalty.l2);
      solver_->solve(reduced.data(), nullptr, step.data());
    }
    for (Index a = slopes_; likelihood_.fit_intercept && a < size_; ++a)
      step[a] = (reduced[a] - dot(row(a), step.data(), a)) / row(a)[a];
  }

 private:
  double* row(Index a) { return &matrix_[a * size_]; }

  void assemble() {
    require_memory(48.0 * static_cast<double>(size_) * static_cast<double>(size_), "the Hessian");
    matrix_.assign(size_ * size_, 0.0);
    const Index p = likelihood_.features(), m = p + 1;
    std::vector<DoubleDouble> centres(likelihood_.shift.begin(), likelihood_.shift.end());
    centres.push_back(0.0);
    Vector total(m * m);
    // A pair of classes adds its moments times (e_k − e_l)(e_k − e_l)ᵀ.
    for (Index l = 1; l < std::max<Index>(classes_, 2); ++l) {
      for (Index k = 0; k < l; ++k) {
        Vector block = products_about(likelihood_.hessian(k, l), centres);
        for (Index j = 0; j < p; ++j) block[p * m + j] = block[j * m + p];
        if (classes_ == 1) matrix_ = block;
        for (Index i = 0; classes_ > 1 && i < m; ++i) {
          double *const one = row(i * classes_ + k), *const other = row(i * classes_ + l);
          for (Index j = 0, at = 0; j < m; ++j, at += classes_) {
            const double value = block[i * m + j];
            one[at + k] += value, other[at + l] += value, one[at + l] -= value, other[at + k] -= value;
            total[i * m + j] += value;
          }
        }
      }
    }
    // Adding the same to every class changes no probability. These terms keep a step out of those
    // directions, unless l1 has a use for them.
    const double share = 2 / square(static_cast<double>(classes_));
    for (Index a = sparse_ ? slopes_ : 0; classes_ > 1 && a < size_; ++a) {
      for (Index b = sparse_ ? slopes_ : 0; b < size_; ++b)
        row(a)[b] += share * total[a / classes_ * m + b / classes_];
    }
    for (Index a = 0; sparse_ && a < size_; ++a) row(a)[a] *= 1 + kDamping;
    for (Index a = size_ - 1; likelihood_.fit_intercept && a >= slopes_; --a) {
      for (Index b = 0; b < a; ++b) add_multiple(row(b), -row(a)[b] / row(a)[a], row(a), a);
    }
    if (!std::isfinite(std::accumulate(matrix_.begin(), matrix_.end(), 0.0))) throw NotFinite();
  }

  Moments posed_moments(Index targets) {
    const Index m = slopes_ + 1 + targets;
    Moments moments;
    moments.features = slopes_, moments.targets = targets, moments.rows = likelihood_.count * classes_;
    moments.scaling.shift.assign(m, 0.0), moments.scaling.scale.assign(m, 1.0);
    moments.epsilon.assign(slopes_, 0.0);
    moments.sums.assign((slopes_ + 2) * m, 0.0);
    for (Index a = 0; a < slopes_; ++a) std::copy(row(a) + a, row(a) + slopes_, &moments.sum(a, a));
    moments.sum(slopes_, slopes_) = 1.0;
    return moments;
  }

  // An elastic net for coef + δ, whose products with the target are side + (H + l2·I) · coef.
  void solve_sparse(const Vector& side, const Vector& coef, Penalty penalty, Vector& step) {
    Moments moments = posed_moments(1);
    moments.exact = true;
    const Index y = moments.target(0);
    double squares = 0;
    for (Index a = 0; a < slopes_; ++a) {
      const DoubleDouble product =
          DoubleDouble(side[a]) + penalty.l2 * coef[a] + dot(row(a), coef.data(), slopes_);
      moments.sum(a, y) = product;
      if (row(a)[a] > 0) squares = std::max(squares, square(product.hi) / row(a)[a]);
    }
    moments.sum(y, y) = squares;
    double intercept = 0, rss = 0, gap = 0;
    Index steps = 0;
    solve_net(moments, false, {1, &penalty, false, step.data(), &intercept, &rss, &gap, &steps});
    add_multiple(step.data(), -1.0, coef.data(), slopes_);
  }

  Likelihood& likelihood_;
  Team& team_;
  const Index classes_, slopes_, size_;
  bool sparse_ = false;
  std::optional<GramSolver> solver_;
  // Symmetric. Each intercept's row is as it was when that intercept was eliminated.
  Vector matrix_;
};

}  // namespace

std::unique_ptr<Curvature> factored_curvature(Likelihood& likelihood, double cost, Team& team) {
  auto curvature = std::make_unique<Factored>(likelihood, team);
  curvature->cost = cost;
  return curvature;
}

}  // namespace fastls::glm
