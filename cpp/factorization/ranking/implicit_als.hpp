// Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008). Every pair of a user and an
// item counts: as a 1 with the weight c = confidence · value if it is listed, and otherwise as a 0 with the
// weight 1.
#pragma once

#include "factorization/model.hpp"

namespace fastls::factorization {

// gram = PᵀP, row-major, for the factors P of a side. The biases of a side play no part here.
void factor_gram(Side side, double* gram);

struct ImplicitSweep {
  // That of all the other side's factors, of which `fixed` need hold only the listed ones.
  const double* gram;
  double alpha;
  float confidence;
  // The most steps of conjugate gradients for one list. They also end once the row has four digits.
  Index steps;
};

// Moves row j of `solved` towards the q that minimises Σ weight · (target − q·p)² + alpha · ‖q‖² for list j.
void implicit_rows(const Lists& lists, Side fixed, const ImplicitSweep& sweep, MutableSide solved);

}  // namespace fastls::factorization
