#include "linear/moments/sparse_sums.hpp"

#include <limits>
#include <utility>

namespace fastls {
namespace {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
constexpr int kLanes = Doubles::kLanes;

// A row with more entries than this takes long enough to hide a poll.
constexpr Index kPolledEntries = 128;
// The vectors that hold one vector of sums.
constexpr Index kParts = 3;
// Rows of up to this many entries are padded to one length, so that no branch depends on a row.
constexpr int kShortRow = 8;
// Whole numbers whose squares are below this sum exactly over any number of rows that memory can hold.
constexpr double kSmallSquares = 0x1p36;

template <class Visit, int... Length>
void with_length(Index length, Visit visit, std::integer_sequence<int, Length...>) {
  ((length == Length + 1 ? visit(std::integral_constant<int, Length + 1>()) : void()), ...);
}

}  // namespace

SparseSums::SparseSums(const EntryReader& reader, const std::vector<Index>& sparse, const PanelReader& dense,
                       Moments& moments)
    : SparseSums(reader, sparse, dense, moments, 0, 1) {
  direct_ = false;
}

SparseSums::SparseSums(const EntryReader& reader, const std::vector<Index>& sparse, const PanelReader& dense,
                       Moments& moments, Index owner, Index owners)
    : reader_(reader), sparse_(sparse), dense_(dense), moments_(moments), starts_(moments.features + 1, -1) {
  Index size = 0;
  for (Index e = owner; e < static_cast<Index>(sparse.size()); e += owners) {
    starts_[sparse[e]] = size;
    size += kParts * round_up(dense.width(), kLanes);
  }
  starts_.back() = size;
  with_dense_.resize(size + kParts * round_up(dense.width(), kLanes));
  scaled_ = std::any_of(sparse.begin(), sparse.end(), [&](Index j) { return moments.scaling.scale[j] != 1; });
}

// The whole sums with the column of ones are the diagonal already.
FASTLS_INLINE void SparseSums::count_pairs(const std::int32_t* columns, Index count, bool whole) {
  const Index stride = moments_.width();
  std::uint32_t* const counts = counts_.data();
  for (Index e = 0; e < count; ++e) {
    std::uint32_t* const out = counts + columns[e] * stride;
    for (Index f = e + whole; f < count; ++f) ++out[columns[f]];
  }
}

FASTLS_INLINE void SparseSums::add_ones(Index row) {
  const std::int32_t* const columns = entries_.columns.data();
  for (Index e = entries_.begin[row], end = entries_.end[row]; e < end; ++e) {
    if (starts_[columns[e]] < 0) continue;
    DoubleDouble* const out = &moments_.sum(columns[e], 0);
    for (Index f = e; f < end; ++f) ++out[columns[f]].hi;
  }
}

FASTLS_INLINE void SparseSums::add_pairs(Index row, double weight) {
  const std::int32_t* const columns = entries_.columns.data();
  const double* const values = entries_.values.data();
  DoubleDouble* const sums = direct_ ? moments_.sums.data() : pairs_.data();
  for (Index e = entries_.begin[row], end = entries_.end[row]; e < end; ++e) {
    if (starts_[columns[e]] < 0) continue;
    DoubleDouble* const out = sums + columns[e] * moments_.width();
    const DoubleDouble weighted = two_product(values[e], weight);
    for (Index f = e; f < end; ++f) out[columns[f]] += loose_product(weighted, values[f]);
    if (out[columns[e]].hi == 0 && weight > 0) out[columns[e]].hi = std::numeric_limits<double>::denorm_min();
  }
}

template <SparseSums::Dense Kind>
FASTLS_INLINE void SparseSums::add_dense(const ExactPanel& panel, Index row, const std::int32_t* columns,
                                         Index count) {
  const SplitPanel& dense = panel.left();
  const Index* const starts = starts_.data();
  double* const all = with_dense_.data();
  for (Index j = 0, width = dense_.width(); j < width; j += kLanes) {
    const DoubleDoubles z = dense.load(row, j);
    for (Index e = 0; e < count; ++e) {
      const Index start = starts[columns[e]];
      if (start < 0) continue;
      double* const sums = all + kParts * j + start;
      if constexpr (Kind == Dense::whole) {
        (Doubles::load(sums + 2 * kLanes) + z.hi).store(sums + 2 * kLanes);
        continue;
      }
      DoubleDoubles total(Doubles::load(sums), Doubles::load(sums + kLanes));
      accumulate(total,
                 Kind == Dense::ones
                     ? z
                     : loose_product(z, Doubles(entries_.values[entries_.begin[row] + e] * panel.root(row))));
      total = ordered_sum(total.hi, total.lo);
      total.hi.store(sums);
      total.lo.store(sums + kLanes);
    }
  }
}

template <SparseSums::Dense Kind, int Most>
void SparseSums::add_short_rows(const ExactPanel& panel, Lookahead::Cursor cursor, Index steps) {
  const auto padding = static_cast<std::int32_t>(moments_.ones());
  for (Index row = 0, rows = panel.count(); row < rows; ++row) {
    for (Index step = 0; step < steps; ++step) cursor.step();
    const std::int32_t* const from = entries_.columns.data() + entries_.begin[row];
    const auto count = static_cast<int>(panel.weight(row) == 0 ? 0 : entries_.end[row] - entries_.begin[row]);
    std::int32_t columns[Most];
    FASTLS_UNROLL
    for (int e = 0; e < Most; ++e) columns[e] = padding ^ ((padding ^ from[e]) & -(e < count));
    count_pairs(columns, Most, Kind == Dense::whole);
    add_dense<Kind>(panel, row, columns, Most);
  }
}

void SparseSums::add(const ExactPanel& panel, Lookahead& ahead, Team& team) {
  const bool ones = entries_.ones && !panel.weighted() && !scaled_, counted = ones && !direct_;
  const bool whole = ones && panel.whole_bound() < kSmallSquares;
  only_counts_ &= ones;
  const std::size_t size = (moments_.features + 1) * moments_.width();
  if (counted) counts_.resize(size);
  if (!counted && !direct_) pairs_.resize(size);
  const Index steps = ahead.steps_needed(panel.count());
  Lookahead::Cursor cursor = ahead.spread_over(steps * panel.count());
  Index longest = 0;
  for (Index row = 0; row < panel.count(); ++row)
    longest = std::max(longest, entries_.end[row] - entries_.begin[row]);
  if (counted && longest <= kShortRow) {
    entries_.columns.resize(
        std::max<std::size_t>(entries_.columns.size(), entries_.begin[panel.count() - 1] + kShortRow));
    const auto add_all = [&](auto most) {
      whole ? add_short_rows<Dense::whole, decltype(most)::value>(panel, cursor, steps)
            : add_short_rows<Dense::ones, decltype(most)::value>(panel, cursor, steps);
    };
    return with_length(longest, add_all, std::make_integer_sequence<int, kShortRow>());
  }
  for (Index row = 0; row < panel.count(); ++row) {
    for (Index step = 0; step < steps; ++step) cursor.step();
    const std::int32_t* const columns = entries_.columns.data() + entries_.begin[row];
    const Index count = entries_.end[row] - entries_.begin[row];
    if (count > kPolledEntries) team.poll();
    if (ones && panel.weight(row) == 0) continue;
    for (Index e = entries_.begin[row]; scaled_ && e < entries_.end[row]; ++e) {
      entries_.values[e] *= panel.weight(row) > 0 ? moments_.scaling.scale[entries_.columns[e]] : 0;
    }
    counted        ? count_pairs(columns, count, whole)
    : only_counts_ ? add_ones(row)
                   : add_pairs(row, panel.weight(row));
    if (whole) {
      add_dense<Dense::whole>(panel, row, columns, count);
    } else {
      ones ? add_dense<Dense::ones>(panel, row, columns, count)
           : add_dense<Dense::any>(panel, row, columns, count);
    }
  }
}

void SparseSums::move_to_moments() {
  const std::vector<Index>& dense = dense_.columns();
  for (auto one = sparse_.begin(); one != sparse_.end(); ++one) {
    const Index i = *one, row = i * moments_.width();
    if (starts_[i] < 0) continue;
    for (Index d = 0; d < dense_.width(); ++d) {
      double* const parts = &with_dense_[starts_[i] + d / kLanes * kParts * kLanes + d % kLanes];
      if (dense[d] == moments_.ones() && !direct_) moments_.sums[row + i] += parts[2 * kLanes];
      const DoubleDouble sum = DoubleDouble(std::exchange(parts[0], 0), std::exchange(parts[kLanes], 0)) +
                               std::exchange(parts[2 * kLanes], 0);
      moments_.sum(std::min(i, dense[d]), std::max(i, dense[d])) += sum;
    }
    for (auto other = one; other != sparse_.end() && !counts_.empty(); ++other) {
      moments_.sums[row + *other] += static_cast<double>(counts_[row + *other]);
    }
    for (auto other = one; other != sparse_.end() && !pairs_.empty(); ++other) {
      moments_.sums[row + *other] += std::exchange(pairs_[row + *other], 0.0);
    }
  }
  std::fill(counts_.begin(), counts_.end(), 0);
}

}  // namespace fastls
