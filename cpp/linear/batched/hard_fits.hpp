// The fits that a SIMD lane cannot take, one at a time. Each polls `team`, and runs nothing on it.
#pragma once

#include "linear/batched/lanes/solver.hpp"
#include "linear/batched/rows/windows.hpp"

namespace fastls::lanes {

struct OneFit {
  Index place;  // In the Stack.
  RowList rows;
  const Windows* windows = nullptr;  // If the rows are a window's, whose weights may decay.
};

inline OneFit window_at(const Windows& windows, Index i) {
  const RowList rows = windows.rows(windows.start(i), i + 1);
  return {rows[rows.count - 1], rows, &windows};
}

// As `ridge` would fit these rows.
void fit_from_rows(const ManyFits& job, const OneFit& fit, Team& team);

// By the Ladder, from a lane's sums, unless the rows are few or the sums have left float64's range.
void fit_from_lane(const ManyFits& job, const LaneMoments<DoubleDoubles>& moments, int lane,
                   const OneFit& fit, Team& team);

}  // namespace fastls::lanes
