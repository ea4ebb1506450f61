#include "linear/moments/slots.hpp"

namespace fastls {
namespace {

// The sums of a crossing's cells, and those of pairs of cells, must stay in the second-level cache.
constexpr Index kMostCells = 2048, kMostCellPairs = 65536;
// Adding up a cell's sums by level, at the end, must take a small share of the pass.
constexpr Index kRowsForSum = 4;
// Rows of up to this many entries may be padded to one length, so that no branch depends on a row.
constexpr Index kShortRow = 8;

// The pairs of cells from two different crossings.
Index cell_pairs(const std::vector<Crossing>& crossings) {
  Index cells = 0, pairs = 0;
  for (const Crossing& crossing : crossings) pairs += cells * crossing.cells, cells += crossing.cells;
  return pairs;
}

void make_room(SlotEntries& out, Index size) {
  if (static_cast<Index>(out.slots.size()) >= size) return;
  out.slots.resize(size);
  out.rows.resize(size);
  out.values.resize(size);
}

}  // namespace

std::vector<Crossing> cross_variables(const Table& table, const std::vector<Index>& columns,
                                      Index dense_width) {
  std::vector<Crossing> plain, multiplied;
  Index last = -1;
  for (const Index j : columns) {
    if (table.sparse || !table.columns[j].places) return {};
    const Column& column = table.columns[j];
    const Index head = j - column.place;
    if (std::exchange(last, head) == head) continue;
    const std::int32_t* const end = column.places + column.codes;
    const std::int32_t lowest = std::find(column.places, end, Column::kNoPlace) == end ? 0 : Column::kNoPlace;
    const auto digits = static_cast<std::int32_t>(table.indicators(head)) - lowest;
    (column.multiplier() ? multiplied : plain).push_back({{{head, lowest, digits}}, digits});
  }
  // Joins the two smallest, again and again.
  const Index others = cell_pairs(multiplied);
  while (plain.size() > 1) {
    std::stable_sort(plain.begin(), plain.end(),
                     [](const Crossing& a, const Crossing& b) { return a.cells > b.cells; });
    Crossing &a = plain.end()[-2], &b = plain.back();
    const Index cells = a.cells * b.cells, apart = std::exchange(a.cells, cells);
    const Index second = std::exchange(b.cells, 0), pairs = cell_pairs(plain) + others;
    if (cells > kMostCells || pairs > kMostCellPairs ||
        kRowsForSum * std::max(cells * dense_width, pairs) > table.rows) {
      a.cells = apart, b.cells = second;
      break;
    }
    a.variables.insert(a.variables.end(), b.variables.begin(), b.variables.end());
    plain.pop_back();
  }
  plain.insert(plain.end(), multiplied.begin(), multiplied.end());
  for (Crossing& crossing : plain) {
    std::sort(crossing.variables.begin(), crossing.variables.end(),
              [](const Crossing::Variable& a, const Crossing::Variable& b) { return a.column < b.column; });
  }
  std::sort(plain.begin(), plain.end(), [](const Crossing& a, const Crossing& b) {
    return a.variables[0].column < b.variables[0].column;
  });
  return plain;
}

SlotReader::SlotReader(const Table& table, const std::vector<Index>& columns, std::vector<Crossing> crossings)
    : table_(table), crossings_(std::move(crossings)) {
  if (!crossings_.empty()) {
    only_ones_ = std::none_of(crossings_.begin(), crossings_.end(), [&](const Crossing& crossing) {
      return table.columns[crossing.variables[0].column].multiplier().has_value();
    });
    for (const Crossing& crossing : crossings_) add_cells(crossing, columns);
    return;
  }
  entries_.emplace(table, columns);
  slot_of_.resize(table.cols);
  columns_ = columns;
  // The last slots, which have no column, take the padding.
  const auto count = static_cast<Index>(columns.size());
  first_partners_ = indices_below(count + kShortRow);
  for (Index slot = 0; slot < slots(); ++slot) {
    if (slot < count) slot_of_[columns[slot]] = static_cast<std::int32_t>(slot);
    column_starts_.push_back(std::min(slot + 1, count));
  }
}

void SlotReader::add_cells(const Crossing& crossing, const std::vector<Index>& columns) {
  one_to_one_ = one_to_one_ && crossing.variables.size() == 1;
  const Index next = slots() + crossing.cells;
  for (Index cell = 0; cell < crossing.cells; ++cell) {
    Index rest = cell;
    for (const Crossing::Variable& variable : crossing.variables) {
      const Index place = rest % variable.digits + variable.lowest, j = variable.column + place;
      if (place >= 0 && std::binary_search(columns.begin(), columns.end(), j)) columns_.push_back(j);
      rest /= variable.digits;
    }
    column_starts_.push_back(static_cast<Index>(columns_.size()));
    first_partners_.push_back(only_ones_ ? next : slots());
  }
}

Index SlotReader::pairs() const {
  return slots() * slots() - std::accumulate(first_partners_.begin(), first_partners_.end(), Index{0});
}

void SlotReader::read_cells(Index first, Index count, SlotEntries& out) const {
  const auto length = static_cast<Index>(crossings_.size());
  if (static_cast<Index>(out.slots.size()) < count * length) {
    make_room(out, count * length);
    for (Index i = 0; i <= count; ++i) out.starts[i] = i * length;
    for (Index i = 0; i < count; ++i)
      std::fill_n(&out.rows[i * length], length, static_cast<std::int32_t>(i));
  }
  out.ones = only_ones_;
  out.padded = false;
  out.length = length;
  std::int32_t first_slot = 0;
  for (Index k = 0; k < length; ++k) {
    alignas(kCacheLine) std::int32_t cells[kMostPanelRows], places[kMostPanelRows];
    std::fill_n(cells, count, first_slot);
    std::int32_t unit = 1;
    for (const Crossing::Variable& variable : crossings_[k].variables) {
      table_.columns[variable.column].read_places(first, count, places);
      const std::int32_t lowest = variable.lowest;
      for (Index i = 0; i < count; ++i) cells[i] += (places[i] - lowest) * unit;
      unit *= variable.digits;
    }
    first_slot += unit;
    std::int32_t* const slots = &out.slots[k];
    for (Index i = 0; i < count; ++i) slots[i * length] = cells[i];
    if (only_ones_) continue;
    double* const values = &out.values[k];
    if (const std::optional<Column> numbers =
            table_.columns[crossings_[k].variables[0].column].multiplier()) {
      numbers->read(first, count, values, length);
      Index finite = 0;
      for (Index i = 0; i < count; ++i) finite += values[i * length] - values[i * length] == 0;
      if (finite < count) throw NotFinite();
    } else {
      for (Index i = 0; i < count; ++i) values[i * length] = 1;
    }
  }
}

void SlotReader::read_entries(Index first, Index count, SlotEntries& out) const {
  Entries& found = out.scratch;
  entries_->read(first, count, found);
  Index total = 0, longest = 0;
  for (Index i = 0; i < count; ++i) {
    total += found.end[i] - found.begin[i];
    longest = std::max(longest, found.end[i] - found.begin[i]);
  }
  // A mispredicted branch costs about as much as one more entry.
  const bool padded = found.ones && longest <= kShortRow && longest * count <= total + count;
  make_room(out, padded ? longest * count : total);
  found.columns.resize(std::max<std::size_t>(found.columns.size(), found.begin[count - 1] + kShortRow));
  found.values.resize(found.columns.size());
  const auto padding = static_cast<std::int32_t>(columns_.size());
  const std::int32_t* const slot_of = slot_of_.data();
  std::int32_t *const slots = out.slots.data(), *const rows = out.rows.data();
  Index at = out.starts[0] = 0;
  for (Index i = 0; i < count; ++i) {
    const std::int32_t* const columns = &found.columns[found.begin[i]];
    const auto own = static_cast<std::int32_t>(found.end[i] - found.begin[i]);
    const std::int32_t length = padded ? static_cast<std::int32_t>(longest) : own;
    for (std::int32_t e = 0; e < length; ++e) {
      const std::int32_t real = -static_cast<std::int32_t>(e < own);
      slots[at + e] = (slot_of[columns[e] & real] & real) | ((padding + e) & ~real);
      rows[at + e] = static_cast<std::int32_t>(i);
    }
    if (!found.ones) std::copy_n(found.values.data() + found.begin[i], length, out.values.data() + at);
    out.starts[i + 1] = at += length;
  }
  out.ones = found.ones;
  out.length = padded ? longest : -1;
  out.padded = padded && total < at;
}

void SlotReader::read(Index first, Index count, SlotEntries& out) const {
  entries_ ? read_entries(first, count, out) : read_cells(first, count, out);
}

}  // namespace fastls
