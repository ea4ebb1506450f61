// What a table holds, found before a fit: the levels that occur, and the rows with a missing value.
#pragma once

#include "runtime/table.hpp"

namespace fastls {

// For each code below `n_codes`, some row of positive weight that has it, or −1. Other codes are ignored.
std::vector<std::int64_t> rows_of_codes(const Column& codes, Index rows, Index n_codes,
                                        const std::optional<Column>& weights);

// Sets missing[i] to 1 if row i has a NaN or a missing code. Returns the row and column of an infinity, if
// any.
std::optional<std::pair<Index, Index>> mark_missing(const Table& table, std::uint8_t* missing);

// Whether any of these rows has a NaN, an infinity or a missing code. It reads no other row.
bool has_non_finite(const Table& table, const std::int64_t* rows, Index count);

}  // namespace fastls
