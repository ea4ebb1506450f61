// Integer ids as consecutive codes.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/table.hpp"

namespace fastls {

// Numbers the distinct values 0, 1, … in order of first appearance, and writes each row's number to `codes`.
// Returns the row where each first appears. The column must hold signed integers, of any width.
std::vector<std::int64_t> encode_integers(const Column& values, Index count, std::int32_t* codes);

}  // namespace fastls
