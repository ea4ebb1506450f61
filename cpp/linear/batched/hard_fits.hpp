// The way from the SIMD lanes to the Ladder, one fit at a time.
#pragma once

#include "linear/batched/lane_solver.hpp"

namespace fastls::lanes {

// Gives a fit to the Ladder, with moments gathered from its rows. It polls `team`, and runs nothing on it.
void fit_from_rows(const ManyFits& job, RowList list, Index fit, Team& team);

// Writes one lane of slot 0 if it can be trusted, and otherwise gives that fit to the Ladder.
void settle(const ManyFits& job, const LaneSolver<DoubleDoubles>& solver,
            const LaneMoments<DoubleDoubles>& moments, int lane, RowList list, Index fit, Team& team);

}  // namespace fastls::lanes
