#include "runtime/survey.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/team.hpp"
#include "runtime/unaligned.hpp"

namespace fastls {
namespace {

// A block of one column stays in the first-level cache, and of a row-major table in the second.
constexpr Index kBlock = 512, kBlocksInTask = 32;

using Cell = std::optional<std::pair<Index, Index>>;

// `found` has a spare last entry, for the rows that are ignored. That saves a branch on each row.
template <class T>
void note_rows(const Column& codes, Index first, Index count, const double* weights,
               std::vector<std::int64_t>& found) {
  const std::uint64_t spare = found.size() - 1;
  const Index stride = codes.stride;
  const char* from = codes.data + first * stride;
  std::int64_t* const out = found.data();
  for (Index i = 0; i < count; ++i, from += stride) {
    const auto code = static_cast<std::uint64_t>(load_unaligned<T>(from));
    out[weights && !(weights[i] > 0) ? spare : std::min(code, spare)] = first + i;
  }
}

auto noter_for(Type type) {
  constexpr decltype(&note_rows<std::int8_t>) kNoters[] = {
      note_rows<std::int64_t>,  note_rows<std::int32_t>,  note_rows<std::int16_t>,  note_rows<std::int8_t>,
      note_rows<std::uint64_t>, note_rows<std::uint32_t>, note_rows<std::uint16_t>, note_rows<std::uint8_t>};
  if (type < Type::i64 || type > Type::u8) throw std::invalid_argument("codes must be integers");
  return kNoters[static_cast<int>(type) - static_cast<int>(Type::i64)];
}

Cell mark_sparse(const SparseRows& x, Index first, Index end, std::uint8_t* missing) {
  for (Index i = first; i < end; ++i) {
    for (Index e = x.starts[i]; e < x.starts[i + 1]; ++e) {
      const double value = x.values[e];
      if (std::isinf(value)) return std::pair{i, x.columns[e]};
      if (std::isnan(value)) missing[i] = 1;
    }
  }
  return std::nullopt;
}

Cell mark_dense(const Table& table, const std::vector<Index>& columns, Index first, Index count,
                std::uint8_t* missing) {
  double block[kBlock];
  for (const Index j : columns) {
    table.columns[j].read(first, count, block);
    Index finite = 0;
    for (Index i = 0; i < count; ++i) finite += block[i] - block[i] == 0;
    if (finite == count) continue;
    // An infinite multiplier shows only in the column of its row's level.
    if (const std::optional<Column> numbers = table.columns[j].multiplier()) {
      for (Index i = 0; i < count; ++i) {
        if (std::isinf((*numbers)[first + i])) return std::pair{first + i, j};
      }
    }
    for (Index i = 0; i < count; ++i) {
      if (std::isinf(block[i])) return std::pair{first + i, j};
      if (std::isnan(block[i])) missing[first + i] = 1;
    }
  }
  return std::nullopt;
}

// The floats, and the first column of each categorical variable.
std::vector<Index> nullable_columns(const Table& table) {
  std::vector<Index> columns;
  for (Index j = 0; j < static_cast<Index>(table.columns.size()); ++j) {
    const Column& column = table.columns[j];
    if (column.places ? column.place == 0 : column.type < Type::i64) columns.push_back(j);
  }
  return columns;
}

}  // namespace

std::vector<std::int64_t> rows_of_codes(const Column& codes, Index rows, Index n_codes,
                                        const std::optional<Column>& weights) {
  const auto note = noter_for(codes.type);
  std::vector<std::int64_t> found(n_codes + 1, -1);
  Team team(0);
  double block[kBlock];
  // Most columns show every level in their first rows.
  for (Index first = 0, sought = 0; first < rows && sought < n_codes; first += kBlock) {
    if (first % (kBlock << 8) == 0) team.poll();
    const Index count = std::min(kBlock, rows - first);
    if (weights) weights->read(first, count, block);
    note(codes, first, count, weights ? block : nullptr, found);
    while (sought < n_codes && found[sought] >= 0) ++sought;
  }
  found.pop_back();
  return found;
}

Cell mark_missing(const Table& table, std::uint8_t* missing) {
  const std::vector<Index> columns = nullable_columns(table);
  const Index task_rows = kBlock * kBlocksInTask;
  Team team(static_cast<double>(table.rows) * static_cast<double>(table.sparse ? 20 : columns.size()));
  std::vector<Cell> found(ceil_div(table.rows, task_rows));
  team.run(static_cast<Index>(found.size()), [&](Index task, int) {
    const Index end = std::min(table.rows, (task + 1) * task_rows);
    for (Index first = task * task_rows; first < end && !found[task]; first += kBlock) {
      const Index count = std::min(kBlock, end - first);
      team.poll();
      found[task] = table.sparse ? mark_sparse(*table.sparse, first, first + count, missing)
                                 : mark_dense(table, columns, first, count, missing);
    }
  });
  const auto first = std::find_if(found.begin(), found.end(), [](const Cell& cell) { return cell; });
  return first == found.end() ? std::nullopt : *first;
}

bool has_non_finite(const Table& table, const std::int64_t* rows, Index count) {
  constexpr Index kRowsInCache = 64;
  const std::vector<Index> columns = nullable_columns(table);
  Team team(0);
  bool finite = true;
  for (Index first = 0; first < count && finite; first += kRowsInCache) {
    team.poll();
    const Index end = std::min(count, first + kRowsInCache);
    for (Index i = first; i < end && table.sparse; ++i) {
      const SparseRows& x = *table.sparse;
      for (Index e = x.starts[rows[i]]; e < x.starts[rows[i] + 1]; ++e) finite &= std::isfinite(x.values[e]);
    }
    for (const Index j : columns) {
      const Column& column = table.columns[j];
      for (Index i = first; i < end; ++i) {
        const char* const address = column.data + rows[i] * column.stride;
        finite &= std::isfinite(column.type == Type::f64 ? load_unaligned<double>(address) : column[rows[i]]);
      }
    }
  }
  return !finite;
}

}  // namespace fastls
