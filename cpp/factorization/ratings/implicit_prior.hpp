// What having rated something says about a row's parameters, for the Gibbs sampler. The prior mean of a user
// with n ratings is μ + Σ v_i / √n over the items that they rated; and the same holds for an item.
#pragma once

#include "factorization/model.hpp"

namespace fastls::factorization {

// Normal distributions with a precision for each of `width` parameters.
struct ImplicitPrior {
  Index n_rows, width;
  // Of a row about its prior mean, and of v about zero.
  const double *row_precisions, *effect_precisions;
  // 1 / √n for each row.
  const float* scales;
};

// Draws each v_i in turn, given all others. List i of `raters` has the rows that v_i acts on. `deviations`
// holds each row less its prior mean, and is kept up to date. Both matrices are row-major.
void sample_effects(const Lists& raters, const ImplicitPrior& prior, std::uint64_t seed, float* effects,
                    float* deviations);

}  // namespace fastls::factorization
