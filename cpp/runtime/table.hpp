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
  // If not null, this is one indicator of a categorical variable, and the stored integers are its codes. The
  // value is 1 where places[code] is `place`, NaN where the code is not below `codes`, and otherwise 0. A
  // variable's indicators stand side by side in their table, in the order of their places.
  const std::int32_t* places = nullptr;
  std::int32_t codes = 0, place = 0;
  // If its data is not null, the indicator is multiplied by these numbers: a level times a number. Where one
  // of them is not finite, the variable's other columns are NaN.
  struct Numbers {
    const char* data = nullptr;
    Index stride = 0;
    Type type = Type::f64;
  } times = {};

  // Those numbers as a column, if there are any.
  std::optional<Column> multiplier() const;
  // A view of the rows first, first + step, first + 2 · step …
  Column strided(Index first, Index step = 1) const;

  // out[i · out_stride] = value(first + i), for i < count.
  void read(Index first, Index count, double* out, Index out_stride = 1) const;

  // Whether read() may round, as it does for 64-bit integers past 2⁵³.
  bool rounds() const { return !places && (type == Type::i64 || type == Type::u64); }
  // As read(), for value − shift. An integer is rounded only after the subtraction.
  void read_less(double shift, Index first, Index count, double* out, Index out_stride = 1) const;
  // For a column that rounds: what read_less() loses. Returns false, leaving `out` unset, if that is nothing.
  bool read_rests(double shift, Index first, Index count, double* out) const;

  // For an indicator: the place that each row's code stands for, or kNoPlace. Throws NotFinite for a missing
  // code. The multiplier is left to the caller.
  static constexpr std::int32_t kNoPlace = -1;
  void read_places(Index first, Index count, std::int32_t* out) const;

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
  // If not empty, what epsilons() returns: the columns were computed, and carry more than their type's
  // rounding.
  std::vector<double> rounding = {};

  // Copies rows first … first + count − 1 to `out`, row-major and `out_stride` ≥ cols apart.
  void read(Index first, Index count, double* out, Index out_stride) const;

  // Copies columns first … first + count − 1 of all rows to `out`, row-major.
  void read_columns(Index first, Index count, double* out) const;

  // For each column, the relative rounding that its values may carry: the spacing of its type at 1, or zero
  // for integers and for floats that hold only whole numbers.
  std::vector<double> epsilons() const;

  // How many columns the categorical variable that starts at column j has, with a multiplier or without: zero
  // if none starts there.
  Index indicators(Index j) const;

  // The values that the table stores: a categorical variable has one for each row.
  Index entries() const;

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
