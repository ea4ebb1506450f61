// Least squares with an effect for each level of some factors, whose indicators are never built.
#pragma once

#include "linear/methods/fit.hpp"

namespace fastls::effects {

// Row i has the level codes[i], which is below `levels`.
struct Levels {
  const std::int32_t* codes;
  Index levels;
};

struct Absorbed {
  // Whether each row was fitted. One of weight zero is not, and nor is one that is alone in a level, which
  // its own effect would match.
  std::vector<std::uint8_t> kept;
  // Those rows of [x, y], less their means and their effects: row-major, with m = p + k columns.
  std::unique_ptr<double[]> values;
  Index rows = 0;
  std::vector<double> means, squares;  // Of each column, before the effects were taken.
  // For each factor: its levels' weights, and their effects on each column, whose weighted mean is zero.
  std::vector<std::vector<double>> weights, effects;
  // What the iterations left, as a share of a column's norm, if that is over their tolerance; else zero.
  double unconverged = 0;
  std::optional<Fit> fit;
};

// Throws NotFinite, and std::invalid_argument if no row is left.
Absorbed absorb(const Rows& rows, const std::vector<Levels>& factors);

}  // namespace fastls::effects
