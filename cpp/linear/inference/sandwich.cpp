#include "linear/inference/sandwich.hpp"

#include <string>

#include "kernels/product.hpp"
#include "kernels/vectors.hpp"
#include "linear/moments/reader.hpp"

namespace fastls {
namespace {

using simd::Doubles;

constexpr Index kPanelRows = 96;
// A chunk's scores stay in the second-level cache until they are merged.
constexpr Index kChunkValues = 1 << 15;
// With more features a panel takes long enough to hide a poll, and so does a row with more scores.
constexpr Index kPolledFeatures = 64, kPolledScores = 256;
// Below this, 1 − h and the residual are both rounding.
constexpr double kLeastSlack = 1e-10;

// Σ v vᵀ over the vectors that it is given.
class OuterSum {
 public:
  explicit OuterSum(Index size) : panel_(size, kPanelRows), sums_(panel_.width() * panel_.width()) {}

  // The vector's storage extends to whole strips.
  void add(const double* vector, double factor) {
    for (Index j = 0; j < panel_.width(); j += Doubles::kLanes)
      (Doubles::load(vector + j) * factor).store(panel_.at(count_, j));
    if (++count_ == kPanelRows) flush();
  }

  void move_to(double* total) {
    flush();
    const Index size = panel_.cols();
    for (Index i = 0; i < size; ++i) {
      for (Index j = i; j < size; ++j)
        total[j * size + i] = total[i * size + j] += sums_[i * panel_.width() + j];
    }
    std::fill(sums_.begin(), sums_.end(), 0.0);
  }

 private:
  void flush() {
    add_products(panel_, std::exchange(count_, 0), {0, panel_.strips()}, {0, panel_.strips()}, sums_.data(),
                 panel_.width());
  }

  Panel panel_;
  Buffer<double> sums_;
  Index count_ = 0;
};

// A chunk's rows: each has u, then w e for each target, in `values`.
struct Chunk {
  Index first = 0, count = 0, stride, rank;
  Buffer<double> values, weights, y;
  Panel panel;

  const double* u(Index i) const { return &values[i * stride]; }
  double residual(Index i, Index t) const { return u(i)[rank + t]; }
};

std::vector<double> side_by_side(const Scores& scores, Index depth, Index k) {
  std::vector<double> both;
  for (Index j = 0; j < depth; ++j) {
    both.insert(both.end(), scores.basis + j * scores.rank, scores.basis + (j + 1) * scores.rank);
    both.insert(both.end(), scores.coef + j * k, scores.coef + (j + 1) * k);
  }
  return both;
}

// Calls work(chunk, slot) on any thread, and then merge(chunk, slot) in the order of the rows.
template <class Work, class Merge>
void for_chunks(const Rows& rows, const Scores& scores, Team& team, Work work, Merge merge) {
  const Index p = rows.x.cols, k = rows.y.cols, r = scores.rank, stride = round_up(r + k, kStrip);
  const Rows features{rows.x, {rows.count(), 0, {}, std::nullopt}, rows.weights};
  const PanelReader reader(features, {{scores.shift, scores.shift + p + 1}, std::vector<double>(p + 1, 1)});
  const Bands right(side_by_side(scores, p + 1, k).data(), p + 1, r + k, r + k);
  Chunks chunks(rows.count(), kPanelRows);
  chunks.chunk_rows = round_up(std::max(kChunkValues / stride, r), chunks.panel_rows);
  std::vector<std::optional<Chunk>> slots(team.size());
  team.reduce(
      chunks.count(),
      [&](Index number, int id) {
        if (!slots[id]) {
          const Index most = std::min(chunks.chunk_rows, round_up(rows.count(), chunks.panel_rows));
          using B = Buffer<double>;
          slots[id] = Chunk{
              0, 0, stride, r, B(most * stride), B(most), B(kPanelRows * k), Panel(p + 1, chunks.panel_rows)};
        }
        Chunk& chunk = *slots[id];
        chunk.first = number * chunks.chunk_rows;
        chunks.for_panels(number, [&](Index first, Index count, Index) {
          if (p > kPolledFeatures) team.poll();
          const Index at = first - chunk.first;
          chunk.count = at + count;
          reader.read(first, count, chunk.panel);
          reader.read_weights(first, count, &chunk.weights[at]);
          right.multiply({chunk.panel, count}, &chunk.values[at * stride], stride);
          for (Index t = 0; t < k; ++t)
            rows.y.columns[t].read_less(scores.shift[p + 1 + t], first, count, &chunk.y[t], k);
          for (Index i = 0; i < count; ++i) {
            double* const fitted = &chunk.values[(at + i) * stride + r];
            for (Index t = 0; t < k; ++t)
              fitted[t] = (chunk.y[i * k + t] - fitted[t]) * chunk.weights[at + i];
          }
        });
        work(chunk, id);
      },
      [&](Index, int id) { merge(*slots[id], id); });
}

double pass_nanoseconds(const Rows& rows, const Scores& scores) {
  const auto r = static_cast<double>(scores.rank), k = static_cast<double>(rows.y.cols);
  require_memory(8 * (r + 8) * (r + kPanelRows) * (k + 1) * (thread_limit() + 1), "robust standard errors");
  return gather_nanoseconds(rows) * (2 + k);
}

}  // namespace

std::vector<double> independent_meat(const Rows& rows, const Scores& scores, int power) {
  const Index r = scores.rank, k = rows.y.cols;
  Team team(pass_nanoseconds(rows, scores));
  std::vector<double> meat(k * r * r);
  std::vector<std::vector<OuterSum>> sums(team.size(), std::vector<OuterSum>(k, OuterSum(r)));
  std::vector<Index> alone(team.size(), -1);
  const auto add = [&](const Chunk& chunk, int id) {
    for (Index i = 0; i < chunk.count; ++i) {
      if (chunk.weights[i] == 0) continue;
      if (r * k > kPolledScores) team.poll();
      const double slack = power == 0 ? 1 : 1 - chunk.weights[i] * dot(chunk.u(i), chunk.u(i), r);
      if (slack < kLeastSlack && alone[id] < 0) alone[id] = chunk.first + i;
      const double factor = power == 0 ? 1 : power == 1 ? 1 / std::sqrt(slack) : 1 / slack;
      for (Index t = 0; t < k; ++t) sums[id][t].add(chunk.u(i), chunk.residual(i, t) * factor);
    }
  };
  for_chunks(rows, scores, team, add, [&](const Chunk&, int id) {
    if (alone[id] >= 0) {
      throw std::invalid_argument(
          "row " + std::to_string(alone[id]) +
          " of those fitted has leverage 1: it alone decides a coefficient, as with a level "
          "that occurs once. HC2 and HC3 are then undefined: use HC1, or leave it out");
    }
    for (Index t = 0; t < k; ++t) sums[id][t].move_to(&meat[t * r * r]);
  });
  return meat;
}

// Two rows lie together in lags + 1 − |i − j| windows of lags + 1 rows, so the meat is that of the windows'
// sums.
std::vector<double> serial_meat(const Rows& rows, const Scores& scores, Index lags) {
  const Index r = scores.rank, k = rows.y.cols, width = round_up(r, kStrip), length = lags + 1;
  Team team(pass_nanoseconds(rows, scores));
  require_memory(8.0 * static_cast<double>(length) * static_cast<double>(k * r), "this many lags");
  std::vector<OuterSum> sums(k, OuterSum(r));
  // The window's sum keeps what its rounding lost, so that a large score leaves no trace.
  std::vector<double> ring(length * k * r), hi(k * width), lo(k * width);
  Index place = 0;
  const auto advance = [&](const double* u, auto residual) {
    for (Index t = 0; t < k; ++t) {
      for (Index j = 0, e = t * width; j < r; ++j, ++e) {
        const double score = u[j] * residual(t), old = std::exchange(ring[(place * k + t) * r + j], score);
        const DoubleDouble sum = DoubleDouble(hi[e], lo[e]) + two_sum(score, -old);
        hi[e] = sum.hi, lo[e] = sum.lo;
      }
      sums[t].add(&hi[t * width], 1 / std::sqrt(static_cast<double>(length)));
    }
    place = place + 1 == length ? 0 : place + 1;
    if (place == 0 ? r * k > kPolledScores : place % 1024 == 0) team.poll();
  };
  for_chunks(
      rows, scores, team, [](const Chunk&, int) {},
      [&](const Chunk& chunk, int) {
        for (Index i = 0; i < chunk.count; ++i) {
          if (chunk.weights[i] > 0) advance(chunk.u(i), [&](Index t) { return chunk.residual(i, t); });
        }
      });
  const std::vector<double> nothing(r);
  for (Index i = 0; i < lags; ++i) advance(nothing.data(), [](Index) { return 0.0; });
  std::vector<double> meat(k * r * r);
  for (Index t = 0; t < k; ++t) sums[t].move_to(&meat[t * r * r]);
  return meat;
}

void add_cluster_scores(const Rows& rows, const Scores& scores, const std::vector<Clustering>& clusterings) {
  const Index r = scores.rank, k = rows.y.cols;
  Team team(pass_nanoseconds(rows, scores));
  for_chunks(
      rows, scores, team, [](const Chunk&, int) {},
      [&](const Chunk& chunk, int) {
        for (const auto& [codes, sums] : clusterings) {
          for (Index i = 0; i < chunk.count; ++i) {
            for (Index t = 0; t < k && chunk.weights[i] > 0; ++t)
              add_multiple(sums + (codes[chunk.first + i] * k + t) * r, chunk.residual(i, t), chunk.u(i), r);
          }
        }
      });
}

}  // namespace fastls
