#include "bindings/arrays.hpp"

#include <limits>
#include <string>

#include "runtime/memory.hpp"
#include "runtime/team.hpp"

namespace fastls::bindings {
namespace {

// Far past any memory, and low enough that a count of bytes for each column cannot overflow.
constexpr Index kMostColumns = Index{1} << 56;

bool native(const py::dtype& dtype) { return dtype.byteorder() != (PY_LITTLE_ENDIAN ? '>' : '<'); }

Type type_of(const py::array& array) {
  struct Known {
    char kind;
    Index size;
    Type type;
  };
  static constexpr Known known[] = {{'f', 8, Type::f64}, {'f', 4, Type::f32}, {'f', 2, Type::f16},
                                    {'i', 8, Type::i64}, {'i', 4, Type::i32}, {'i', 2, Type::i16},
                                    {'i', 1, Type::i8},  {'u', 8, Type::u64}, {'u', 4, Type::u32},
                                    {'u', 2, Type::u16}, {'u', 1, Type::u8},  {'b', 1, Type::boolean}};
  const py::dtype dtype = array.dtype();
  for (const Known& entry : known) {
    if (dtype.kind() == entry.kind && dtype.itemsize() == entry.size && native(dtype)) return entry.type;
  }
  throw py::type_error("expected real numbers in this machine's byte order");
}

// Never a converted copy, which would be freed before the kernel reads it.
py::array existing_array(py::handle object) {
  if (!py::isinstance<py::array>(object)) throw py::type_error("expected a NumPy array");
  return py::reinterpret_borrow<py::array>(object);
}

Indices to_indices(const py::array& array) {
  const Type type = type_of(array);
  require(
      array.ndim() == 1 && (array.flags() & py::array::c_style) && (type == Type::i32 || type == Type::i64),
      "sparse indices must be contiguous 32-bit or 64-bit integers");
  return {array.data(), type == Type::i64};
}

bool has_sound_rows(const Table& table, Index entries) {
  const SparseRows& rows = *table.sparse;
  if (rows.starts[0] != 0) return false;
  Team team(0);
  for (Index i = 0; i < table.rows; ++i) {
    if (i % 4096 == 4095) team.poll();
    const Index end = rows.starts[i + 1];
    if (end < rows.starts[i] || end > entries) return false;
    for (Index e = rows.starts[i], previous = -1; e < end; previous = rows.columns[e++]) {
      if (rows.columns[e] <= previous || rows.columns[e] >= table.cols) return false;
    }
  }
  return true;
}

Table sparse_table(const py::tuple& parts) {
  require(parts.size() == 4, "a sparse table has four parts");
  const py::array starts = existing_array(parts[0]), columns = existing_array(parts[1]),
                  values = existing_array(parts[2]);
  const Table table{starts.size() - 1,
                    parts[3].cast<Index>(),
                    {},
                    SparseRows{to_indices(starts), to_indices(columns), to_column(values)}};
  require(table.cols <= kMostColumns, "the sparse matrix has more than 2**56 columns");
  const Index entries = std::min(columns.size(), values.size());
  require(table.rows >= 0 && table.cols >= 0 && without_gil([&] { return has_sound_rows(table, entries); }),
          "the sparse matrix is damaged: its indices are out of order or out of range");
  return table;
}

void add_indicators(Column codes, const py::array& places, Index width, Table& table) {
  constexpr Index kMost = std::numeric_limits<std::int32_t>::max();
  require(codes.type >= Type::i64 && codes.type <= Type::u8, "the codes of a category must be integers");
  require(places.ndim() == 1 && (places.flags() & py::array::c_style) && type_of(places) == Type::i32 &&
              places.size() <= kMost && width >= 0 && width <= kMost,
          "the places of the levels must be contiguous 32-bit integers");
  codes.places = static_cast<const std::int32_t*>(places.data());
  codes.codes = static_cast<std::int32_t>(places.size());
  const auto valid = [&](std::int32_t place) { return place >= Column::kNoPlace && place < width; };
  require(std::all_of(codes.places, codes.places + codes.codes, valid), "a level's place is out of range");
  require_memory(static_cast<double>(width) * sizeof(Column), "a table of this many levels");
  for (; codes.place < width; ++codes.place) table.columns.push_back(codes);
}

// The rounding that a computed column inherits from its inputs, if its dtype states one.
double stated_epsilon(const py::array& numbers) {
  const py::object metadata = numbers.dtype().attr("metadata");
  const double epsilon = metadata.is_none() ? 0 : metadata.attr("get")("epsilon", 0.0).cast<double>();
  require(epsilon >= 0 && epsilon < 1, "a column's epsilon must be at least 0 and below 1");
  return epsilon;
}

Table column_table(py::handle list) {
  Table table;
  table.rows = -1;
  std::vector<double> stated;
  for (const py::handle item : list) {
    const std::size_t parts = py::isinstance<py::tuple>(item) ? py::len(item) : 1;
    require(parts == 1 || parts == 3 || parts == 4, "a categorical column has three or four parts");
    const auto part = [&](Index i) {
      return parts == 1 ? item : py::handle(PyTuple_GET_ITEM(item.ptr(), i));
    };
    const py::array first = existing_array(part(0)), numbers = parts == 4 ? existing_array(part(3)) : first;
    require((table.rows < 0 || first.size() == table.rows) && numbers.size() == first.size(),
            "the columns differ in length");
    table.rows = first.size();
    Column column = to_column(first);
    if (parts == 4) {
      const Column multiplier = to_column(numbers);
      column.times = {multiplier.data, multiplier.stride, multiplier.type};
    }
    if (parts == 1) {
      table.columns.push_back(column);
    } else {
      add_indicators(column, existing_array(part(1)), part(2).cast<Index>(), table);
    }
    stated.resize(table.columns.size(), parts == 4 || column.type == Type::f64 ? stated_epsilon(numbers) : 0);
  }
  table.rows = std::max<Index>(table.rows, 0);
  table.cols = static_cast<Index>(table.columns.size());
  if (std::count(stated.begin(), stated.end(), 0.0) < table.cols) {
    table.rounding = without_gil([&] { return table.epsilons(); });
    for (Index j = 0; j < table.cols; ++j) table.rounding[j] = std::max(table.rounding[j], stated[j]);
  }
  return table;
}

}  // namespace

void require_shape(const py::array& array, std::initializer_list<Index> shape, const char* name) {
  const auto fits = [](Index wanted, Index found) { return wanted == -1 || wanted == found; };
  if (!std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim(), fits)) {
    throw std::invalid_argument(std::string(name) + " has the wrong shape");
  }
}

Column to_column(const py::array& array) {
  require_shape(array, {-1}, "a column");
  return {static_cast<const char*>(array.data()), array.strides(0), type_of(array)};
}

Table to_table(py::handle data) {
  Table table;
  if (data.is_none()) return table;
  if (py::isinstance<py::tuple>(data)) return sparse_table(py::reinterpret_borrow<py::tuple>(data));
  if (py::isinstance<py::list>(data)) return column_table(data);
  const py::array array = existing_array(data);
  require(array.ndim() == 1 || array.ndim() == 2, "a table has one or two dimensions");
  table.rows = array.shape(0);
  table.cols = array.ndim() == 2 ? array.shape(1) : 1;
  require_memory(static_cast<double>(table.cols) * sizeof(Column), "a table of this many columns");
  table.columns.assign(table.cols,
                       {static_cast<const char*>(array.data()), array.strides(0), type_of(array)});
  for (Index j = 1; j < table.cols; ++j) table.columns[j].data += j * array.strides(1);
  return table;
}

}  // namespace fastls::bindings
