// Integer ids as consecutive codes.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/table.hpp"

namespace fastls {

// Numbers the distinct values 0, 1, … in order of first appearance, and writes each row's number to `codes`.
// Returns the row where each first appears. The column must hold signed integers, of any width.
std::vector<std::int64_t> encode_integers(const Column& values, Index count, std::int32_t* codes);

// The same for text in Arrow's layout: row i has the bytes from offsets[i] up to offsets[i + 1]. The rows
// that `missing` marks, unless it is null, are one further value. Throws if an offset lies outside the `size`
// bytes.
std::vector<std::int64_t> encode_text(const std::int64_t* offsets, const char* bytes, Index size,
                                      const std::uint8_t* missing, Index count, std::int32_t* codes);

}  // namespace fastls
