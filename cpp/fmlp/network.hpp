// A factorized multilayer perceptron with one output. Unit k of the first layer is
//
//   z_k = σ(b_k + Σ_i w_ik x_i + ½ Σ_i Σ_{j>i} ⟨v_ik, v_jk⟩ x_i x_j),    σ(a) = a / (1 + |a|).
//
// Ordinary layers follow, and the last has no σ.
#pragma once

#include <cstdint>
#include <vector>

#include "fmlp/inputs.hpp"

namespace fastls::fmlp {

// Weights lie layer after layer: a row for each input, then the biases. A row is w_i·, which in the first
// layer is followed by v_i·f for each factor f, so that a non-zero input touches one contiguous stretch.
struct Layer {
  Index inputs, units, row_size;
  Index first_weight, first_bias, first_unit;
};

struct Shape {
  // `sizes` are the number of inputs and each layer's units, ending in 1. The weights must be countable.
  Shape(const std::vector<Index>& sizes, Index factors);

  // About how many multiplications the forward pass of an average row takes.
  double work(const Inputs& inputs) const;

  std::vector<Layer> layers;
  Index factors, units = 0, weights = 0;
};

// One network in float64, with rows across the SIMD lanes.

void forward(const Shape& shape, const double* weights, const Inputs& inputs, double* outputs);

// gradient += Σ_i output_grad[i] · ∂output(row i) / ∂weights.
void backward(const Shape& shape, const double* weights, const Inputs& inputs, const Column& output_grad,
              double* gradient);

// An ensemble in float32, with members across the SIMD lanes: its weights are groups × shape.weights × kGroup
// on every instruction set. With 16 lanes a surrogate's step would overflow the first-level cache and leave
// nothing for a second thread.
inline constexpr int kGroup = 8;

// Rows by number. They are checked as they are used.
struct Visits {
  const std::int64_t* rows;
  Index count;
};

struct Targets {
  const float* values;
  // Optional: the member of each group that must not learn from a row, or kGroup for none.
  const std::uint8_t* held_out;
};

// One step of gradient descent on ½ (target − output)² for each visit, at a rate that goes linearly from
// `first_rate` to `last_rate` and is cut where it would carry the output past the target. Each group starts
// at another place in `visits` and wraps around. An exception leaves the weights part-trained.
void train(const Shape& shape, float* weights, Index groups, const Inputs& inputs, Targets targets,
           Visits visits, float first_rate, float last_rate);

// `outputs` is visits × groups × kGroup.
void predict(const Shape& shape, const float* weights, Index groups, const Inputs& inputs, Visits visits,
             float* outputs);

}  // namespace fastls::fmlp
