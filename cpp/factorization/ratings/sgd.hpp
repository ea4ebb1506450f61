// Stochastic gradient descent on Σ over ratings of e² + α(‖q_u‖² + ‖p_i‖²), plus a ridge penalty on the
// biases.
#pragma once

#include "factorization/blocks.hpp"

namespace fastls::factorization {

// Rows are padded with zeros to a multiple of this: one cache line, and whole vectors on every CPU.
inline constexpr Index kWidthStep = 16;

struct SgdStep {
  float rate, bias_rate, alpha;
  // For each id, the penalty on its bias divided by its number of ratings.
  std::array<const float*, 2> bias_decay;
};

// Visits each rating of `part` once, in an order that depends on the seed alone. Returns the sum of the
// squared errors, each taken just before its update.
double sgd_epoch(const RatingBlocks& blocks, Part part, MutableSide users, MutableSide items,
                 const SgdStep& step, std::uint64_t seed);

}  // namespace fastls::factorization
