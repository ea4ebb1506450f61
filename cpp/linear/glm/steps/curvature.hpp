// Newton's step: the δ that minimises −sideᵀδ + ½ δᵀ(H + l2·I)δ + l1·‖coef + δ‖₁, where H is the Hessian of
// the loss and `side` the downhill gradient of all but the last term. Intercepts have no penalty.
#pragma once

#include <memory>

#include "linear/effects/factors.hpp"
#include "linear/glm/rows/row_likelihood.hpp"
#include "linear/penalised/quadratic.hpp"

namespace fastls::glm {

// How closely an iterative method should solve for a step.
struct Accuracy {
  // The share of the residual that may be left.
  double share;
  // The Newton decrement sideᵀδ that is expected, and that at which the fit ends.
  double expected, final;
};

class Curvature {
 public:
  virtual ~Curvature() = default;

  // Takes H from the point last evaluated.
  virtual void refresh() = 0;

  // Without l1, δ is linear in `side`, and `coef` is not read. The penalty's terms are not means.
  virtual void solve(const Vector& side, const Vector& coef, Penalty penalty, Accuracy accuracy,
                     Vector& step) = 0;

  // About what refresh() costs, in passes over the rows. Zero if H is of no use at another point.
  double cost = 0;
  // The passes that solve() has made so far, or their worth.
  double passes = 0;
};

// In each of these, the arguments must outlive the result.

// From the Hessian's factor. Where it is singular, δ has the minimum norm.
std::unique_ptr<Curvature> factored_curvature(Likelihood& likelihood, double cost, Team& team);
// By conjugate gradients, without l1.
std::unique_ptr<Curvature> conjugate_curvature(RowLikelihood& likelihood);
// By coordinate descent and conjugate gradients on a copy of the columns, with l1.
std::unique_ptr<Curvature> coordinate_curvature(RowLikelihood& likelihood);
// For coefficients by row: δ is the projection of side / w on the features and the effects. No penalty.
std::unique_ptr<Curvature> absorbed_curvature(RowLikelihood& likelihood,
                                              const std::vector<effects::Factor>& factors);

}  // namespace fastls::glm
