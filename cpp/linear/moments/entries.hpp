// Reads the non-zero entries of some columns of a table, whether it is dense, sparse or categorical.
#pragma once

#include <cstdint>

#include "linear/moments/reader.hpp"

namespace fastls {

// Row i has the entries from begin[i] up to end[i], in rising column order. A NaN is an entry.
struct Entries {
  Buffer<std::int32_t> columns;
  Buffer<double> values;
  Index begin[kMostPanelRows], end[kMostPanelRows];
  bool ones;  // Whether every value is 1.
};

// Threads may share a reader; the table must outlive it.
class EntryReader {
 public:
  // The columns rise.
  EntryReader(const Table& table, const std::vector<Index>& columns);

  // At most kMostPanelRows rows. Throws NotFinite for a missing value in a categorical variable.
  void read(Index first, Index count, Entries& out) const;

 private:
  // Columns that are searched together, from `column` on.
  struct Source {
    enum { floats, bools, single, variable } kind;
    std::int32_t column;
    // For floats that lie side by side in each row, or a run of bool columns: their count, and a bit for each
    // that is wanted.
    int width = 0;
    std::uint64_t wanted = 0;
  };

  template <class T>
  void read_floats(const Source& source, Index first, Index count, Entries& out) const;
  void read_bools(const Source& source, Index first, Index count, Entries& out) const;
  void read_single(const Source& source, Index first, Index count, Entries& out) const;
  void read_variable(const Source& source, Index first, Index count, Entries& out) const;
  void read_sparse(Index first, Index count, Entries& out) const;

  const Table& table_;
  std::vector<char> wanted_;
  std::vector<Source> sources_;
  Index room_ = 1;  // For the entries of a row, and one that is written and not kept.
};

}  // namespace fastls
