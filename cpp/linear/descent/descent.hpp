// Gradient descent for one neuron with output ⟨x, coef⟩, where x is a scaled row followed by the bias input.
// Adaline and the perceptron differ only in the error e that a row reports.
#pragma once

#include <cstdint>
#include <optional>

#include "linear/descent/scaled_rows.hpp"

namespace fastls {

struct Neuron {
  ScaledRows rows;
  // 1, or 0 for a fit with no intercept.
  double bias_input;
  // One for each row. Null means zeros for the targets and ones for the weights.
  const double *targets, *weights;
  // If so, targets are ±1, and e is the target where the output lacks its sign and 0 elsewhere. If not,
  // e = target − output.
  bool sign_output;

  Index size() const { return rows.table().cols + 1; }
};

// Writes Σ w e x to `negative_gradient`, and returns Σ w e².
double batch_pass(const Neuron& neuron, const double* coef, double* negative_gradient);

struct Steps {
  // After t rows the rate is η = rate / √(1 + slowing · t), and t starts at `seen`.
  double rate, slowing, seen;
  // Whether to cut a step that would carry the output past the target.
  bool cut;
  // Optional, one for each coefficient: before each row, coef ← coef · max(0, 1 − η decay) + η drift. That
  // touches every coefficient, so it is done once for `lump` rows, with η times as many.
  const double *decay, *drift;
  Index lump;
  // Seeds the order of the rows. Without one they come as they lie.
  std::optional<std::uint64_t> shuffle;
};

// coef += η w e x for each row in turn. Returns Σ w e², with each error as it was met.
double stochastic_pass(const Neuron& neuron, const Steps& steps, double* coef);

}  // namespace fastls
