#include "runtime/table.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/double_double.hpp"
#include "runtime/simd.hpp"
#include "runtime/team.hpp"
#include "runtime/unaligned.hpp"

namespace fastls {
namespace {

// NumPy takes any non-zero byte for true.
struct Boolean {
  std::uint8_t byte;
  explicit operator double() const { return byte != 0; }
};

template <class T>
void convert(const char* from, Index stride, Index count, double* out, Index out_stride) {
  const auto value = [](const char* address) { return static_cast<double>(load_unaligned<T>(address)); };
  if (stride == sizeof(T) && out_stride == 1) {
    for (Index i = 0; i < count; ++i) out[i] = value(from + i * Index{sizeof(T)});
  } else {
    for (Index i = 0; i < count; ++i) out[i * out_stride] = value(from + i * stride);
  }
}

// Calls visit(T()) with the C++ type of the values.
template <class Visit>
void with_type(Type type, Visit visit) {
  switch (type) {
    case Type::f64:
      return visit(double());
    case Type::f32:
      return visit(float());
    case Type::f16:
      return visit(Eigen::half());
    case Type::i64:
      return visit(std::int64_t());
    case Type::i32:
      return visit(std::int32_t());
    case Type::i16:
      return visit(std::int16_t());
    case Type::i8:
      return visit(std::int8_t());
    case Type::u64:
      return visit(std::uint64_t());
    case Type::u32:
      return visit(std::uint32_t());
    case Type::u16:
      return visit(std::uint16_t());
    case Type::u8:
      return visit(std::uint8_t());
    case Type::boolean:
      return visit(Boolean());
  }
}

// Calls visit(i, the place of row first + i, or nothing if its code is missing).
template <class Visit>
void for_places(const Column& column, Index first, Index count, Visit visit) {
  with_type(column.type, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_integral_v<T>) {
      const char* const from = column.data + first * column.stride;
      const Index stride = column.stride;
      const std::int32_t* const places = column.places;
      const auto codes = static_cast<std::uint64_t>(column.codes);
      for (Index i = 0; i < count; ++i) {
        const auto code = static_cast<std::uint64_t>(load_unaligned<T>(from + i * stride));
        visit(i, code < codes ? std::optional(places[code]) : std::nullopt);
      }
    }
  });
}

// Past this many codes, looking at all their places takes longer than the rows of a panel.
constexpr std::int32_t kMostSearchedCodes = 512;

// Most variables' places are their codes, or one less, which vector instructions can read. Returns false for
// any other variable, and if a code is missing.
template <class T>
bool read_in_order(const Column& column, Index first, Index count, std::int32_t* __restrict out) {
  if (column.stride != sizeof(T) || column.codes == 0) return false;
  const std::int32_t *const places = column.places, offset = places[0];
  std::int32_t differences = 0;
  for (std::int32_t code = 0; code < column.codes; ++code) differences |= (places[code] - code) ^ offset;
  if (differences != 0) return false;
  const char* __restrict const from = column.data + first * column.stride;
  std::uint32_t highest = 0;
  for (Index i = 0; i < count; ++i) {
    const auto code = static_cast<std::uint32_t>(load_unaligned<T>(from + i * Index{sizeof(T)}));
    highest = std::max(highest, code);
    out[i] = static_cast<std::int32_t>(code + offset);
  }
  return highest < static_cast<std::uint32_t>(column.codes);
}

// An integer's two halves are exact as doubles. Calls visit(i, value − shift).
template <class Visit>
void for_differences(const Column& column, double shift, Index first, Index count, Visit visit) {
  const auto each = [&, from = column.data + first * column.stride, stride = column.stride](auto zero) {
    for (Index i = 0; i < count; ++i) {
      const auto value = load_unaligned<decltype(zero)>(from + i * stride);
      const auto lower = static_cast<std::uint32_t>(value);
      visit(i, two_sum(static_cast<double>(value - lower), -shift) + static_cast<double>(lower));
    }
  };
  column.type == Type::i64 ? each(std::int64_t()) : each(std::uint64_t());
}

// Rounding leaves a float whole only from `limit` on, so one that is whole and smaller was never rounded.
struct FloatType {
  double epsilon, limit;
  // A column whose first values are smaller is not searched: its rounding is far below one unit either way.
  double least;
};

std::optional<FloatType> float_type(Type type) {
  if (type == Type::f64) return FloatType{0x1p-52, 0x1p52, 0x1p36};
  if (type == Type::f32) return FloatType{0x1p-23, 0x1p23, 2};
  return type == Type::f16 ? std::optional(FloatType{0x1p-10, 0x1p10, 2}) : std::nullopt;
}

// A NaN counts as whole, so that missing values do not decide a column's rounding.
bool is_whole(double value, double limit) {
  return !(std::abs(value) >= limit) && !(std::abs(value - std::nearbyint(value)) > 0);
}

// Rows are searched in blocks that stay in the cache for all columns, after a short one that settles most.
constexpr Index kFirstBlock = 8, kSearchedBlock = 256;

std::vector<double> sparse_epsilons(const Table& table) {
  const SparseRows& x = *table.sparse;
  const std::optional<FloatType> type = float_type(x.values.type);
  std::vector<double> out(table.cols);
  if (!type) return out;
  Team team(0);
  double block[kSearchedBlock];
  for (Index first = 0, entries = x.starts[table.rows]; first < entries; first += kSearchedBlock) {
    if (first % (kSearchedBlock << 10) == 0) team.poll();
    const Index count = std::min(kSearchedBlock, entries - first);
    x.values.read(first, count, block);
    for (Index e = 0; e < count; ++e) {
      if (!is_whole(block[e], type->limit)) out[x.columns[first + e]] = type->epsilon;
    }
  }
  return out;
}

// A multiplier is read as float64, which rounds the largest integers.
double multiplier_epsilon(const Column& numbers, Index rows) {
  if (numbers.rounds() && rows > 0 && std::fabs(numbers[0]) >= 0x1p52) return 0x1p-52;
  return Table{rows, 1, {numbers}, std::nullopt}.epsilons()[0];
}

}  // namespace

std::optional<Column> Column::multiplier() const {
  return times.data ? std::optional(Column{times.data, times.stride, times.type}) : std::nullopt;
}

Column Column::strided(Index first, Index step) const {
  Column view = *this;
  view.data += first * stride;
  view.stride *= step;
  if (times.data) view.times = {times.data + first * times.stride, times.stride * step, times.type};
  return view;
}

void Column::read(Index first, Index count, double* out, Index out_stride) const {
  if (times.data) {
    multiplier()->read(first, count, out, out_stride);
    return for_places(*this, first, count, [=, own = place](Index i, std::optional<std::int32_t> found) {
      double& value = out[i * out_stride];
      value = !found ? std::numeric_limits<double>::quiet_NaN() : *found == own ? value : value - value;
    });
  }
  if (places) {
    return for_places(*this, first, count, [=, own = place](Index i, std::optional<std::int32_t> found) {
      out[i * out_stride] = found ? *found == own : std::numeric_limits<double>::quiet_NaN();
    });
  }
  with_type(type, [&](auto zero) {
    convert<decltype(zero)>(data + first * stride, stride, count, out, out_stride);
  });
}

void Column::read_less(double shift, Index first, Index count, double* out, Index out_stride) const {
  if (rounds()) {
    return for_differences(*this, shift, first, count,
                           [=](Index i, DoubleDouble value) { out[i * out_stride] = value.hi; });
  }
  read(first, count, out, out_stride);
  for (Index i = 0; i < count; ++i) out[i * out_stride] -= shift;
}

bool Column::read_rests(double shift, Index first, Index count, double* out) const {
  // With no shift, a value is exact if adding 2⁵³ leaves its top ten bits clear.
  std::uint64_t bits = 0;
  const std::uint64_t lift = type == Type::i64 ? std::uint64_t{1} << 53 : 0;
  for (Index i = 0; i < count; ++i) bits |= load_unaligned<std::uint64_t>(data + (first + i) * stride) + lift;
  if (shift == 0 && bits >> (type == Type::i64 ? 54 : 53) == 0) return false;
  bool any = false;
  for_differences(*this, shift, first, count,
                  [&](Index i, DoubleDouble value) { any = ((out[i] = value.lo) != 0) || any; });
  return any;
}

void Column::read_places(Index first, Index count, std::int32_t* out) const {
  if (codes <= kMostSearchedCodes &&
      (type == Type::i8    ? read_in_order<std::int8_t>(*this, first, count, out)
       : type == Type::i16 ? read_in_order<std::int16_t>(*this, first, count, out)
                           : type == Type::i32 && read_in_order<std::int32_t>(*this, first, count, out))) {
    return;
  }
  for_places(*this, first, count, [=](Index i, std::optional<std::int32_t> found) {
    if (!found) throw NotFinite();
    out[i] = *found;
  });
}

void Table::read(Index first, Index count, double* out, Index out_stride) const {
  if (sparse) {
    for (Index i = 0; i < count; ++i, out += out_stride) {
      std::fill_n(out, cols, 0.0);
      const Index end = sparse->starts[first + i + 1];
      for (Index e = sparse->starts[first + i]; e < end; ++e) out[sparse->columns[e]] = sparse->values[e];
    }
    return;
  }
  for (Index j = 0; j < cols;) {
    const Column& column = columns[j];
    if (const Index levels = column.times.data ? 0 : indicators(j); levels > 1) {
      for_places(column, first, count, [=](Index i, std::optional<std::int32_t> found) {
        double* const row = out + i * out_stride + j;
        std::fill_n(row, levels, found ? 0 : std::numeric_limits<double>::quiet_NaN());
        if (found && *found >= 0 && *found < levels) row[*found] = 1;
      });
      j += levels;
      continue;
    }
    const Index run = adjacent_floats(j, cols - j);
    if (run < simd::Doubles::kLanes) {
      column.read(first, count, out + j++, out_stride);
      continue;
    }
    for (Index i = 0; i < count; ++i) {
      const Column row{column.data + (first + i) * column.stride, columns[j + 1].data - column.data,
                       column.type};
      row.read(0, run, out + i * out_stride + j);
    }
    j += run;
  }
}

void Table::read_columns(Index first, Index count, double* out) const {
  if (!sparse) {
    const Table block{rows, count, {columns.begin() + first, columns.begin() + first + count}, std::nullopt};
    return block.read(0, rows, out, count);
  }
  std::fill_n(out, rows * count, 0.0);
  for (Index i = 0; i < rows; ++i, out += count) {
    Index e = sparse->starts[i];
    const Index end = sparse->starts[i + 1];
    for (Index past = end; e < past;) {
      const Index middle = (e + past) / 2;
      sparse->columns[middle] < first ? e = middle + 1 : past = middle;
    }
    for (; e < end && sparse->columns[e] < first + count; ++e)
      out[sparse->columns[e] - first] = sparse->values[e];
  }
}

std::vector<double> Table::epsilons() const {
  if (!rounding.empty()) return rounding;
  if (sparse) return sparse_epsilons(*this);
  std::vector<double> out(cols);
  std::vector<Index> open;
  for (Index j = 0; j < cols; ++j) {
    if (const std::optional<Column> numbers = columns[j].multiplier()) {
      out[j] = columns[j].place > 0 && j > 0 ? out[j - 1] : multiplier_epsilon(*numbers, rows);
      continue;
    }
    const std::optional<FloatType> type = float_type(columns[j].type);
    if (!type) continue;
    // The first value settles most columns.
    if (rows > 0 && !is_whole(columns[j][0], type->limit)) {
      out[j] = type->epsilon;
    } else {
      open.push_back(j);
    }
  }
  if (open.empty()) return out;
  Team team(0);
  double block[kSearchedBlock];
  for (Index first = 0, count = 0; first < rows && !open.empty(); first += count) {
    if (first > 0) team.poll();
    count = std::min(first == 0 ? kFirstBlock : kSearchedBlock, rows - first);
    const auto settled = [&](Index j) {
      const FloatType type = *float_type(columns[j].type);
      columns[j].read(first, count, block);
      bool whole = true, searched = first > 0;
      for (Index i = 0; i < count; ++i) {
        whole &= is_whole(block[i], type.limit);
        searched |= !(std::abs(block[i]) < type.least);
      }
      out[j] = whole && searched ? 0 : type.epsilon;
      return out[j] > 0;
    };
    open.erase(std::remove_if(open.begin(), open.end(), settled), open.end());
  }
  return out;
}

Index Table::indicators(Index j) const {
  if (sparse || !columns[j].places || columns[j].place != 0) return 0;
  Index count = 1;
  while (j + count < cols && columns[j + count].place == count) ++count;
  return count;
}

Index Table::entries() const {
  if (sparse) return sparse->starts[rows];
  return rows * std::count_if(columns.begin(), columns.end(),
                              [](const Column& column) { return column.place == 0; });
}

Index Table::adjacent_floats(Index j, Index most) const {
  if (sparse || (columns[j].type != Type::f64 && columns[j].type != Type::f32)) return 0;
  const Column& head = columns[j];
  const std::uintptr_t size = head.type == Type::f64 ? 8 : 4;
  const auto follows = [&](Index run) {
    const Column& column = columns[j + run];
    return column.type == head.type && column.stride == head.stride &&
           reinterpret_cast<std::uintptr_t>(column.data) ==
               reinterpret_cast<std::uintptr_t>(head.data) + run * size;
  };
  Index run = 1;
  while (run < most && j + run < cols && follows(run)) ++run;
  return run;
}

std::optional<std::pair<Index, Index>> Table::find_non_finite() const {
  Team team(0);
  if (sparse) {
    for (Index i = 0; i < rows; ++i) {
      if (i % 1024 == 0) team.poll();
      for (Index e = sparse->starts[i]; e < sparse->starts[i + 1]; ++e) {
        if (!std::isfinite(sparse->values[e])) return std::pair{i, sparse->columns[e]};
      }
    }
    return std::nullopt;
  }
  // Blocks of about 32 KB stay in the first-level cache.
  const Index block = ceil_div(4096, std::max<Index>(cols, 1));
  std::vector<double> values(block * cols);
  for (Index first = 0; first < rows && cols > 0; first += block) {
    team.poll();
    const Index count = std::min(block, rows - first);
    read(first, count, values.data(), cols);
    for (Index e = 0; e < count * cols; ++e) {
      if (!std::isfinite(values[e])) return std::pair{first + e / cols, e % cols};
    }
  }
  return std::nullopt;
}

Table view_matrix(const double* data, Index rows, Index cols, Index row_stride, Index col_stride) {
  Table table{rows, cols, std::vector<Column>(cols), std::nullopt};
  for (Index j = 0; j < cols; ++j) {
    table.columns[j] = {reinterpret_cast<const char*>(data + j * col_stride), row_stride * 8, Type::f64};
  }
  return table;
}

}  // namespace fastls
