// A sum starts from an offset of over twice its columns' norms, so it stays larger than every term. Then
//
//   next = sum + a·b, rounded;   taken = next − sum, exactly;   rest += a·b − taken,
//
// keeps all that the rounding lost in four operations, where a general double-double sum needs ten.
#include "kernels/compensated.hpp"

#include <array>
#include <utility>

namespace fastls {
namespace {

using simd::Doubles;
constexpr int kLanes = Doubles::kLanes, kVectors = kStrip / kLanes;

// Tiles come in heights that are multiples of this.
constexpr int kHeightStep = 2;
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

// The products of one strip with another.
struct Square {
  alignas(kCacheLine) double hi[kStrip][kStrip], lo[kStrip][kStrip];
};

// `Height` columns from a on, by the strip that starts at column b. `Halves` says how many of the two sides
// have low halves; if it is one, that is the left.
template <int Height, int Halves>
void tile(const SplitPanel& left, Index a, const SplitPanel& right, Index b, Index rows, Square& out,
          Lookahead::Cursor& cursor, Index steps) {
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
    for (Index step = 0; step < steps; ++step) ahead.step();
    for (Index at = first * kStrip, end = std::min(first + kRowsInFold, rows) * kStrip; at < end;
         at += kStrip) {
      FASTLS_UNROLL
      for (int e = 0; e < Height * kVectors; ++e) {
        const int i = e / kVectors, v = e % kVectors;
        const Doubles x = a_hi[at + i], y = Doubles::load(b_hi + at + v * kLanes);
        add_product(x, y, sum[i][v], rest[i][v]);
        if constexpr (Halves > 0) rest[i][v] = madd(y, Doubles(a_lo[at + i]), rest[i][v]);
        if constexpr (Halves > 1) rest[i][v] = madd(x, Doubles::load(b_lo + at + v * kLanes), rest[i][v]);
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
    (sum[i][v] - offset(i, v)).store(&out.hi[i][v * kLanes]);
    rest[i][v].store(&out.lo[i][v * kLanes]);
  }
}

template <int... I>
constexpr auto all_tiles(std::integer_sequence<int, I...>) {
  return std::array{tile<(I / 3 + 1) * kHeightStep, I % 3>...};
}
constexpr auto kTiles = all_tiles(std::make_integer_sequence<int, 3 * kStrip / kHeightStep>());

void add_square(const Square& square, Index height, double* hi, double* lo, Index stride) {
  for (Index i = 0; i < height; ++i, hi += stride, lo += stride) {
    for (int j = 0; j < kStrip; j += kLanes) {
      Twofold<Doubles> total(Doubles::load(hi + j), Doubles::load(lo + j));
      accumulate(total, {Doubles::load(&square.hi[i][j]), Doubles::load(&square.lo[i][j])});
      total = normalised(total);
      total.hi.store(hi + j);
      total.lo.store(lo + j);
    }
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
  Index steps = 0;  // Before each fold.
  if (ahead) {
    Index tiles = 0;
    for_tiles([&](Index, Index) { ++tiles; });
    const Index folds = tiles * ceil_div(rows, kRowsInFold);
    steps = ahead->steps_needed(folds) + 1;
    cursor = ahead->spread_over(folds * steps);
  }
  const Index stride = right.hi.width();
  for_tiles([&](Index a, Index b) {
    // A narrow last strip goes on the left, where empty columns cost nothing, and the result is transposed.
    const Index height = round_up(std::min<Index>(left.hi.cols() - b * kStrip, kStrip), kHeightStep);
    const bool transposed = height < kStrip && a != b;
    const Index first = transposed ? b : a, second = transposed ? a : b;
    const int halves = right.has_lo[second] ? 2 : left.has_lo[first] ? 1 : 0;
    Square square;
    kTiles[(height / kHeightStep - 1) * 3 + halves](left, first * kStrip, right, second * kStrip, rows,
                                                    square, cursor, steps);
    const Index at = (a * stride + b) * kStrip;
    if (!transposed) return add_square(square, height, hi + at, lo + at, stride);
    Square turned{};
    for (Index i = 0; i < height; ++i) {
      for (int j = 0; j < kStrip; ++j) turned.hi[j][i] = square.hi[i][j], turned.lo[j][i] = square.lo[i][j];
    }
    add_square(turned, kStrip, hi + at, lo + at, stride);
  });
}

}  // namespace fastls
