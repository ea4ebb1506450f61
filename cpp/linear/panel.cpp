#include "linear/panel.hpp"

namespace fastls {
namespace {

using simd::Doubles;

constexpr int kVectorsInStrip = kStrip / Doubles::kLanes;
// A tile's sums fill three quarters of the registers; its operands need the rest.
constexpr int kTileStrips = simd::kRegisters * 3 / 4 / (kStrip * kVectorsInStrip);
// Rows between two prefetch steps: enough arithmetic to hide the step's branches.
constexpr int kRowsInStep = 4;

// A panel of more values (32 KB) is far: it lies in the second-level cache, and tiles ask for it some rows
// ahead.
constexpr Index kNearValues = 4096;
constexpr int kRowsAhead = 8;

template <int Width>
using Tile = Doubles[kStrip][Width * kVectorsInStrip];

template <int Width, bool Far>
FASTLS_INLINE void add_row(const double* a, const double* b, Index strip_stride, Tile<Width>& total) {
  constexpr int kVectors = Width * kVectorsInStrip;
  Doubles right[kVectors];
  FASTLS_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const double* const at = b + v / kVectorsInStrip * strip_stride + v % kVectorsInStrip * Doubles::kLanes;
    right[v] = Doubles::load(at);
    if (Far && v % kVectorsInStrip == 0) simd::prefetch(at + kRowsAhead * kStrip);
  }
  if (Far) simd::prefetch(a + 2 * kRowsAhead * kStrip);
  FASTLS_UNROLL
  for (int i = 0; i < kStrip; ++i) {
    const Doubles left = a[i];
    FASTLS_UNROLL
    for (int v = 0; v < kVectors; ++v) total[i][v] = madd(left, right[v], total[i][v]);
  }
}

// sums[i][j] += Σ_r a[r][i] · b[r][j], for one strip a and `Width` strips b.
template <int Width, bool Far>
void tile(const double* a, const double* b, Index strip_stride, Index rows, double* sums, Index sums_stride,
          Lookahead::Cursor& cursor) {
  constexpr int kVectors = Width * kVectorsInStrip;
  Tile<Width> total;
  FASTLS_UNROLL
  for (int i = 0; i < kStrip; ++i) {
    FASTLS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      total[i][v] = 0.0;
      if (Far) simd::prefetch<2>(sums + i * sums_stride + v * Doubles::kLanes);
    }
  }

  Lookahead::Cursor ahead = cursor;
  const double* const end = a + rows * kStrip;
  for (; end - a >= kRowsInStep * kStrip; a += kRowsInStep * kStrip, b += kRowsInStep * kStrip) {
    ahead.step();
    FASTLS_UNROLL
    for (int r = 0; r < kRowsInStep; ++r)
      add_row<Width, Far>(a + r * kStrip, b + r * kStrip, strip_stride, total);
  }
  for (; a != end; a += kStrip, b += kStrip) add_row<Width, false>(a, b, strip_stride, total);
  cursor = ahead;

  FASTLS_UNROLL
  for (int i = 0; i < kStrip; ++i) {
    FASTLS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      double* const out = sums + i * sums_stride + v * Doubles::kLanes;
      (Doubles::load(out) + total[i][v]).store(out);
    }
  }
}

template <bool Far>
constexpr decltype(&tile<1, Far>) kTiles[] = {tile<1, Far>, tile<std::min(2, kTileStrips), Far>,
                                              tile<kTileStrips, Far>};
static_assert(kTileStrips <= 3);

}  // namespace

void add_products(const Panel& panel, Index rows, Strips down, Strips across, double* sums,
                  Lookahead* ahead) {
  down.end = std::min(down.end, across.end);
  Lookahead::Cursor cursor;
  if (ahead) {
    Index tiles = 0;
    for (Index a = down.first; a < down.end; ++a) {
      tiles += ceil_div(across.end - std::max(a, across.first), kTileStrips);
    }
    cursor = ahead->spread_over(tiles * (rows / kRowsInStep));
  }
  const auto* const tiles = panel.width() * rows > kNearValues ? kTiles<true> : kTiles<false>;
  for (Index a = down.first; a < down.end; ++a) {
    for (Index b = std::max(a, across.first), width; b < across.end; b += width) {
      // Two tiles of two strips load less than one of three and one of one.
      width = std::min<Index>(kTileStrips, across.end - b == 4 ? 2 : across.end - b);
      tiles[width - 1](panel.at(0, a * kStrip), panel.at(0, b * kStrip), panel.strip_stride(), rows,
                       sums + (a * panel.width() + b) * kStrip, panel.width(), cursor);
    }
  }
}

}  // namespace fastls
