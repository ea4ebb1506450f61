// How a Gram pass should go about a table, judged from a sample of its rows. A misleading sample costs time
// and never accuracy.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

struct GramPlan {
  // Whether the sums are to be in double-double.
  bool exact = false;
  // The features that an exact pass reads by their entries, in rising order.
  std::vector<Index> sparse;
  // Whether an exact pass costs no more than one in float64 and another for refinement.
  bool exact_beats_refining = false;
  // Without shifts, each sum has the accuracy of its own terms, however they differ from the columns' others.
  bool shifted = true;
};

// It is exact if that is asked for, or if mostly empty columns make it cheap.
GramPlan plan_gram(const Rows& rows, bool exact);

// Every `step`-th row of a table that is not sparse.
Rows every(const Rows& rows, Index step);

}  // namespace fastls
