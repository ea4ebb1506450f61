// The pass that fills Moments::sums, which must be zero, in the scaling that the moments already have.
#pragma once

#include "linear/moments/plan.hpp"

namespace fastls {

// A column whose shift is not zero is not sparse, whatever the plan says.
void add_gram(const Rows& rows, const GramPlan& plan, Moments& moments, Team& team);

}  // namespace fastls
