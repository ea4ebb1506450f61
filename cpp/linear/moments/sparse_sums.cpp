#include "linear/moments/sparse_sums.hpp"

#include <cstring>
#include <limits>
#include <utility>

namespace fastls {
namespace {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
constexpr int kLanes = Doubles::kLanes;

// A row with more entries than this takes long enough to hide a poll.
constexpr Index kPolledEntries = 128;
// Whole numbers below this sum exactly over any number of rows that memory can hold.
constexpr double kSmallWhole = 0x1p20;
// The counts in a cache line, and the most that each can hold.
constexpr Index kBytes = 64, kMostInByte = 255;
// Sums of weights are normalised in the first of every so many rows, which keeps their low halves small.
constexpr Index kRowsInCycle = 448, kNormalisedRows = 128;
constexpr Index kNotOwned = std::numeric_limits<Index>::min();

// A scattered increment takes about 3 cycles, and one of a line of bytes no more.
double cycles_by_pairs(double entries) { return entries * (1.5 * entries + 4); }
double cycles_by_bytes(double entries, Index slots) {
  const auto lines = static_cast<double>(ceil_div(slots, kBytes));
  return entries * (1.5 * lines + 3) + lines * (10 + 2 * lines);
}

template <Index Value>
using Constant = std::integral_constant<Index, Value>;

// Spreads a lookahead over the rounds of a loop. It asks for no line twice, which costs as much as asking
// once.
class Prefetcher {
 public:
  Prefetcher(const Lookahead& ahead, Index rounds)
      : rounds_(rounds),
        steps_(ahead.steps_needed(1) * 9 / 8 + kSpareSteps),
        cursor_(ahead.spread_over(steps_)) {}

  FASTLS_INLINE void advance() {
    for (due_ += steps_; due_ >= rounds_; due_ -= rounds_) cursor_.step();
  }

 private:
  // Each span of the lookahead can waste most of a step.
  static constexpr Index kSpareSteps = 4;
  Index rounds_, steps_, due_ = 0;
  Lookahead::Cursor cursor_;
};

template <class T>
void take_sums(Buffer<T>& to, Buffer<T>& from) {
  to.resize(std::max(to.size(), from.size()));
  T* __restrict const out = to.data();
  T* __restrict const in = from.data();
  for (std::size_t e = 0, size = from.size(); e < size; ++e) out[e] += std::exchange(in[e], T(0));
}

}  // namespace

double counting_cycles(double entries, Index slots) {
  return std::min(cycles_by_pairs(entries), cycles_by_bytes(entries, slots));
}

SparseSums::SparseSums(const SlotReader& reader, const PanelReader& dense, const ColumnScaling& scaling,
                       Index owner, Index owners)
    : reader_(reader),
      dense_(dense),
      slots_(reader.slots()),
      vectors_(ceil_div(dense.width(), kLanes)),
      owned_(owners > 0),
      wanted_(slots_),
      pair_starts_(slots_, kNotOwned) {
  for (Index slot = owner; slot < slots_; slot += std::max<Index>(owners, 1)) {
    wanted_[slot] = reader.begin(slot) != reader.end(slot);
    pair_starts_[slot] = pairs_ - reader.first_partner(slot);
    pairs_ += slots_ - reader.first_partner(slot);
  }
  for (Index slot = 0; slot < slots_; ++slot) {
    if (reader.begin(slot) == reader.end(slot) || scaling.scale[*reader.begin(slot)] == 1) continue;
    scales_.resize(slots_, 1);
    scales_[slot] = scaling.scale[*reader.begin(slot)];
  }
}

void SparseSums::read(Index first, Index count) {
  reader_.read(first, count, entries_);
  count_ = count;
  size_ = entries_.starts[count];
  rows_seen_ += count;
}

// Calls add(row, e, start, first, count) for each owned entry e, in the rows whose weight is not zero. Its
// pair with the entry f, one of `count` from `first` on, is at start + slots[f].
template <class Add>
FASTLS_INLINE void SparseSums::for_entries(const double* weights, Lookahead& ahead, Team& team, Add add) {
  const std::int32_t* const slots = entries_.slots.data();
  const Index* const pair_starts = pair_starts_.data();
  const Index count = count_, skipped = reader_.only_ones();
  Prefetcher prefetcher(ahead, count);
  // Most tables have a few entries in every row. Loops of known length take half the time.
  const auto unrolled = [&](auto length, auto skip) FASTLS_INLINE_LAMBDA {
    constexpr Index kLength = decltype(length)::value, kSkip = decltype(skip)::value;
    for (Index row = 0, begin = 0; row < count; ++row, begin += kLength) {
      prefetcher.advance();
      if (weights && weights[row] == 0) continue;
      FASTLS_UNROLL
      for (Index e = 0; e < kLength - kSkip; ++e)
        add(row, begin + e, pair_starts[slots[begin + e]], begin + e + kSkip, kLength - e - kSkip);
    }
  };
  const auto with_length = [&](auto length) FASTLS_INLINE_LAMBDA {
    if (owned_ || entries_.length != decltype(length)::value) return false;
    skipped ? unrolled(length, Constant<1>()) : unrolled(length, Constant<0>());
    return true;
  };
  if (with_length(Constant<2>()) || with_length(Constant<3>()) || with_length(Constant<4>()) ||
      with_length(Constant<5>()))
    return;
  for (Index row = 0; row < count; ++row) {
    prefetcher.advance();
    if (weights && weights[row] == 0) continue;
    const Index begin = entries_.starts[row], end = entries_.starts[row + 1];
    if (end - begin > kPolledEntries) team.poll();
    for (Index e = begin; e + skipped < end; ++e) {
      const Index start = pair_starts[slots[e]];
      if (start != kNotOwned) add(row, e, start, e + skipped, end - e - skipped);
    }
  }
}

// For values that are all 1, and weights that are null, or 0 and 1.
void SparseSums::count_pairs(const double* weights, Lookahead& ahead, Team& team) {
  counts_.resize(pairs_);
  const double entries = static_cast<double>(size_) / static_cast<double>(count_);
  if (!owned_ && count_ <= kMostInByte && cycles_by_bytes(entries, slots_) < cycles_by_pairs(entries))
    return count_by_bytes(weights, ahead);
  std::uint32_t* const counts = counts_.data();
  const std::int32_t* const slots = entries_.slots.data();
  for_entries(weights, ahead, team,
              [=](Index, Index, Index start, Index first, Index count) FASTLS_INLINE_LAMBDA {
                for (Index f = first; f < first + count; ++f) ++counts[start + slots[f]];
              });
}

// Each entry adds its whole row to its slot's counts, 64 in one addition.
void SparseSums::count_by_bytes(const double* weights, Lookahead& ahead) {
  if (rows_in_bytes_ + count_ > kMostInByte) empty_bytes();
  rows_in_bytes_ += count_;
  const Index width = round_up(slots_, kBytes), count = count_;
  byte_counts_.resize(width * slots_);
  byte_rows_.assign(count * width, 0);
  const std::int32_t *const slots = entries_.slots.data(), *const rows = entries_.rows.data();
  std::uint8_t* const bytes = byte_rows_.data();
  for (Index e = 0, size = size_; e < size; ++e) bytes[rows[e] * width + slots[e]] = 1;
  Prefetcher prefetcher(ahead, count * width / kBytes);
  for (Index first = 0; first < width; first += kBytes) {
    std::uint8_t* const block = &byte_counts_[first * slots_];
    for (Index row = 0; row < count; ++row) {
      prefetcher.advance();
      if (weights && weights[row] == 0) continue;
      const std::uint8_t* __restrict const line = bytes + row * width + first;
      for (Index e = entries_.starts[row], end = entries_.starts[row + 1]; e < end; ++e) {
        if (slots[e] >= first + kBytes) break;
        std::uint8_t* const out = block + slots[e] * kBytes;
        std::uint8_t sums[kBytes];
        for (Index b = 0; b < kBytes; ++b) sums[b] = static_cast<std::uint8_t>(out[b] + line[b]);
        std::memcpy(out, sums, kBytes);
      }
    }
  }
}

void SparseSums::empty_bytes() {
  if (std::exchange(rows_in_bytes_, 0) == 0) return;
  for (Index first = 0; first < slots_; first += kBytes) {
    const Index end = std::min(first + kBytes, slots_);
    for (Index slot = 0; slot < end; ++slot) {
      std::uint8_t* __restrict const line = &byte_counts_[first * slots_ + slot * kBytes];
      const Index from = std::max(first, reader_.first_partner(slot));
      if (from < end) {
        std::uint32_t* __restrict const out = &counts_[pair_starts_[slot] + from];
        for (Index t = 0; t < end - from; ++t) out[t] += line[from - first + t];
      }
      std::memset(line, 0, kBytes);
    }
  }
}

// A row of weight zero may hold anything finite, which a scale could make infinite.
void SparseSums::scale_values(const double* weights) {
  for (Index e = 0; e < size_; ++e) {
    const double scale = !weights || weights[entries_.rows[e]] > 0 ? scales_[entries_.slots[e]] : 0;
    entries_.values[e] = entries_.ones ? scale : entries_.values[e] * scale;
  }
  entries_.ones = false;
}

// Drops the padding and the other owners' entries, once the pairs are summed.
void SparseSums::drop_unwanted() {
  if (!owned_ && !entries_.padded) return;
  std::int32_t *const slots = entries_.slots.data(), *const rows = entries_.rows.data();
  double* const values = entries_.values.data();
  const std::uint8_t* const wanted = wanted_.data();
  Index kept = 0;
  for (Index e = 0, size = size_; e < size; ++e) {
    const std::int32_t slot = slots[e];
    slots[kept] = slot, rows[kept] = rows[e], values[kept] = values[e];
    kept += wanted[slot];
  }
  size_ = kept;
}

// By a factor for each row.
void SparseSums::multiply_values(const double* factors) {
  double* const values = entries_.values.data();
  const std::int32_t* const rows = entries_.rows.data();
  const bool ones = entries_.ones;
  for (Index e = 0, size = size_; e < size; ++e) values[e] = (ones ? 1 : values[e]) * factors[rows[e]];
}

// Adds the vector of dense columns that starts at `column` to each entry's slot.
void SparseSums::add_plainly(const Panel& panel, Index column, bool with_values) {
  plain_.resize(vectors_ * slots_ * kLanes);
  double* const sums = &plain_[column * slots_];
  const double *const z = panel.at(0, column), *const values = entries_.values.data();
  const std::int32_t *const slots = entries_.slots.data(), *const rows = entries_.rows.data();
  for (Index e = 0, size = size_; e < size; ++e) {
    double* const out = sums + slots[e] * kLanes;
    const Doubles term = Doubles::load(z + rows[e] * kStrip), sum = Doubles::load(out);
    (with_values ? madd(term, Doubles(values[e]), sum) : sum + term).store(out);
  }
}

void SparseSums::add_exactly(const SplitPanel& panel, Index column, bool with_values) {
  exact_.resize(2 * vectors_ * slots_ * kLanes);
  double* const sums = &exact_[2 * column * slots_];
  const double *const hi = panel.hi.at(0, column), *const lo = panel.lo.at(0, column);
  const double* const values = entries_.values.data();
  const std::int32_t *const slots = entries_.slots.data(), *const rows = entries_.rows.data();
  for (Index e = 0, size = size_; e < size; ++e) {
    double* const out = sums + 2 * slots[e] * kLanes;
    const DoubleDoubles z(Doubles::load(hi + rows[e] * kStrip), Doubles::load(lo + rows[e] * kStrip));
    DoubleDoubles total(Doubles::load(out), Doubles::load(out + kLanes));
    if (with_values) {
      accumulate(total, loose_product(z, Doubles(values[e])));
      total = ordered_sum(total.hi, total.lo);
    } else {
      // The errors are multiples of the values' own spacing, so the low half sums them without normalising,
      // which would triple the wait between two rows of one slot.
      accumulate(total, z);
    }
    total.hi.store(out);
    total.lo.store(out + kLanes);
  }
}

// Rows of weight zero are skipped.
void SparseSums::add_exact_pairs(const double* weights, Lookahead& ahead, Team& team) {
  exact_pairs_.resize(pairs_);
  DoubleDouble* const pairs = exact_pairs_.data();
  const std::int32_t* const slots = entries_.slots.data();
  if (entries_.ones) {
    const bool normalising = rows_seen_ % kRowsInCycle < kNormalisedRows;
    return for_entries(weights, ahead, team,
                       [=](Index row, Index, Index start, Index first, Index count) FASTLS_INLINE_LAMBDA {
                         const double weight = weights[row];
                         for (Index f = first; f < first + count; ++f) {
                           DoubleDouble& out = pairs[start + slots[f]];
                           const DoubleDouble head = two_sum(out.hi, weight);
                           out = normalising ? ordered_sum(head.hi, out.lo + head.lo)
                                             : DoubleDouble(head.hi, out.lo + head.lo);
                         }
                       });
  }
  const double* const values = entries_.values.data();
  for_entries(weights, ahead, team,
              [=](Index row, Index e, Index start, Index first, Index count) FASTLS_INLINE_LAMBDA {
                const DoubleDouble weighted = two_product(values[e], weights[row]);
                for (Index f = first; f < first + count; ++f)
                  pairs[start + slots[f]] += loose_product(weighted, values[f]);
                double& squares = pairs[start + slots[e]].hi;
                if (squares == 0 && values[e] != 0) squares = std::numeric_limits<double>::denorm_min();
              });
}

void SparseSums::add_dense(const ExactPanel& panel, bool with_values) {
  if (with_values) multiply_values(panel.roots());
  for (Index j = 0; j < dense_.width() && size_ > 0; j += kLanes) {
    const bool whole =
        !with_values && panel.whole_bound({j / kStrip, j / kStrip + 1}) < kSmallWhole * kSmallWhole;
    whole ? add_plainly(panel.right().hi, j, false) : add_exactly(panel.left(), j, with_values);
  }
}

// For indicators among which a few values are not 1, and weights of 0 and 1. Only the rows with such a value
// have their pairs summed in double-double, and only those entries are multiplied.
void SparseSums::add_mostly_ones(const ExactPanel& panel, Lookahead& ahead, Team& team) {
  double counted[kMostPanelRows], summed[kMostPanelRows] = {};
  std::copy_n(panel.weights(), count_, counted);
  for (const Index e : others_) {
    const std::int32_t row = entries_.rows[e];
    summed[row] = panel.weights()[row], counted[row] = 0;
  }
  count_pairs(counted, ahead, team);
  ahead.clear();
  add_exact_pairs(summed, ahead, team);
  // The others move to the front for their turn, after which the last entries fill their places.
  const Index total = size_, others = static_cast<Index>(others_.size());
  for (Index e = 0; e < others; ++e) {
    std::swap(entries_.slots[e], entries_.slots[others_[e]]);
    std::swap(entries_.rows[e], entries_.rows[others_[e]]);
    std::swap(entries_.values[e], entries_.values[others_[e]]);
  }
  size_ = others;
  add_dense(panel, true);
  size_ = total - others;
  std::copy_n(entries_.slots.begin() + size_, others, entries_.slots.begin());
  std::copy_n(entries_.rows.begin() + size_, others, entries_.rows.begin());
  add_dense(panel, false);
}

// Notes the entries that are not 1, if they are few enough for add_mostly_ones().
bool SparseSums::find_others() {
  others_.clear();
  const auto most = static_cast<std::size_t>(std::min(count_, size_) / 2);
  for (Index e = 0; e < size_ && others_.size() <= most; ++e) {
    if (entries_.values[e] != 1) others_.push_back(e);
  }
  return others_.size() <= most && size_ > 0;
}

void SparseSums::add(const ExactPanel& panel, Lookahead& ahead, Team& team) {
  if (!scales_.empty()) scale_values(panel.weights());
  const bool countable = !panel.weighted() && dense_.rows() <= UINT32_MAX,
             counted = countable && entries_.ones;
  if (countable && !counted && reader_.by_entries() && !owned_ && find_others())
    return add_mostly_ones(panel, ahead, team);
  if (pairs_ > 0)
    counted ? count_pairs(panel.weights(), ahead, team) : add_exact_pairs(panel.weights(), ahead, team);
  drop_unwanted();
  add_dense(panel, !counted);
}

void SparseSums::add(const Panel& panel, const double* roots, Lookahead& ahead, Team& team) {
  if (!scales_.empty()) scale_values(roots);
  const bool counted = entries_.ones && !roots && dense_.rows() <= UINT32_MAX;
  if (roots) multiply_values(roots);
  if (!roots && entries_.ones && !counted) std::fill_n(entries_.values.begin(), size_, 1.0);
  if (pairs_ > 0 && counted) {
    count_pairs(nullptr, ahead, team);
  } else if (pairs_ > 0) {
    plain_pairs_.resize(pairs_);
    double* const pairs = plain_pairs_.data();
    const std::int32_t* const slots = entries_.slots.data();
    const double* const values = entries_.values.data();
    for_entries(nullptr, ahead, team,
                [=](Index, Index e, Index start, Index first, Index count) FASTLS_INLINE_LAMBDA {
                  const double value = values[e];
                  for (Index f = first; f < first + count; ++f) pairs[start + slots[f]] += value * values[f];
                });
  }
  drop_unwanted();
  for (Index j = 0; j < dense_.width(); j += kLanes) add_plainly(panel, j, !counted);
}

void SparseSums::take(SparseSums& other) {
  other.empty_bytes();
  other.rows_seen_ = 0;
  take_sums(counts_, other.counts_);
  take_sums(plain_pairs_, other.plain_pairs_);
  take_sums(exact_pairs_, other.exact_pairs_);
  take_sums(plain_, other.plain_);
  exact_.resize(std::max(exact_.size(), other.exact_.size()));
  for (std::size_t e = 0; e < other.exact_.size(); e += 2 * kLanes) {
    double *const out = &exact_[e], *const in = &other.exact_[e];
    DoubleDoubles total(Doubles::load(out), Doubles::load(out + kLanes));
    accumulate(total, normalised(DoubleDoubles(Doubles::load(in), Doubles::load(in + kLanes))));
    total = normalised(total);
    total.hi.store(out);
    total.lo.store(out + kLanes);
    std::fill_n(in, 2 * kLanes, 0.0);
  }
}

FASTLS_INLINE DoubleDouble SparseSums::dense_sum(Index slot, Index column) const {
  const Index at = (column / kLanes * slots_ + slot) * kLanes, lane = column % kLanes;
  const double plain = plain_.empty() ? 0 : plain_[at + lane];
  return exact_.empty() ? plain : two_sum(exact_[2 * at + lane], exact_[2 * at + kLanes + lane]) + plain;
}

FASTLS_INLINE DoubleDouble SparseSums::pair_sum(Index slot, Index other) const {
  const Index at = pair_starts_[slot] + other;
  const double plain = (counts_.empty() ? 0 : counts_[at]) + (plain_pairs_.empty() ? 0 : plain_pairs_[at]);
  return exact_pairs_.empty() ? plain : normalised(exact_pairs_[at]) + plain;
}

void SparseSums::move_to(Moments& moments) {
  empty_bytes();
  const auto add = [&](Index i, Index j, DoubleDouble sum) {
    moments.sum(std::min(i, j), std::max(i, j)) += sum;
  };
  for (Index slot = 0; slot < slots_; ++slot) {
    const Index *const begin = reader_.begin(slot), *const end = reader_.end(slot);
    if (!wanted_[slot]) continue;
    const DoubleDouble squares =
        reader_.only_ones() ? dense_sum(slot, dense_.features()) : pair_sum(slot, slot);
    // A crossing has many cells that no row has.
    if (reader_.only_ones() && squares.hi == 0) continue;
    for (const Index* i = begin; i != end; ++i) {
      for (const Index* j = i; j != end; ++j) add(*i, *j, squares);
    }
    for (Index d = 0; d < dense_.width(); ++d) {
      const DoubleDouble sum = dense_sum(slot, d);
      for (const Index* i = begin; i != end; ++i) add(*i, dense_.columns()[d], sum);
    }
    DoubleDouble* const row = &moments.sum(*begin, 0);
    for (Index other = std::max(slot + 1, reader_.first_partner(slot)); other < slots_; ++other) {
      const DoubleDouble sum = pair_sum(slot, other);
      if (reader_.one_to_one()) {
        if (reader_.begin(other) != reader_.end(other)) row[*reader_.begin(other)] = sum;
      } else if (sum.hi != 0) {
        for (const Index* i = begin; i != end; ++i) {
          for (const Index* j = reader_.begin(other); j != reader_.end(other); ++j) add(*i, *j, sum);
        }
      }
    }
  }
}

}  // namespace fastls
