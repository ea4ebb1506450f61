// Sorts the columns within the rows of a sparse matrix. scikit-learn's text vectorizers leave them unsorted.
#pragma once

#include <cstdint>

#include "runtime/index.hpp"

namespace fastls {

// Copies the entries of each row in rising column order. `starts` has rows + 1 entries, and must rise.
// Returns false if a row has a column twice.
bool sort_rows(const std::int32_t* starts, Index rows, const std::int32_t* columns, const double* values,
               std::int32_t* sorted_columns, double* sorted_values);

}  // namespace fastls
