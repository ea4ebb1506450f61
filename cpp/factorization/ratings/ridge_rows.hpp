// One ridge fit for each user or item, with the other side held fixed: half a sweep of ALS or of the Gibbs
// sampler, or folding-in.
#pragma once

#include "factorization/model.hpp"

namespace fastls::factorization {

// The factors' penalty for n ratings is λ = max(alpha·n, least). `least` and `bias` must be positive.
struct Penalties {
  double alpha, least, bias;
};

// Row j of `out` minimises Σ (value − b_other − b − q·p_other)² + λ‖q‖² + penalties.bias·b² over list j.
// An infinite penalty on the bias fixes it at 0, and an empty list gives zeros.
void ridge_rows(const Lists& lists, Side fixed, Penalties penalties, MutableSide out);

// A row's parameters w = (q, b) are independent normals about its row of `means`. A rating's noise has the
// precision own_weights[row] · fixed_weights[other].
struct RowModel {
  const float* means;
  const double* precisions;
  const float *own_weights, *fixed_weights;
};

// For each row, the mean of w given its ratings and a draw of w, both as wide as w; and at that draw, the sum
// of its squared errors times their fixed_weights.
struct RowDraws {
  float *means, *draws;
  double* squares;
};

void sample_rows(const Lists& lists, Side fixed, const RowModel& model, std::uint64_t seed, RowDraws out);

}  // namespace fastls::factorization
