// A sum starts from an offset of over twice its columns' norms, so it stays larger than every term. Then
//
//   next = sum + a·b, rounded;   taken = next − sum, exactly;   rest += a·b − taken,
//
// keeps all that the rounding lost in four operations, where a general double-double sum needs ten.
#include "kernels/compensated.hpp"

namespace fastls {
namespace {

using simd::Doubles;
constexpr int kLanes = Doubles::kLanes, kVectors = kStrip / kLanes;

constexpr double kOffset = 2.25;
// The rest is moved into the sum this often, since its own rounding grows with its size.
constexpr Index kRowsInFold = 16;

FASTLS_INLINE void add_product(Doubles a, Doubles b, Doubles& sum, Doubles& rest) {
#ifdef FASTLS_HAS_FMA
  const Doubles next = madd(a, b, sum);
  rest += madd(a, b, sum - next);
#else
  const Twofold<Doubles> product = two_product(a, b);
  const Doubles next = sum + product.hi;
  rest += (product.hi + (sum - next)) + product.lo;
#endif
  sum = next;
}

// `Height` columns from a on, by the strip that starts at column b.
template <int Height, bool HasLo>
void tile(const SplitPanel& left, Index a, const SplitPanel& right, Index b, Index rows, double* hi,
          double* lo, Lookahead::Cursor& cursor) {
  const auto offset = [&](int i, int v) {
    return Doubles::load(&right.norms[b + v * kLanes]) * (kOffset * left.norms[a + i]);
  };
  Doubles sum[Height][kVectors], rest[Height][kVectors];
  FASTLS_UNROLL
  for (int e = 0; e < Height * kVectors; ++e) {
    sum[e / kVectors][e % kVectors] = offset(e / kVectors, e % kVectors);
    rest[e / kVectors][e % kVectors] = 0.0;
  }
  const double *const a_hi = left.hi.at(0, a), *const b_hi = right.hi.at(0, b);
  const double *const a_lo = left.lo.at(0, a), *const b_lo = right.lo.at(0, b);
  Lookahead::Cursor ahead = cursor;
  for (Index first = 0; first < rows; first += kRowsInFold) {
    for (Index at = first * kStrip, end = std::min(first + kRowsInFold, rows) * kStrip; at < end;
         at += kStrip) {
      if (at % (2 * kStrip) == 0) ahead.step();
      FASTLS_UNROLL
      for (int e = 0; e < Height * kVectors; ++e) {
        const int i = e / kVectors, v = e % kVectors;
        const Doubles x = a_hi[at + i], y = Doubles::load(b_hi + at + v * kLanes);
        add_product(x, y, sum[i][v], rest[i][v]);
        if constexpr (HasLo) rest[i][v] += madd(x, Doubles::load(b_lo + at + v * kLanes), y * a_lo[at + i]);
      }
    }
    FASTLS_UNROLL
    for (int e = 0; e < Height * kVectors; ++e) {
      const int i = e / kVectors, v = e % kVectors;
      const Twofold<Doubles> folded = ordered_sum(sum[i][v], rest[i][v]);
      sum[i][v] = folded.hi;
      rest[i][v] = folded.lo;
    }
  }
  cursor = ahead;

  FASTLS_UNROLL
  for (int e = 0; e < Height * kVectors; ++e) {
    const int i = e / kVectors, v = e % kVectors;
    const Index at = (a + i) * right.hi.width() + b + v * kLanes;
    Twofold<Doubles> total(Doubles::load(hi + at), Doubles::load(lo + at));
    accumulate(total, {sum[i][v] - offset(i, v), rest[i][v]});
    total = normalised(total);
    total.hi.store(hi + at);
    total.lo.store(lo + at);
  }
}

}  // namespace

void add_exact_products(const SplitPanel& left, const SplitPanel& right, Index rows, Strips down,
                        Strips across, double* hi, double* lo, Lookahead* ahead) {
  const auto for_tiles = [&](auto visit) {
    for (Index b = across.first; b < across.end; ++b) {
      for (Index a = down.first; a < std::min(down.end, b + 1); ++a) visit(a, b);
    }
  };
  Lookahead::Cursor cursor;
  if (ahead) {
    Index tiles = 0;
    for_tiles([&](Index, Index) { ++tiles; });
    cursor = ahead->spread_over(tiles * (rows / 2));
  }
  static constexpr decltype(&tile<kStrip, false>) kTiles[2][2] = {
      {tile<kStrip, false>, tile<kStrip, true>}, {tile<kStrip / 2, false>, tile<kStrip / 2, true>}};
  for_tiles([&](Index a, Index b) {
    const bool half_empty = left.hi.cols() - a * kStrip <= kStrip / 2;
    kTiles[half_empty][left.has_lo[a] || right.has_lo[b]](left, a * kStrip, right, b * kStrip, rows, hi, lo,
                                                          cursor);
  });
}

}  // namespace fastls
