// The sums that involve a sparse column: one that is mostly zero or categorical, and is read by its entries.
// Each entry adds the row's dense columns to its slot's sums, and its products with the row's later entries
// to a table of pairs.
#pragma once

#include "linear/moments/exact_panel.hpp"
#include "linear/moments/slots.hpp"

namespace fastls {

// One thread's sums. The sparse columns' shifts must be zero. All arguments must outlive it.
//
// In exact sums, a sparse column's squares add up to zero only if the column is zero, even where they
// underflow.
class SparseSums {
 public:
  // It keeps the sums of all slots, or else of every `owners`-th. Owners need a reader without crossings, and
  // so does a sparse column whose scale is not 1.
  SparseSums(const SlotReader& reader, const PanelReader& dense, const ColumnScaling& scaling,
             Index owner = 0, Index owners = 0);

  void read(Index first, Index count);
  // The panel holds the dense columns of the rows last read. If there are pairs, `ahead` is fetched
  // meanwhile.
  void add(const ExactPanel& panel, Lookahead& ahead, Team& team);
  // The same in float64. Each of the panel's rows has been multiplied by `roots`, the root of its weight,
  // unless that is null.
  void add(const Panel& panel, const double* roots, Lookahead& ahead, Team& team);

  // Adds the other's sums to these, and clears them.
  void take(SparseSums& other);
  // Where these sums belong, the moments must still be zero. Owners may call it at the same time.
  void move_to(Moments& moments);

 private:
  template <class Add>
  void for_entries(const double* weights, Lookahead& ahead, Team& team, Add add);
  void count_pairs(const double* weights, Lookahead& ahead, Team& team);
  void count_by_bytes(const double* weights, Lookahead& ahead);
  void empty_bytes();
  void add_exact_pairs(const double* weights, Lookahead& ahead, Team& team);
  bool find_others();
  void add_mostly_ones(const ExactPanel& panel, Lookahead& ahead, Team& team);
  void add_dense(const ExactPanel& panel, bool with_values);
  void scale_values(const double* weights);
  void drop_unwanted();
  void multiply_values(const double* factors);
  void add_plainly(const Panel& panel, Index column, bool with_values);
  void add_exactly(const SplitPanel& panel, Index column, bool with_values);
  DoubleDouble dense_sum(Index slot, Index column) const;
  DoubleDouble pair_sum(Index slot, Index other) const;

  const SlotReader& reader_;
  const PanelReader& dense_;
  const Index slots_, vectors_;
  const bool owned_;  // Whether the slots are divided among owners, even if there is only one.
  std::vector<std::uint8_t> wanted_;  // For each slot, whether it is owned and has a column.
  std::vector<double> scales_;        // For each slot. Empty if all are 1.
  SlotEntries entries_;
  std::vector<Index> others_;                   // The entries whose value is not 1.
  Index count_ = 0, size_ = 0, rows_seen_ = 0;  // The rows and entries last read, and all rows so far.

  // The sums below are made on first use, and a total is the sum of its kinds.
  // For each vector of dense columns, and then each slot: a vector of sums that are whole numbers or need not
  // be exact; and a vector of high halves with one of low halves.
  Buffer<double> plain_, exact_;
  // The pair of slots s and t is at pair_starts_[s] + t.
  std::vector<Index> pair_starts_;
  Index pairs_ = 0;
  Buffer<std::uint32_t> counts_;
  Buffer<double> plain_pairs_;
  Buffer<DoubleDouble> exact_pairs_;
  // The counts of the latest rows, for each block of 64 slots and then each slot; and a panel's rows as
  // bytes.
  Buffer<std::uint8_t> byte_counts_, byte_rows_;
  Index rows_in_bytes_ = 0;
};

// About the processor cycles that counting the pairs of one row takes, for so many entries and slots.
double counting_cycles(double entries, Index slots);

}  // namespace fastls
