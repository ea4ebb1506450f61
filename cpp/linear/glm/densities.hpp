// What a fit needs of its distribution besides the deviance: log-likelihoods, and the negative binomial's θ.
#pragma once

#include "linear/glm/rows/row_likelihood.hpp"

namespace fastls::glm {

struct Goodness {
  double deviance, log_likelihood;
  // What the loss exceeds half the deviance by.
  double excess;
};

// From the loss at the optimum. The conventions are R's: a binomial row's weight is its number of trials,
// other weights count rows, and a free dispersion is the deviance over the total weight. The log-likelihood
// of a Tweedie power outside [1, 2] is NaN.
Goodness goodness_of(const RowLikelihood& likelihood, double loss);

struct Theta {
  double value;
  // How far it moved, in standard errors.
  double moved;
};

// The θ of the greatest likelihood at these η, which leave out the offsets. It starts from `theta` or, if
// that is infinite, from the method of moments. The result is infinite if y varies no more than Poisson's
// would.
Theta best_theta(const RowLikelihood& likelihood, const Vector& eta, double theta);

}  // namespace fastls::glm
