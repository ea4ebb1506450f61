// A node has some features chosen and c candidates left. It holds [R z], the triangular factor of the
// candidates and y once the chosen features are projected out. Taking or dropping a candidate updates it by
// rotations, so every rss is as accurate as QR's. Features and y have unit norm at the root.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/vectors.hpp"
#include "runtime/buffer.hpp"

namespace fastls {

struct Candidate {
  Index feature;
  double noise, gain;  // The square of what cannot be told from zero, and the fall in rss if it is taken.
  bool dependent;      // Whether all the other features together span it. If not, no subset does.
};

// Rows are handled in whole vectors: they hold zeros left of the diagonal, and anything finite right of z.
struct SubsetNode {
  using Doubles = simd::Doubles;
  static constexpr Index kLanes = Doubles::kLanes;
  // Smaller squares are near underflow, and too inexact to give a rotation.
  static constexpr double kLeastSquares = 1e-300;

  static SubsetNode zeros(Index height, Index most_candidates) {
    // cut() points into one more row, and reads the first value there.
    const Index stride = round_up(most_candidates + 1, kLanes);
    return {Buffer<double>((height + 1) * stride), {}, stride, height, 0};
  }

  Buffer<double> values;
  std::vector<Candidate> candidates;
  Index stride = 0, height = 0;  // Rows from `height` on are zero, whatever they hold.
  double tail = 0;               // What no candidate explains: a lower bound on every rss below this node.

  Index count() const { return static_cast<Index>(candidates.size()); }
  double* row(Index i) { return &values[i * stride]; }

  // Zeroes entry (i + 1, pivot) against (i, pivot). Both rows are zero left of column i.
  void rotate(Index i, Index pivot) {
    double *const upper = row(i), *const lower = row(i + 1);
    const double squares = upper[pivot] * upper[pivot] + lower[pivot] * lower[pivot];
    if (squares > kLeastSquares) {
      const double length = std::sqrt(squares);
      const Doubles cosine = upper[pivot] / length, sine = lower[pivot] / length;
      for (Index j = i / kLanes * kLanes, end = count(); j <= end; j += kLanes) {
        const Doubles a = Doubles::load(upper + j), b = Doubles::load(lower + j);
        madd(cosine, a, sine * b).store(upper + j);
        madd(cosine, b, -sine * a).store(lower + j);
      }
    }
    lower[pivot] = 0;
  }

  // Removes column j and the first `skipped` rows.
  void cut(Index j, Index skipped) {
    height -= skipped;
    for (Index e = skipped ? 0 : j / kLanes * kLanes, end = count(), step = stride; e < end; e += kLanes) {
      const Doubles stays = less(simd::lane_numbers(), static_cast<double>(j - e));
      for (double *to = row(0) + e, *const stop = to + height * step; to != stop; to += step) {
        const double* const from = to + skipped * step;
        select(stays, Doubles::load(from), Doubles::load(from + 1)).store(to);
      }
    }
    candidates.erase(candidates.begin() + j);
  }

  void drop(Index j) {
    cut(j, 0);
    for (Index i = j; i + 1 < height; ++i) rotate(i, i);
    if (height > count()) tail += std::pow(row(--height)[count()], 2);
  }

  void take(Index j) {
    for (Index i = std::min(j, height - 1); i-- > 0;) rotate(i, j);
    const double noise = candidates[j].noise / (row(0)[j] * row(0)[j]);
    for (Index e = 0; e < count(); ++e) candidates[e].noise += row(0)[e] * row(0)[e] * noise;
    cut(j, 1);
  }

  void copy(const SubsetNode& other) {
    values.resize(other.values.size());
    std::copy_n(other.values.begin(), other.height * other.stride, values.begin());
    candidates = other.candidates;
    stride = other.stride;
    height = other.height;
    tail = other.tail;
  }
};

}  // namespace fastls
