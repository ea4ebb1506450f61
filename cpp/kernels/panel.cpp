#include "kernels/panel.hpp"

#include <array>

#include "kernels/tile.hpp"

namespace fastls {
namespace {

using simd::Doubles;

constexpr int kVectorsInStrip = kStrip / Doubles::kLanes;
// A tile's sums fill three quarters of the registers; its operands need the rest.
constexpr int kTileStrips = simd::kRegisters * 3 / 4 / (kStrip * kVectorsInStrip);
// Rows between two prefetch steps: enough arithmetic to hide the step's branches.
constexpr int kRowsInStep = 4;
// A block's strips and its sums take about half of the second-level cache.
constexpr Index kBlockAcross = 18, kBlockDown = 12;

template <int Height, int Width>
using StripTile = Tile<double, Height, Width * kVectorsInStrip>;

// The hardware fetches the panel from the second-level cache by itself: asking for it too costs a fifth.
template <int Height, int Width>
FASTLS_INLINE void add_row(const double* a, const double* b, Index strip_stride,
                           StripTile<Height, Width>& total) {
  total.add_gathered([=](int i) FASTLS_INLINE_LAMBDA { return a[i]; },
                     [=](int v) FASTLS_INLINE_LAMBDA {
                       return b + v / kVectorsInStrip * strip_stride + v % kVectorsInStrip * Doubles::kLanes;
                     });
}

// sums[i][j] += Σ_r a[r][i] · b[r][j], for `Height` columns of one strip a and `Width` strips b.
template <int Height, int Width>
void tile(const double* a, const double* b, Index strip_stride, Index rows, double* sums, Index sums_stride,
          Lookahead::Cursor& cursor) {
  StripTile<Height, Width> total;
  total.prefetch(sums, sums_stride);

  Lookahead::Cursor ahead = cursor;
  const double* const end = a + rows * kStrip;
  const double* const last_step = a + rows / kRowsInStep * kRowsInStep * kStrip;
  for (; a != last_step; a += kRowsInStep * kStrip, b += kRowsInStep * kStrip) {
    ahead.step();
    FASTLS_UNROLL
    for (int r = 0; r < kRowsInStep; ++r) {
      add_row<Height, Width>(a + r * kStrip, b + r * kStrip, strip_stride, total);
    }
  }
  for (; a != end; a += kStrip, b += kStrip) add_row<Height, Width>(a, b, strip_stride, total);
  cursor = ahead;
  total.template write<1>(sums, sums_stride);
}

constexpr decltype(&tile<kStrip, 1>) kTiles[] = {tile<kStrip, 1>, tile<kStrip, std::min(2, kTileStrips)>,
                                                 tile<kStrip, kTileStrips>};
static_assert(kTileStrips <= 3);

// The transposed tile, for a last strip of only `Height` columns: it spends nothing on the empty lanes.
template <int Height, int Width>
void edge_tile(const double* last, const double* b, Index strip_stride, Index rows, double* sums,
               Index sums_stride, Lookahead::Cursor& cursor) {
  double transposed[Height][Width * kStrip] = {};
  tile<Height, Width>(last, b, strip_stride, rows, transposed[0], Width * kStrip, cursor);
  for (int j = 0; j < Width * kStrip; ++j) {
    for (int i = 0; i < Height; ++i) sums[j * sums_stride + i] += transposed[i][j];
  }
}

constexpr int kMostEdge = kStrip * 3 / 4;

template <std::size_t... I>
constexpr auto edge_tiles(std::index_sequence<I...>) {
  return std::array{edge_tile<I / kTileStrips + 1, I % kTileStrips + 1>...};
}
constexpr auto kEdgeTiles = edge_tiles(std::make_index_sequence<kMostEdge * kTileStrips>());

// Calls visit(a, b, width) for each tile. The strips b are the larger operand, so they stay in the
// first-level cache while the strips a go past.
template <class Visit>
FASTLS_INLINE void for_tiles(Strips down, Strips across, Visit visit) {
  for (Index end = across.end, width; end > std::max(across.first, down.first); end -= width) {
    // Two tiles of two strips load less than one of three and one of one.
    width = std::min<Index>(kTileStrips, end - across.first == 4 ? 2 : end - across.first);
    for (Index a = down.first; a < std::min(down.end, end); ++a) {
      const Index b = std::max(a, end - width);
      visit(a, b, end - b);
    }
  }
}

}  // namespace

void add_products(const Panel& panel, Index rows, Strips down, Strips across, double* sums, Index stride,
                  Lookahead* ahead) {
  const Index last = panel.strips() - 1, edge = panel.cols() - last * kStrip;
  const bool has_edge = across.end > last && across.first <= last && edge <= kMostEdge;
  const Index edge_end = has_edge ? std::min(down.end, last + 1) : down.first;
  across.end -= has_edge;
  Lookahead::Cursor cursor;
  if (ahead) {
    Index tiles = ceil_div(edge_end - down.first, kTileStrips);
    for_tiles(down, across, [&](Index, Index, Index) { ++tiles; });
    cursor = ahead->spread_over(tiles * (rows / kRowsInStep));
  }
  for_tiles(down, across, [&](Index a, Index b, Index width) {
    kTiles[width - 1](panel.at(0, a * kStrip), panel.at(0, b * kStrip), panel.strip_stride(), rows,
                      sums + (a * stride + b) * kStrip, stride, cursor);
  });
  for (Index a = down.first; a < edge_end; a += kTileStrips) {
    kEdgeTiles[(edge - 1) * kTileStrips + std::min<Index>(kTileStrips, edge_end - a) - 1](
        panel.at(0, last * kStrip), panel.at(0, a * kStrip), panel.strip_stride(), rows,
        sums + (a * stride + last) * kStrip, stride, cursor);
  }
}

std::vector<std::pair<Strips, Strips>> product_blocks(Strips down, Index across_end) {
  std::vector<std::pair<Strips, Strips>> blocks;
  for (Index a = down.first; a < down.end; a += kBlockDown) {
    for (Index end = across_end; end > a; end -= kBlockAcross) {
      blocks.push_back({{a, std::min(a + kBlockDown, down.end)}, {std::max(a, end - kBlockAcross), end}});
    }
  }
  // Blocks that the diagonal cuts are the smallest, and come last to even out the threads.
  std::stable_partition(blocks.begin(), blocks.end(),
                        [](const auto& block) { return block.first.end <= block.second.first; });
  return blocks;
}

}  // namespace fastls
