#include "linear/moments/gram.hpp"

#include <memory>
#include <utility>

#include "linear/moments/sparse_sums.hpp"

namespace fastls {
namespace {

using simd::Doubles;

// Up to this many sums (512 KB), each thread keeps its own copy in the second-level cache.
constexpr Index kPrivateSums = 65536;
// The block of a shared panel that one task copies: long runs of memory, whether X lies by rows or columns.
constexpr Index kCopyRows = 128, kCopyStrips = 16;
// The rows of the sums that one task merges.
constexpr Index kMergedRows = 64;
// Each thread has its own table of the sparse columns' pairs while that has no more cells than X has rows. Up
// to the first size, it is enough that the rows add to each cell so many times.
constexpr double kPrivatePairs = 1 << 17, kAdditionsForPair = 4;
// Chunks whose merge is dear have this many rows, or fewer if that gives the next number of chunks. But
// summing a chunk must take so many times as long as merging it.
constexpr Index kLongChunkRows = 8192, kLeastChunks = 8;
constexpr double kSumsForMerge = 8;
// So many panels take long enough to hide a poll.
constexpr Index kPolledPanels = 32;
// The panels in a chunk of shared sums: enough to hide their merge, and few enough to keep their rounding
// small.
constexpr Index kSharedChunkPanels = 256;
// Both halves of a panel share the first-level cache, and the compensated kernel's error grows with its rows.
// A long table gets twice as many, which hide the set-up of a panel, unless its rows are searched for
// entries.
constexpr Index kExactPanelRows = 64, kLongRows = 4096;

// The strips of a reader's panels that hold a feature or the ones.
Index full_strips(const PanelReader& reader) { return ceil_div(reader.features() + 1, kStrip); }

// Float64 sums of one chunk, made on first use. Products of two different targets are never needed, so the
// strips that hold only targets get their squares alone, in a last row.
class ChunkSums {
 public:
  explicit ChunkSums(const PanelReader& reader)
      : reader_(reader), full_(full_strips(reader) * kStrip), width_(round_up(reader.width(), kStrip)) {}

  void prepare() { values_.resize((full_ + 1) * width_); }
  double* products() { return values_.data(); }
  double* squares() { return &values_[full_ * width_]; }

  // Calls visit(j) for each vector of columns whose squares this block must add.
  template <class Visit>
  void for_squares(Strips down, Strips across, Visit visit) const {
    const Index end = down.first == 0 ? across.end * kStrip : 0;
    for (Index j = std::max(across.first * kStrip, full_); j < end; j += Doubles::kLanes) visit(j);
  }

  void add(const Panel& panel, Index rows, Strips down, Strips across, Lookahead* ahead) {
    add_products(panel, rows, down, across, products(), width_, ahead);
    for_squares(down, across, [&](Index j) {
      (Doubles::load(squares() + j) + column_squares(panel, j, rows)).store(squares() + j);
    });
  }

  // Moves some rows into the double-double totals, whose rounding does not grow with the number of chunks.
  void move_to(Moments& moments, Index first, Index end) {
    const Index m = reader_.width();
    const Index* const columns = reader_.columns().data();
    for (Index i = first; i < std::min(end, m) && !values_.empty(); ++i) {
      double* __restrict const row = &values_[std::min(i, full_) * width_];
      DoubleDouble* __restrict const out = &moments.sum(columns[i], 0);
      const Index stop = i <= reader_.features() ? m : i + 1;
      if (m == moments.width()) {
        for (Index j = i; j < stop; ++j) out[j] += row[j];
      } else {
        for (Index j = i; j < stop; ++j) out[columns[j]] += row[j];
      }
      std::fill(row + i, row + stop, 0.0);
    }
  }

 private:
  const PanelReader& reader_;
  Index full_, width_;
  Buffer<double> values_;
};

// The two kinds of pass below take each panel in the same steps: start, read, prepare, and add.

class Float64Pass {
 public:
  static constexpr Index kRowsInRead = kCopyRows;

  Float64Pass(const PanelReader& reader, Index capacity)
      : reader_(reader), panel_(reader.width(), capacity), sums_(reader) {}

  void start(Index first, Index count) { first_ = first, count_ = count; }

  // From row `at` of the panel on, each times the root of its weight.
  void read(Index at, Index count, Strips strips) {
    reader_.read(first_ + at, count, panel_, at, strips);
    if (!reader_.has_weights()) return;
    double own_roots[kMostPanelRows];
    // Threads that share a panel each read some strips, and need no roots afterwards.
    double* const roots = strips.end - strips.first == panel_.strips() ? roots_ + at : own_roots;
    reader_.read_weights(first_ + at, count, roots);
    for (Index i = 0; i < count; ++i) roots[i] = std::sqrt(roots[i]);
    for (Index j = strips.first * kStrip; j < strips.end * kStrip; j += Doubles::kLanes) {
      double* column = panel_.at(at, j);
      for (Index i = 0; i < count; ++i, column += kStrip) (Doubles::load(column) * roots[i]).store(column);
    }
  }

  void prepare() { sums_.prepare(); }
  void add(Strips down, Strips across, Lookahead* ahead) { sums_.add(panel_, count_, down, across, ahead); }
  void add_to(SparseSums& sparse, Lookahead& ahead, Team& team) const {
    sparse.add(panel_, reader_.has_weights() ? roots_ : nullptr, ahead, team);
  }
  void move_to(Moments& moments, Index first, Index end) { sums_.move_to(moments, first, end); }

 private:
  const PanelReader& reader_;
  Index first_ = 0, count_ = 0;
  Panel panel_;
  double roots_[kMostPanelRows];
  ChunkSums sums_;
};

// Whole numbers sum exactly in float64 up to 2⁵³, so only other panels need the compensated kernel.
class ExactPass {
 public:
  static constexpr Index kRowsInRead = kMostPanelRows;

  ExactPass(const PanelReader& reader, Index capacity)
      : panel_(reader, capacity), whole_(reader), hi_(reader), lo_(reader) {}

  void start(Index first, Index count) { panel_.start(first, count); }
  void read(Index, Index, Strips strips) { panel_.read(strips); }

  void prepare() {
    const double bound = whole_bound_ + panel_.whole_bound({0, panel_.right().hi.strips()});
    is_whole_ = bound < 0x1p52;
    if (is_whole_) whole_bound_ = bound;
    is_whole_ ? whole_.prepare() : (hi_.prepare(), lo_.prepare());
  }

  void add(Strips down, Strips across, Lookahead* ahead) {
    const SplitPanel &left = panel_.left(), &right = panel_.right();
    if (is_whole_) return whole_.add(right.hi, panel_.count(), down, across, ahead);
    add_exact_products(left, right, panel_.count(), down, across, hi_.products(), lo_.products(), ahead);
    hi_.for_squares(down, across, [&](Index j) {
      Twofold<Doubles> total(Doubles::load(hi_.squares() + j), Doubles::load(lo_.squares() + j));
      for (Index r = 0; r < panel_.count(); ++r) {
        accumulate(total, loose_product(left.load(r, j), right.load(r, j)));
        if (r % 8 == 7) total = normalised(total);
      }
      total.hi.store(hi_.squares() + j);
      total.lo.store(lo_.squares() + j);
    });
  }

  void move_to(Moments& moments, Index first, Index end) {
    for (ChunkSums* sums : {&whole_, &hi_, &lo_}) sums->move_to(moments, first, end);
    if (first == 0) whole_bound_ = 0;
  }

  void add_to(SparseSums& sparse, Lookahead& ahead, Team& team) const { sparse.add(panel_, ahead, team); }

 private:
  ExactPanel panel_;
  ChunkSums whole_, hi_, lo_;
  double whole_bound_ = 0;
  bool is_whole_ = false;
};

// Few columns: the threads take different rows, each with its own panel and sums. `slots` may be null.
template <class Pass>
void by_rows(const PanelReader& reader, const Chunks& chunks, const SlotReader* slots, Moments& moments,
             Team& team) {
  struct Worker {
    Worker(const PanelReader& dense, Index capacity) : pass(dense, capacity) {}
    Pass pass;
    std::unique_ptr<SparseSums> sparse;
    Lookahead ahead;
  };
  const auto new_sums = [&] {
    return slots ? std::make_unique<SparseSums>(*slots, reader, moments.scaling) : nullptr;
  };
  const Strips down{0, full_strips(reader)}, all{0, ceil_div(reader.width(), kStrip)};
  const bool has_pairs = slots && slots->pairs() > 0;
  const std::unique_ptr<SparseSums> total = new_sums();
  std::vector<std::unique_ptr<Worker>> workers(2 * team.size() - 1);
  team.reduce(
      chunks.count(),
      [&](Index chunk, int id) {
        if (!workers[id]) {
          workers[id] = std::make_unique<Worker>(reader, chunks.panel_rows);
          workers[id]->sparse = new_sums();
        }
        Worker& worker = *workers[id];
        chunks.for_panels(chunk, [&](Index first, Index count, Index next_count) {
          if (slots) worker.sparse->read(first, count);
          worker.pass.start(first, count);
          worker.pass.read(0, count, all);
          worker.pass.prepare();
          reader.look_ahead(first + count, next_count, worker.ahead);
          worker.pass.add(down, all, has_pairs ? nullptr : &worker.ahead);
          if (slots) worker.pass.add_to(*worker.sparse, worker.ahead, team);
          if ((first / chunks.panel_rows + 1) % kPolledPanels == 0) team.poll();
        });
      },
      [&](Index, int id) {
        workers[id]->pass.move_to(moments, 0, reader.width());
        if (slots) total->take(*workers[id]->sparse);
      },
      static_cast<int>(workers.size()));
  if (slots) total->move_to(moments);
}

// Many columns: the threads share one panel and take different blocks of the sums.
template <class Pass>
void by_blocks(const PanelReader& reader, Index rows, Moments& moments, Team& team) {
  Chunks chunks(rows, kMostPanelRows);
  chunks.chunk_rows = kSharedChunkPanels * kMostPanelRows;
  Pass pass(reader, chunks.panel_rows);
  const Index strips = ceil_div(reader.width(), kStrip), full = full_strips(reader);
  const auto blocks = product_blocks({0, full}, strips);
  const Index groups = ceil_div(strips, kCopyStrips);
  for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
    chunks.for_panels(chunk, [&](Index first, Index count, Index) {
      pass.start(first, count);
      team.run(ceil_div(count, Pass::kRowsInRead) * groups, [&](Index task, int) {
        const Index at = task / groups * Pass::kRowsInRead, strip = task % groups * kCopyStrips;
        pass.read(at, std::min(Pass::kRowsInRead, count - at),
                  {strip, std::min(strip + kCopyStrips, strips)});
      });
      pass.prepare();
      team.run(static_cast<Index>(blocks.size()),
               [&](Index task, int) { pass.add(blocks[task].first, blocks[task].second, nullptr); });
    });
    team.run(ceil_div(reader.width(), kMergedRows),
             [&](Index task, int) { pass.move_to(moments, task * kMergedRows, (task + 1) * kMergedRows); });
  }
}

// Many sparse columns for the rows: every task reads all the rows, and owns some of the columns. Each sum
// gets its terms in row order, so this division may follow the number of threads without changing a bit.
void by_owners(const Rows& rows, const std::vector<Index>& sparse, const std::vector<Index>& dense,
               Moments& moments, Team& team) {
  const PanelReader reader(rows, moments.scaling, dense, false);
  const SlotReader slots(rows.x, sparse, {});
  const Chunks chunks(rows.count(), kExactPanelRows);
  const Index owners = team.size();
  team.run(owners, [&](Index owner, int) {
    SparseSums sums(slots, reader, moments.scaling, owner, owners);
    ExactPanel panel(reader, chunks.panel_rows);
    Lookahead ahead;
    for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
      chunks.for_panels(chunk, [&](Index first, Index count, Index next_count) {
        team.poll();
        sums.read(first, count);
        panel.start(first, count);
        panel.read({0, panel.right().hi.strips()});
        reader.look_ahead(first + count, next_count, ahead);
        sums.add(panel, ahead, team);
      });
    }
    sums.move_to(moments);
  });
}

bool has_few_sums(const PanelReader& reader) {
  return full_strips(reader) * kStrip * reader.width() <= kPrivateSums;
}

Index rows_in_panel(const PanelReader& reader, bool exact, bool reads_entries) {
  const Index width = reader.width();
  if (exact) return kExactPanelRows * (reader.rows() >= kLongRows && !reads_entries ? 2 : 1);
  // 128 rows hide the set-up of a panel and its tiles, but from 17 to 40 columns only 64 fit the first level.
  return width > 16 && width <= 40 ? 64 : 128;
}

// For exact sums and sparse columns. `entries` is the number that a row has, and `slots` may be null.
void lengthen(Chunks& chunks, const PanelReader& dense, const SlotReader* slots, double entries) {
  const auto width = static_cast<double>(dense.width());
  // Both in processor cycles, roughly.
  const double merge =
      4 * width * width +
      (slots ? static_cast<double>(2 * slots->pairs() + 2 * slots->slots() * dense.width()) : 0);
  const double row = 20 + width * width / 8 + entries * (6 + width / 2);
  const auto least = static_cast<Index>(kSumsForMerge * merge / row);
  // A power of two shares out evenly.
  Index count = 2;
  while (chunks.rows / (2 * count) >= std::max(least, count < kLeastChunks ? 0 : kLongChunkRows)) count *= 2;
  chunks.chunk_rows = std::max(chunks.chunk_rows, round_up(ceil_div(chunks.rows, count), chunks.panel_rows));
}

// The slots of the sparse columns, if each thread can keep its own sums of them.
std::optional<SlotReader> private_slots(const Rows& rows, const GramPlan& plan,
                                        const std::vector<Index>& sparse, const PanelReader& dense,
                                        const ColumnScaling& scaling) {
  if (sparse.empty() || !has_few_sums(dense)) return std::nullopt;
  const bool scaled =
      std::any_of(sparse.begin(), sparse.end(), [&](Index j) { return scaling.scale[j] != 1; });
  SlotReader slots(rows.x, sparse,
                   scaled ? std::vector<Crossing>() : cross_variables(rows.x, sparse, dense.width()));
  const auto n = static_cast<double>(rows.count());
  const double additions = n * plan.entries * plan.entries / 2;
  if (static_cast<double>(slots.pairs()) >
      std::max(n, std::min(kPrivatePairs, additions / kAdditionsForPair)))
    return std::nullopt;
  return slots;
}

}  // namespace

void add_gram(const Rows& rows, const GramPlan& plan, Moments& moments, Team& team) {
  std::vector<Index> sparse, dense;
  dense.reserve(rows.x.cols);
  for (Index j = 0; j < rows.x.cols; ++j)
    (moments.scaling.shift[j] == 0 && plan.is_sparse(j) ? sparse : dense).push_back(j);
  const PanelReader reader(rows, moments.scaling, dense, !plan.exact);
  const std::optional<SlotReader> slots = private_slots(rows, plan, sparse, reader, moments.scaling);
  if (has_few_sums(reader)) {
    Chunks chunks(rows.count(), rows_in_panel(reader, plan.exact, slots && slots->by_entries()));
    if (plan.exact || slots) lengthen(chunks, reader, slots ? &*slots : nullptr, plan.entries);
    (plan.exact ? by_rows<ExactPass> : by_rows<Float64Pass>)(reader, chunks, slots ? &*slots : nullptr,
                                                             moments, team);
  } else {
    (plan.exact ? by_blocks<ExactPass> : by_blocks<Float64Pass>)(reader, rows.count(), moments, team);
  }
  if (!sparse.empty() && !slots) by_owners(rows, sparse, dense, moments, team);
}

}  // namespace fastls
