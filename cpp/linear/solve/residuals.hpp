// Residuals of trial solutions, for refinement. Symbols as in moments.hpp.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// A regression of one column of z on the features and the ones: r = z_column − Σ_{j≤p} coef_j z_j.
struct Regression {
  static constexpr Index kNoColumn = -1;

  Index column = kNoColumn;
  // Added to the right-hand side of the normal equations, if not empty. The dual problem has only this.
  std::vector<double> side;
  double unreachable = 0;  // The squared norm of the part of `side` that no solution can reach.
  std::vector<DoubleDouble> coef;
  // What a measurement fills in: Σ w r z_j for j ≤ p, and Σ w r².
  std::vector<DoubleDouble> gradient;
  DoubleDouble rss = 0.0;

  bool has_rss() const { return column != kNoColumn; }
};

// One pass over the rows for all the regressions: in double-double if `exact`, which costs ten times the
// arithmetic, and otherwise in float64.
void measure_residuals(const Rows& rows, const ColumnScaling& scaling,
                       const std::vector<Regression*>& regressions, bool exact, Team& team);

// The same from exact moments. The rss is then good to about 2⁻¹⁰⁰ of the column's own sum of squares.
void measure_residuals(const Moments& moments, Regression& regression);

}  // namespace fastls
