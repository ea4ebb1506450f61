// The exact sums that involve a sparse column: one that is mostly zero, and read by its entries. Each entry
// adds the row's dense columns to its own column's sums, and its products with the row's later entries.
#pragma once

#include "linear/moments/entries.hpp"
#include "linear/moments/exact_panel.hpp"

namespace fastls {

// A sparse column's sum of squares is zero only if the column is, even where the squares underflow.
//
// One thread's sums. The sparse columns' shifts must be zero. All arguments must outlive it.
class SparseSums {
 public:
  // For some of the rows: it keeps its sums until move_to_moments().
  SparseSums(const EntryReader& reader, const std::vector<Index>& sparse, const PanelReader& dense,
             Moments& moments);
  // For all the rows, and every `owners`-th sparse column: pairs of entries go straight to the moments.
  SparseSums(const EntryReader& reader, const std::vector<Index>& sparse, const PanelReader& dense,
             Moments& moments, Index owner, Index owners);

  void read(Index first, Index count) { reader_.read(first, count, entries_); }
  // The panel holds the dense columns of the rows last read.
  void add(const ExactPanel& panel, Lookahead& ahead, Team& team);
  void move_to_moments();

 private:
  enum class Dense { whole, ones, any };  // Whole numbers times ones; any numbers times ones; or neither.

  template <Dense Kind>
  void add_dense(const ExactPanel& panel, Index row, const std::int32_t* columns, Index count);
  template <Dense Kind, int Most>
  void add_short_rows(const ExactPanel& panel, Lookahead::Cursor cursor, Index steps);
  void count_pairs(const std::int32_t* columns, Index count, bool whole);
  void add_ones(Index row);
  void add_pairs(Index row, double weight);

  const EntryReader& reader_;
  const std::vector<Index>& sparse_;
  const PanelReader& dense_;
  Moments& moments_;
  bool direct_ = true, scaled_ = false;
  bool only_counts_ = true;  // Whether the pairs' sums are still whole numbers.
  Entries entries_;
  // For each feature, where its sums with the dense columns start; −1 unless it is sparse and owned. Each
  // vector of high halves is followed by that of low halves, and one for whole numbers. A last entry, for the
  // column of ones, takes the padding of short rows.
  std::vector<Index> starts_;
  Buffer<double> with_dense_;
  // Laid out as Moments::sums, and made on first use.
  Buffer<std::uint32_t> counts_;
  Buffer<DoubleDouble> pairs_;
};

}  // namespace fastls
