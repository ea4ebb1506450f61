// The one loop of every generalised linear model: Newton's method with a line search, on
//
//   loss(coef) + l1·‖slopes‖₁ + ½ l2·‖slopes‖².
//
// Its decrement λ² = sideᵀδ is the squared distance to the optimum, in standard errors at a dispersion of 1.
// A Hessian is kept, with L-BFGS corrections, for as long as λ² falls quickly for what a new one would cost.
#pragma once

#include <deque>

#include "linear/glm/steps/curvature.hpp"

namespace fastls::glm {

enum class Ending { optimum, separated };

class Newton {
 public:
  // Called before each step. It may replace the curvature.
  std::function<void()> on_step;
  // Called where a fit without a penalty converges as slowly as separation would make it. It returns whether
  // to end so, and may use the curvature.
  std::function<bool()> on_crawl;
  // Whether the caller takes one more Newton step afterwards, which squares the error.
  bool finished_later = false;

  // Evaluates the start. `by_row` is as for RowLikelihood, and the likelihood must outlive this.
  Newton(Likelihood& likelihood, std::unique_ptr<Curvature> curvature, Vector start, bool by_row);

  // Before minimise(), these move to a point if it is better: a given one, or the optimum of
  // RowLikelihood::guess().
  void try_point(const Vector& coef);
  void try_guess(RowLikelihood& likelihood, double mean, Penalty penalty);

  // Goes on from point(), and ends with point().coef + step() at the optimum. If there is none, step() is a
  // direction in which the loss falls for ever. Throws NotFinite for a start outside the link's range or rows
  // that are not finite, and std::invalid_argument if it does not converge.
  Ending minimise(Penalty penalty);

  // After a change of the likelihood's parameter.
  void evaluate_again() { likelihood_.evaluate(point_); }
  // Sets step() from the Hessian at point() itself.
  void take_fresh_step(Penalty penalty);

  Curvature& curvature() { return *curvature_; }
  void set_curvature(std::unique_ptr<Curvature> curvature) {
    curvature_ = std::move(curvature), refresh_due_ = true;
  }
  const Point& point() const { return point_; }
  const Vector& step() const { return step_; }
  Vector optimum() const;
  double start_loss() const { return start_loss_; }
  Index steps() const { return steps_; }
  // Whether the last steps gained too little to rule out separation.
  bool ended_slowly() const { return slow_; }

 private:
  // A step, and the fall of `side` over it.
  struct Secant {
    Vector step, fall;
    double product;
  };

  double dispersion() const;
  void refresh();
  void downhill(const Point& point, Vector& side) const;
  double slope(const Vector& side, double length) const;
  double find_step(Accuracy accuracy);
  double search(double decrement);
  bool diverges(double decrement);

  Likelihood& likelihood_;
  std::unique_ptr<Curvature> curvature_;
  const bool by_row_;
  const Index slopes_;
  Penalty penalty_{0, 0};
  Point point_, trial_;
  Vector side_, trial_side_, step_;
  std::deque<Secant> secants_;
  bool refresh_due_ = true, fresh_ = false, slow_ = false;
  double start_loss_ = 0;
  Index steps_ = 0;
};

}  // namespace fastls::glm
