// One ridge fit for each user or item, with the other side held fixed: half a sweep of ALS, or folding-in.
#pragma once

#include "factorization/model.hpp"

namespace fastls::factorization {

// The factors' penalty for n ratings is λ = max(alpha·n, least). `least` and `bias` must be positive.
struct Penalties {
  double alpha, least, bias;
};

// Row j of `out` minimises Σ (value − b_other − b − q·p_other)² + λ‖q‖² + penalties.bias·b² over list j.
// An infinite penalty on the bias fixes it at 0, and an empty list gives zeros.
void ridge_rows(const RatingLists& lists, Side fixed, Penalties penalties, MutableSide out);

}  // namespace fastls::factorization
