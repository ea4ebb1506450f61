#include "linear/methods/compressed.hpp"

#include "linear/moments/entries.hpp"

namespace fastls {
namespace {

// Row i's value in column j, which must be stored, less the offset: a large integer is rounded only
// afterwards.
double shifted_value(const Table& table, Index i, Index j, double offset) {
  Index at = i;
  if (table.sparse) {
    for (at = table.sparse->starts[i]; table.sparse->columns[at] != j;) ++at;
  }
  double value;
  (table.sparse ? table.sparse->values : table.columns[j]).read_less(offset, at, 1, &value);
  return value;
}

}  // namespace

std::vector<double> far_offsets(const Rows& rows) {
  const EntryReader reader(rows.x, indices_below(rows.x.cols));
  std::vector<double> offsets(rows.x.cols);
  std::vector<Index> far, still;
  Entries entries;
  Team alone(0);
  for (Index first = 0, seen = 0; first < rows.count() && (seen == 0 || !far.empty());
       first += kMostPanelRows) {
    alone.poll();
    const Index count = std::min(kMostPanelRows, rows.count() - first);
    reader.read(first, count, entries);
    for (Index i = 0; i < count; ++i) {
      if (rows.weights && (*rows.weights)[first + i] == 0) continue;
      still.clear();
      for (Index e = entries.begin[i]; e < entries.end[i]; ++e) {
        double& offset = offsets[entries.columns[e]];
        if (seen == 0) offset = entries.values[e];
        const bool near = is_far_with(entries.values[e], offset);
        if (near && (seen == 0 || std::binary_search(far.begin(), far.end(), entries.columns[e])))
          still.push_back(entries.columns[e]);
      }
      far.swap(still);
      ++seen;
    }
  }
  std::vector<double> out(rows.x.cols);
  for (const Index j : far) out[j] = offsets[j];
  return out;
}

CompressedRows::CompressedRows(const Table& table, const std::vector<double>& offsets, Team& team)
    : cols_(table.cols) {
  const Index most = table.entries();
  require_memory(12.0 * static_cast<double>(most + table.rows), "a sparse copy of X");
  columns_.reserve(most), values_.reserve(most);
  const EntryReader reader(table, indices_below(table.cols));
  Entries entries;
  for (Index first = 0; first < table.rows; first += kMostPanelRows) {
    team.poll();
    const Index count = std::min(kMostPanelRows, table.rows - first);
    reader.read(first, count, entries);
    for (Index i = 0; i < count; ++i) {
      for (Index e = entries.begin[i]; e < entries.end[i]; ++e) {
        const std::int32_t j = entries.columns[e];
        columns_.push_back(j);
        values_.push_back(offsets[j] == 0 ? entries.values[e]
                                          : shifted_value(table, first + i, j, offsets[j]));
      }
      starts_.push_back(static_cast<std::int64_t>(columns_.size()));
    }
  }
}

Table CompressedRows::view() const {
  const Column values{reinterpret_cast<const char*>(values_.data()), sizeof(double), Type::f64};
  return {static_cast<Index>(starts_.size()) - 1,
          cols_,
          {},
          SparseRows{{starts_.data(), true}, {columns_.data(), false}, values}};
}

}  // namespace fastls
