#include "linear/panel.hpp"

namespace fastls {
namespace {

using simd::Doubles;

constexpr int kVectorsInStrip = kStrip / Doubles::kLanes;
// A tile's sums fill three quarters of the registers; its operands need the rest.
constexpr int kTileStrips = simd::kRegisters * 3 / 4 / (kStrip * kVectorsInStrip);
// Rows between two prefetch steps: enough arithmetic to hide the step's branches.
constexpr int kRowsInStep = 4;

// sums[i][j] += Σ_r a[r][i] · b[r][j], for one strip a and `Width` strips b.
template <int Width>
void tile(const double* a, const double* b, Index strip_stride, Index rows, double* sums, Index sums_stride,
          Lookahead::Cursor& cursor) {
  constexpr int kVectors = Width * kVectorsInStrip;
  Doubles total[kStrip][kVectors];
  FASTLS_UNROLL
  for (int i = 0; i < kStrip; ++i) {
    FASTLS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      total[i][v] = 0.0;
      simd::prefetch<2>(sums + i * sums_stride + v * Doubles::kLanes);
    }
  }

  Lookahead::Cursor ahead = cursor;
  for (Index r = 0; r < rows; ++r, a += kStrip, b += kStrip) {
    if (r % kRowsInStep == 0) ahead.step();
    Doubles right[kVectors];
    FASTLS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      right[v] =
          Doubles::load(b + v / kVectorsInStrip * strip_stride + v % kVectorsInStrip * Doubles::kLanes);
    }
    FASTLS_UNROLL
    for (int i = 0; i < kStrip; ++i) {
      const Doubles left = a[i];
      FASTLS_UNROLL
      for (int v = 0; v < kVectors; ++v) total[i][v] = madd(left, right[v], total[i][v]);
    }
  }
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

constexpr decltype(&tile<1>) kTiles[] = {tile<1>, tile<std::min(2, kTileStrips)>, tile<kTileStrips>};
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
  for (Index a = down.first; a < down.end; ++a) {
    for (Index b = std::max(a, across.first); b < across.end; b += kTileStrips) {
      const Index width = std::min<Index>(kTileStrips, across.end - b);
      kTiles[width - 1](panel.at(0, a * kStrip), panel.at(0, b * kStrip), panel.strip_stride(), rows,
                        sums + (a * panel.width() + b) * kStrip, panel.width(), cursor);
    }
  }
}

}  // namespace fastls
