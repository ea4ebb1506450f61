// Everything that a linear fit needs to know about its rows.
//
//   n rows, p features, k targets.
//   z = the row [x, 1, y], of m = p + 1 + k columns, each shifted and scaled as the ColumnScaling says.
//   w = the row's weight, times ColumnScaling::weight_scale.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/double_double.hpp"
#include "runtime/table.hpp"
#include "runtime/team.hpp"

namespace fastls {

// The rows of a fit. The targets are dense, and weights are finite and not negative.
struct Rows {
  Table x, y;
  std::optional<Column> weights;

  Index count() const { return x.rows; }
  Index count_positive() const;  // The rows of positive weight.
  Index width() const { return x.cols + 1 + y.cols; }
};

// z_j = (value_j − shift_j) · scale_j. The shift is a typical value, so that centring later cancels few
// digits. Scales are powers of two (of four for weights), so they lose nothing; they are 1 unless squares
// would overflow or underflow. The column of ones has shift 0 and scale 1.
struct ColumnScaling {
  std::vector<double> shift, scale;
  double weight_scale = 1;
};

struct Moments {
  Index features = 0, targets = 0;
  Index rows = 0;  // Those of positive weight.
  ColumnScaling scaling;
  std::vector<double> epsilon;  // Each feature's own precision.
  // Whether the sums are good to about 104 bits, rather than 53.
  bool exact = false;
  // p + 2 rows of m. Row i ≤ p holds Σ w z_i z_j for j ≥ i; the last row holds Σ w z_j² for the targets.
  Buffer<DoubleDouble> sums;

  Index width() const { return features + 1 + targets; }
  Index ones() const { return features; }
  Index target(Index t) const { return features + 1 + t; }

  // Σ w z_i z_j, for i ≤ j that are not two different targets.
  DoubleDouble& sum(Index i, Index j) { return sums[(i > features ? features + 1 : i) * width() + j]; }
  const DoubleDouble& sum(Index i, Index j) const {
    return sums[(i > features ? features + 1 : i) * width() + j];
  }
  // Σ w z_j.
  DoubleDouble total(Index j) const { return j < ones() ? sum(j, ones()) : sum(ones(), j); }
  DoubleDouble weight() const { return sum(ones(), ones()); }
  // In z: the mean if `centred`, and otherwise the caller's zero.
  DoubleDouble origin(Index j, bool centred) const {
    return centred ? total(j) / weight() : -scaling.shift[j] * scaling.scale[j];
  }
  // Σ w (z_j − origin)².
  double squares(Index j, bool centred) const {
    const DoubleDouble o = origin(j, centred);
    return std::max((sum(j, j) - o * (total(j) * 2.0 - weight() * o)).hi, 0.0);
  }
};

// For each column of [x, 1, y], in the caller's units: its origin, and its squares about that.
std::vector<DoubleDouble> column_centres(const Moments& moments, bool centred);
std::vector<double> column_squares(const Moments& moments, bool centred);

// In the caller's units, and about the centres given for each column of [x, 1, y]: the products of the
// features with all columns as p × m, and then a row with the squares of all.
std::vector<double> products_about(const Moments& moments, const std::vector<DoubleDouble>& centres);

// About how long gather_moments takes on one thread, for sizing a Team.
double gather_nanoseconds(const Rows& rows);

// One pass over the rows; a second if the first shows that the scaling was badly guessed. Mostly empty
// columns give exact moments even if they are not asked for. Throws NotFinite. With no rows, all sums are
// zero.
Moments gather_moments(const Rows& rows, Team& team, bool exact = false);
struct GramPlan;
Moments gather_moments(const Rows& rows, const GramPlan& plan, Team& team);

// The rows of float64 moments again, in double-double. The scales stay, and the shifts may change.
Moments gather_exactly(const Rows& rows, const Moments& rounded, Team& team);

// The moments of these rows with the scaling and the count of `like`.
Moments gather_like(const Rows& rows, const Moments& like, bool exact, Team& team);

}  // namespace fastls
