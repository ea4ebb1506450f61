#include "linear/moments/gram.hpp"

#include "linear/moments/reader.hpp"

namespace fastls {
namespace {

using simd::Doubles;

// Up to this many sums (512 KB), each thread keeps its own copy in the second-level cache.
constexpr Index kPrivateSums = 65536;
// The block of a shared panel that one task multiplies: its strips and its sums take about half of the
// second-level cache.
constexpr Index kBlockAcross = 18, kBlockDown = 12;
// The block of a shared panel that one task copies: long runs of memory, whether X lies by rows or columns.
constexpr Index kCopyRows = 128, kCopyStrips = 16;

// The float64 sums of one chunk. Products of two different targets are never needed, so the strips that hold
// only targets get their squares alone, in a last row.
class ChunkSums {
 public:
  ChunkSums(Index features, Index width)
      : full_strips_(ceil_div(features + 1, kStrip)),
        width_(round_up(width, kStrip)),
        values_((full_strips_ * kStrip + 1) * width_) {}

  Index full_strips() const { return full_strips_; }

  void add(const Panel& panel, Index rows, Strips down, Strips across, Lookahead* ahead) {
    add_products(panel, rows, down, across, values_.data(), ahead);
    if (down.first != 0) return;
    double* const squares = &values_[full_strips_ * kStrip * width_];
    for (Index j = std::max(across.first, full_strips_) * kStrip; j < across.end * kStrip;
         j += Doubles::kLanes) {
      Doubles total = 0.0;
      const double* column = panel.at(0, j);
      for (Index r = 0; r < rows; ++r, column += kStrip) {
        total = madd(Doubles::load(column), Doubles::load(column), total);
      }
      (Doubles::load(squares + j) + total).store(squares + j);
    }
  }

  // Moves the sums into the double-double totals, whose rounding does not grow with the number of chunks.
  void move_to(Moments& moments) {
    const Index m = moments.width(), full = full_strips_ * kStrip;
    for (Index i = 0; i < m; ++i) {
      const double* const row = &values_[std::min(i, full) * width_];
      DoubleDouble* const out = &moments.sum(i, 0);
      for (Index j = i, end = i <= moments.ones() ? m : i + 1; j < end; ++j) out[j] += row[j];
    }
    std::fill(values_.begin(), values_.end(), 0.0);
  }

 private:
  Index full_strips_, width_;
  Buffer<double> values_;
};

// Reads rows and multiplies each by the root of its weight.
void read_weighted(const Rows& rows, const PanelReader& reader, Index first, Index count, Panel& panel,
                   Index at, Strips strips) {
  reader.read(first, count, panel, at, strips);
  if (!rows.weights) return;
  double roots[kMostPanelRows];
  reader.read_weights(first, count, roots);
  for (Index i = 0; i < count; ++i) roots[i] = std::sqrt(roots[i]);
  for (Index j = strips.first * kStrip; j < strips.end * kStrip; j += Doubles::kLanes) {
    double* column = panel.at(at, j);
    for (Index i = 0; i < count; ++i, column += kStrip) (Doubles::load(column) * roots[i]).store(column);
  }
}

// Few columns: the threads take different rows, each with its own panel and sums.
void by_rows(const Rows& rows, const PanelReader& reader, Moments& moments, Team& team) {
  struct Worker {
    Panel panel;
    ChunkSums sums;
    Lookahead ahead;
  };
  // 128 rows hide the set-up of a panel and its tiles, but from 17 to 40 columns only 64 fit the first level.
  const Chunks chunks(rows.count(), rows.width() > 16 && rows.width() <= 40 ? 64 : 128);
  std::vector<std::optional<Worker>> workers(2 * team.size() - 1);
  team.reduce(
      chunks.count(),
      [&](Index chunk, int id) {
        if (!workers[id]) {
          workers[id] = {{rows.width(), chunks.panel_rows}, {moments.features, rows.width()}, {}};
        }
        Worker& worker = *workers[id];
        const Strips all{0, worker.panel.strips()};
        chunks.for_panels(chunk, [&](Index first, Index count, Index next_count) {
          read_weighted(rows, reader, first, count, worker.panel, 0, all);
          reader.look_ahead(first + count, next_count, worker.ahead);
          worker.sums.add(worker.panel, count, {0, worker.sums.full_strips()}, all, &worker.ahead);
        });
      },
      [&](Index, int id) { workers[id]->sums.move_to(moments); }, static_cast<int>(workers.size()));
}

// Many columns: the threads share one panel and take different blocks of the sums.
void by_blocks(const Rows& rows, const PanelReader& reader, Moments& moments, Team& team) {
  Chunks chunks(rows.count(), kMostPanelRows);
  chunks.chunk_rows = 256 * kMostPanelRows;  // A merge is serial here, so it must be rare.
  Panel panel(rows.width(), chunks.panel_rows);
  ChunkSums sums(moments.features, rows.width());

  // Blocks that the diagonal cuts are the smallest, and come last to even out the threads.
  std::vector<std::pair<Strips, Strips>> blocks;
  for (Index a = 0; a < sums.full_strips(); a += kBlockDown) {
    for (Index end = panel.strips(); end > a; end -= kBlockAcross) {
      blocks.push_back(
          {{a, std::min(a + kBlockDown, sums.full_strips())}, {std::max(a, end - kBlockAcross), end}});
    }
  }
  std::stable_partition(blocks.begin(), blocks.end(),
                        [](const auto& block) { return block.first.end <= block.second.first; });

  const Index groups = ceil_div(panel.strips(), kCopyStrips);
  for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
    chunks.for_panels(chunk, [&](Index first, Index count, Index) {
      team.run(ceil_div(count, kCopyRows) * groups, [&](Index task, int) {
        const Index at = task / groups * kCopyRows, strip = task % groups * kCopyStrips;
        read_weighted(rows, reader, first + at, std::min(kCopyRows, count - at), panel, at,
                      {strip, std::min(strip + kCopyStrips, panel.strips())});
      });
      team.run(static_cast<Index>(blocks.size()), [&](Index task, int) {
        sums.add(panel, count, blocks[task].first, blocks[task].second, nullptr);
      });
    });
    sums.move_to(moments);
  }
}

}  // namespace

void add_gram(const Rows& rows, Moments& moments, Team& team) {
  const PanelReader reader(rows, moments.scaling);
  const bool few = round_up(moments.features + 1, kStrip) * rows.width() <= kPrivateSums;
  (few ? by_rows : by_blocks)(rows, reader, moments, team);
}

}  // namespace fastls
