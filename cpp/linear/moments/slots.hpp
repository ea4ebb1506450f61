// The sparse columns of some rows as a flat list of slots. A slot is where an entry's sums are kept: one
// sparse column, or one cell of the crossed levels of a few categorical variables. Crossing gives a row fewer
// entries, and every entry costs a scattered addition.
#pragma once

#include "linear/moments/entries.hpp"

namespace fastls {

// Categorical variables whose levels are crossed.
struct Crossing {
  struct Variable {
    Index column;  // The first of its columns.
    // Its digit in a cell's number is its place less `lowest`, which is −1 if some code has no column.
    std::int32_t lowest, digits;
  };
  std::vector<Variable> variables;
  Index cells;
};

// Divides the variables that have any of these columns into crossings, as large as the rows repay. Returns
// none if some column is not categorical. `dense_width` counts the other columns of z.
std::vector<Crossing> cross_variables(const Table& table, const std::vector<Index>& columns,
                                      Index dense_width);

// Row i has the entries from starts[i] up to starts[i + 1], with rising slots.
struct SlotEntries {
  Buffer<std::int32_t> slots, rows;
  Buffer<double> values;  // Unset if `ones`.
  Index starts[kMostPanelRows + 1];
  Index length;  // Of every row, if they are known to be alike; otherwise −1.
  bool ones;
  bool padded;  // Whether short rows end with entries in slots that have no column.
  Entries scratch;
};

// Threads may share a reader; the table must outlive it.
class SlotReader {
 public:
  // The columns rise. With no crossings, each of them is a slot.
  SlotReader(const Table& table, const std::vector<Index>& columns, std::vector<Crossing> crossings);

  Index slots() const { return static_cast<Index>(first_partners_.size()); }
  bool by_entries() const { return crossings_.empty(); }
  // The columns that hold an entry's value, in rising order. There may be none.
  const Index* begin(Index slot) const { return columns_.data() + column_starts_[slot]; }
  const Index* end(Index slot) const { return begin(slot + 1); }
  // Whether no slot has two columns, and the columns rise with the slots.
  bool one_to_one() const { return one_to_one_; }

  // Whether every value is 1, so that an entry's product with itself is only its row's weight.
  bool only_ones() const { return only_ones_; }
  // The first slot whose products with this one must be summed; all later ones follow.
  Index first_partner(Index slot) const { return first_partners_[slot]; }
  // How many such products there are.
  Index pairs() const;

  // At most kMostPanelRows rows. Throws NotFinite for a missing value in a categorical variable.
  void read(Index first, Index count, SlotEntries& out) const;

 private:
  void add_cells(const Crossing& crossing, const std::vector<Index>& columns);
  void read_cells(Index first, Index count, SlotEntries& out) const;
  void read_entries(Index first, Index count, SlotEntries& out) const;

  const Table& table_;
  std::vector<Crossing> crossings_;
  std::optional<EntryReader> entries_;
  std::vector<std::int32_t> slot_of_;  // For each column of the table, if it is read by entries.
  std::vector<Index> columns_, column_starts_{0}, first_partners_;
  bool one_to_one_ = true, only_ones_ = false;
};

}  // namespace fastls
