// A view of the caller's numbers, where they lie. It owns nothing: the arrays must outlive it.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "runtime/index.hpp"

namespace fastls {

enum class Type : std::uint8_t { f64, f32, f16, i64, i32, i16, i8, u64, u32, u16, u8, boolean };

// Values of one type, `stride` bytes apart. The stride may be zero or negative, and nothing need be aligned.
struct Column {
  const char* data = nullptr;
  Index stride = 0;
  Type type = Type::f64;

  // out[i · out_stride] = value(first + i), for i < count.
  void read(Index first, Index count, double* out, Index out_stride = 1) const;

  double operator[](Index row) const {
    double value;
    read(row, 1, &value);
    return value;
  }
};

// An array of 32-bit or 64-bit indices.
struct Indices {
  const void* data = nullptr;
  bool wide = false;

  Index operator[](Index i) const {
    return wide ? static_cast<const std::int64_t*>(data)[i] : static_cast<const std::int32_t*>(data)[i];
  }
};

// Compressed sparse rows. Row i has the entries starts[i] … starts[i + 1] − 1, in rising column order.
struct SparseRows {
  Indices starts, columns;
  Column values;
};

struct Table {
  Index rows = 0, cols = 0;
  std::vector<Column> columns;  // Empty if sparse.
  std::optional<SparseRows> sparse;

  // Copies rows first … first + count − 1 to `out`, row-major and `out_stride` ≥ cols apart.
  void read(Index first, Index count, double* out, Index out_stride) const;

  // Copies columns first … first + count − 1 of all rows to `out`, row-major.
  void read_columns(Index first, Index count, double* out) const;

  // The spacing of column j's own type at 1. Integers count as float64, which they become.
  double epsilon(Index j) const;

  // How many columns from j on, `most` at most, are floats that lie side by side in each row.
  Index adjacent_floats(Index j, Index most) const;

  // The row and column of the first NaN or infinity.
  std::optional<std::pair<Index, Index>> find_non_finite() const;
};

// A view of a float64 matrix; the strides count elements.
Table view_matrix(const double* data, Index rows, Index cols, Index row_stride, Index col_stride = 1);

// A kernel met a NaN or an infinity in its input. Python finds and names the cell.
struct NotFinite : std::invalid_argument {
  NotFinite() : std::invalid_argument("the input contains NaN or infinity") {}
};

}  // namespace fastls
