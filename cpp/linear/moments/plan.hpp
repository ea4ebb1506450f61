// How a Gram pass should read and sum a table, judged from a sample of its rows. A misleading sample costs
// time and never accuracy.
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
  // Whether a float64 pass reads those features by their entries too. See plan_hessian.
  bool sparse_in_float64 = false;
  // The mean number of entries that a row has in them.
  double entries = 0;

  // Whether this pass reads feature j by its entries.
  bool is_sparse(Index j) const {
    return (exact || sparse_in_float64) && std::binary_search(sparse.begin(), sparse.end(), j);
  }
};

// It is exact if that is asked for, or if sparse columns make it cheap.
GramPlan plan_gram(const Rows& rows, bool exact);

// The quickest pass in float64. Sparse columns are then summed row after row, with errors of up to about
// 1e-13 of the columns' norms: enough for a Newton step, but not to decide a rank.
GramPlan plan_hessian(const Rows& rows);

// Every `step`-th row of a table that is not sparse.
Rows every(const Rows& rows, Index step);

}  // namespace fastls
