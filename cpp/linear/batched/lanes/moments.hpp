// The moments of a different set of rows in each SIMD lane, in the precision T: Doubles or DoubleDoubles.
//
//   p features, k targets; z = the row [x, y], of m = p + k columns, in the caller's units.
//
// They are kept about their own means, so joining two sets only adds squares (Chan, Golub and LeVeque).
// Nothing cancels, and no shift has to be guessed from rows that may lie outside the set.
#pragma once

#include <limits>

#include "linear/batched/rows/lists.hpp"
#include "runtime/simd.hpp"

namespace fastls::lanes {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
inline constexpr int kLanes = Doubles::kLanes;

FASTLS_INLINE DoubleDoubles operator-(DoubleDoubles a) { return {-a.hi, -a.lo}; }
FASTLS_INLINE DoubleDoubles operator+(DoubleDoubles a, DoubleDoubles b) {
  accumulate(a, b);
  return ordered_sum(a.hi, a.lo);
}
FASTLS_INLINE DoubleDoubles operator*(DoubleDoubles a, DoubleDoubles b) {
  const DoubleDoubles product = loose_product(a, b);
  return ordered_sum(product.hi, product.lo);
}
FASTLS_INLINE DoubleDoubles madd(DoubleDoubles a, DoubleDoubles b, DoubleDoubles c) {
  return c + loose_product(a, b);
}
FASTLS_INLINE DoubleDoubles operator/(DoubleDoubles a, DoubleDoubles b) {
  const Doubles first = a.hi / b.hi;
  return ordered_sum(first, (a + loose_product(b, -first)).hi / b.hi);
}
FASTLS_INLINE DoubleDoubles select(Doubles mask, DoubleDoubles a, DoubleDoubles b) {
  return {select(mask, a.hi, b.hi), select(mask, a.lo, b.lo)};
}
FASTLS_INLINE Doubles head(Doubles a) { return a; }
FASTLS_INLINE Doubles head(DoubleDoubles a) { return a.hi; }

// Masks.
FASTLS_INLINE Doubles always() { return less(0.0, Doubles(1.0)); }
FASTLS_INLINE Doubles unless(Doubles mask) { return select(mask, Doubles(0.0), always()); }
FASTLS_INLINE Doubles either(Doubles mask, Doubles other) { return select(mask, mask, other); }
FASTLS_INLINE bool anywhere(Doubles mask) { return sum(mask & Doubles(1.0)) > 0; }
// a < b, or both are zero.
FASTLS_INLINE Doubles at_most(Doubles a, Doubles b) {
  return less(a, b + std::numeric_limits<double>::min());
}

template <class T>
FASTLS_INLINE T in_precision(DoubleDoubles a) {
  if constexpr (std::is_same_v<T, DoubleDoubles>) {
    return a;
  } else {
    return a.hi;
  }
}

struct Shape {
  Index features, targets;

  explicit Shape(const Rows& rows) : features(rows.x.cols), targets(rows.y.cols) {}
  Index width() const { return features + targets; }
  // Feature i has its products with the columns j ≥ i, and then each target has its square.
  Index products() const { return diagonal(features) + targets; }
  Index diagonal(Index j) const {
    const Index i = std::min(j, features);
    return i * width() - i * (i - 1) / 2 + (j - i);
  }
};

template <class T>
struct LaneMoments {
  explicit LaneMoments(Shape shape)
      : means(shape.width(), DoubleDoubles(0.0)), products(shape.products(), T(0.0)) {}

  static double bytes(Shape shape) {
    return static_cast<double>(sizeof(LaneMoments) + shape.width() * sizeof(DoubleDoubles) +
                               shape.products() * sizeof(T));
  }

  void clear();
  void copy_lane(int lane, const LaneMoments& from, int from_lane);

  Doubles rows = 0.0;  // Those of positive weight.
  T weight = T(0.0);
  // Double-double in either precision, since a timestamp's mean has few digits left for its spread.
  Buffer<DoubleDoubles> means;
  // Σ w (z_i − mean_i)(z_j − mean_j). The diagonal is zero only for a constant column, even after underflow.
  Buffer<T> products;
};

// Reads rows into the lanes, and joins moments. `to` may be one of the sources.
template <class T>
class Summer {
 public:
  static constexpr Index kSteps = kRowsInCopy;

  explicit Summer(const ManyFits& job);

  // Gives the lane its rows for `steps` ≤ kSteps steps, from step `at` on. Its other steps add nothing.
  void read(int lane, RowList list, Index at, Index steps);
  // To be called once every lane is read.
  void screen(Index steps);
  // Multiplies the weights of the rows that were read for this step.
  void weigh(Index step, Doubles factor);

  void add_row(const LaneMoments<T>& from, Index step, LaneMoments<T>& to);
  void join(const LaneMoments<T>& a, const LaneMoments<T>& b, LaneMoments<T>& to);
  // Multiplies the weights of all the rows.
  void scale(LaneMoments<T>& moments, Doubles factor) const;

 private:
  template <class Part>
  void combine(const LaneMoments<T>& a, const Part& b, LaneMoments<T>& to);

  const ManyFits& job_;
  Shape shape_;
  Index step_stride_;
  Buffer<double> values_;
  // What 64-bit integers lose as doubles. Without such a column, one step of zeros serves all steps.
  Index rest_stride_;
  Buffer<double> rests_;
  Buffer<T> gaps_;
};

extern template struct LaneMoments<Doubles>;
extern template struct LaneMoments<DoubleDoubles>;
extern template class Summer<Doubles>;
extern template class Summer<DoubleDoubles>;

}  // namespace fastls::lanes
