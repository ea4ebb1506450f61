// The loss of a model as a function of its coefficients, which are laid out as predictor.hpp says.
#pragma once

#include "linear/glm/rows/family.hpp"
#include "linear/moments/moments.hpp"

namespace fastls::glm {

using Vector = std::vector<double>;

struct Point {
  // The gradient points downhill, and leaves the penalty out.
  Vector coef, gradient;
  Totals totals;
};

// Of rows in memory, or of chunks that lie elsewhere.
class Likelihood {
 public:
  virtual ~Likelihood() = default;

  // Fills in the gradient and the totals.
  virtual void evaluate(Point& point) = 0;

  // At the point last evaluated, the moments of the features under the curvatures. With several classes,
  // under v · p_k · p_l, for the pair k < l: see pair_number().
  virtual Moments hessian(Index k, Index l) = 0;

  // The rows of the last hessian(), if they are at hand.
  virtual const Rows* hessian_rows() const { return nullptr; }

  Family family;
  bool fit_intercept = true;
  // The rows of positive weight.
  Index count = 0;
  // For each feature. All are zero without an intercept.
  Vector shift;

  Index features() const { return static_cast<Index>(shift.size()); }
};

// Pairs of classes come in the order (0, 1), (0, 2), (1, 2), (0, 3) … One class has the "pair" (0, 1).
inline Index pair_number(Index k, Index l) { return l * (l - 1) / 2 + k; }
inline Index pair_count(Index classes) { return std::max<Index>(pair_number(0, classes), 1); }

}  // namespace fastls::glm
