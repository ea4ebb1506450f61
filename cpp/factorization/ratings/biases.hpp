// Ridge biases whose penalty comes from the data. If biases vary by τ² and the noise by σ², the best penalty
// is σ²/τ². MacKay's fixed-point rule for the marginal likelihood estimates both, with no held-out ratings.
#pragma once

#include "factorization/blocks.hpp"

namespace fastls::factorization {

// Of one side. `dof` is the biases' effective number, and `squares` the sum of the squared errors.
struct BiasFit {
  double penalty, dof, squares;
};

// Refits one side's biases to standardised ratings, from `penalty` on, with the other side's held fixed.
BiasFit fit_biases(const RatingBlocks& blocks, Axis axis, Part part, const Index* counts,
                   const float* other_biases, double other_dof, double penalty, float* biases);

}  // namespace fastls::factorization
