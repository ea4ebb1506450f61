// The solver for active sets too large to factor: conjugate gradients that keep each coefficient's sign, and
// stop it at zero. Neighbouring penalties share the passes over X, one a SIMD lane. Symbols as in
// quadratic.hpp.
#pragma once

#include <functional>

#include "linear/penalised/column_quadratic.hpp"

namespace fastls {

struct Iterate {
  Support<double> u;
  Buffer<double> gradient;
  double rss;
  Index steps;
  bool converged;
};

// Hands each penalty's result to `take` in order, for as long as that returns true. The penalties fall, and
// `start` is near the first one's solution. The optimality conditions hold to `tolerance` times l1.
void descend_orthants(const ColumnQuadratic<double>& quadratic, Index target, bool positive, double tolerance,
                      const std::vector<Penalty>& penalties, Support<double> start, Team& team,
                      const std::function<bool(const Iterate&)>& take);

}  // namespace fastls
