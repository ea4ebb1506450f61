#include "runtime/table.hpp"

#include <algorithm>
#include <cmath>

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

// In the order of Type.
constexpr decltype(&convert<double>) kConverters[] = {
    convert<double>,        convert<float>,         convert<Eigen::half>,  convert<std::int64_t>,
    convert<std::int32_t>,  convert<std::int16_t>,  convert<std::int8_t>,  convert<std::uint64_t>,
    convert<std::uint32_t>, convert<std::uint16_t>, convert<std::uint8_t>, convert<Boolean>};

}  // namespace

void Column::read(Index first, Index count, double* out, Index out_stride) const {
  kConverters[static_cast<int>(type)](data + first * stride, stride, count, out, out_stride);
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

double Table::epsilon(Index j) const {
  const Type type = sparse ? sparse->values.type : columns[j].type;
  return type == Type::f32 ? 0x1p-23 : type == Type::f16 ? 0x1p-10 : 0x1p-52;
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
