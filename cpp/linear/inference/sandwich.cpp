#include "linear/inference/sandwich.hpp"

#include <string>

#include "kernels/cholesky.hpp"
#include "kernels/product.hpp"
#include "kernels/vectors.hpp"
#include "linear/inference/outer_sums.hpp"
#include "linear/moments/entries.hpp"
#include "linear/moments/plan.hpp"

namespace fastls {
namespace {

using simd::Doubles;

// A chunk's scores stay in the second-level cache until they are merged.
constexpr Index kChunkValues = 1 << 15;
// With more features a panel takes long enough to hide a poll.
constexpr Index kPolledFeatures = 64;
// Below this, 1 − h and the residual are both rounding.
constexpr double kLeastSlack = 1e-10;

// A panel's rows. `values` has each row's dense coordinates, and then w e for each target.
struct ScoreRows {
  Index first, count, stride, rank;
  const double *values, *weights;
  const Entries* entries;  // With coordinates in place of features. Null if none is sparse.

  const double* u(Index i) const { return values + i * stride; }
  double residual(Index i, Index t) const { return u(i)[rank + t]; }
};

struct Chunk {
  Buffer<double> values, weights, y;
  Panel panel;
  std::vector<Entries> entries;
  std::vector<ScoreRows> panels = {};
};

// sum[j] += factor · u[j] for j < rank. It adds whole vectors, padded with zeros, where `end` leaves room.
class DenseAdder {
 public:
  DenseAdder(Index rank, const double* end)
      : rank_(rank),
        last_(round_up(rank, Doubles::kLanes) - Doubles::kLanes),
        end_(end),
        mask_(less(simd::lane_numbers(), Doubles(static_cast<double>(rank - last_)))) {}

  FASTLS_INLINE void operator()(double* sum, double factor, const double* u) const {
    if (end_ - sum < last_ + Doubles::kLanes) return add_multiple(sum, factor, u, rank_);
    for (Index j = 0; j < last_; j += Doubles::kLanes)
      madd(Doubles::load(u + j), Doubles(factor), Doubles::load(sum + j)).store(sum + j);
    madd(Doubles::load(u + last_) & mask_, Doubles(factor), Doubles::load(sum + last_)).store(sum + last_);
  }

 private:
  Index rank_, last_;
  const double* end_;
  Doubles mask_;
};

// Calls work(panel, slot) on any thread for the panels of a chunk. Then, in the order of the rows, it calls
// merge(panel, slot) for each of them, and finish(slot). Any of the three may be empty.
using PanelTask = std::function<void(ScoreRows, int)>;
void for_panels(const Scores& scores, Team& team, const PanelTask& work, const PanelTask& merge,
                const std::function<void(int)>& finish = {}) {
  const Rows& rows = scores.rows;
  const Index p = rows.x.cols, k = rows.y.cols, r = scores.rank, stride = round_up(r + k, kStrip);
  std::vector<std::int32_t> coordinates(p + 1);
  for (std::size_t l = 0; l < scores.sparse.size(); ++l)
    coordinates[scores.sparse[l]] = static_cast<std::int32_t>(r + l);
  std::vector<Index> dense;
  std::vector<double> right;
  for (Index j = 0, depth = 0; j <= p; ++j) {
    if (coordinates[j] > 0) continue;
    if (j < p) dense.push_back(j);
    right.insert(right.end(), scores.basis + depth * r, scores.basis + (depth + 1) * r);
    right.insert(right.end(), scores.coef + j * k, scores.coef + (j + 1) * k);
    ++depth;
  }
  const Rows features{rows.x, {rows.count(), 0, {}, std::nullopt}, rows.weights};
  const PanelReader reader(features, {{scores.shift, scores.shift + p + 1}, std::vector<double>(p + 1, 1)},
                           dense, true);
  const EntryReader entry_reader(rows.x, scores.sparse);
  const Bands bands(right.data(), reader.width(), r + k, r + k);
  Chunks chunks(rows.count(), reader.width() <= kStrip ? kMostPanelRows : kScoreRows);
  chunks.chunk_rows = round_up(std::max(kChunkValues / stride, r), chunks.panel_rows);
  std::vector<std::optional<Chunk>> slots(team.size());
  const auto read = [&](Index number, int id) {
    if (!slots[id]) {
      const Index most = std::min(chunks.chunk_rows, round_up(rows.count(), chunks.panel_rows));
      using B = Buffer<double>;
      slots[id] =
          Chunk{B(most * stride), B(most), B(kMostPanelRows), Panel(reader.width(), chunks.panel_rows),
                std::vector<Entries>(scores.sparse.empty() ? 0 : most / chunks.panel_rows)};
    }
    Chunk& chunk = *slots[id];
    chunk.panels.clear();
    chunks.for_panels(number, [&](Index first, Index count, Index) {
      if (p > kPolledFeatures) team.poll();
      const Index at = first - number * chunks.chunk_rows;
      double *const values = &chunk.values[at * stride], *const weights = &chunk.weights[at],
                    *const y = chunk.y.data();
      Entries* const entries = scores.sparse.empty() ? nullptr : &chunk.entries[chunk.panels.size()];
      reader.read(first, count, chunk.panel);
      reader.read_weights(first, count, weights);
      bands.multiply({chunk.panel, count}, values, stride);
      if (entries) entry_reader.read(first, count, *entries);
      for (Index t = 0; t < k; ++t) {
        rows.y.columns[t].read_less(scores.shift[p + 1 + t], first, count, y);
        for (Index i = 0; i < count; ++i) {
          double residual = y[i] - values[i * stride + r + t];
          for (Index e = entries ? entries->begin[i] : 0; entries && e < entries->end[i]; ++e) {
            std::int32_t& j = entries->columns[e];
            residual -= entries->values[e] * scores.coef[j * k + t];
            if (t == k - 1) j = coordinates[j];
          }
          values[i * stride + r + t] = residual * weights[i];
        }
      }
      chunk.panels.push_back({first, count, stride, r, values, weights, entries});
      if (work) work(chunk.panels.back(), id);
    });
  };
  team.reduce(chunks.count(), read, [&](Index, int id) {
    for (std::size_t i = 0; merge && i < slots[id]->panels.size(); ++i) merge(slots[id]->panels[i], id);
    if (finish) finish(id);
  });
}

double pass_nanoseconds(const Scores& scores) {
  const auto r = static_cast<double>(scores.size()), k = static_cast<double>(scores.rows.y.cols);
  require_memory(8 * (r + 8) * (r + kScoreRows) * (k + 1) * (thread_limit() + 1), "robust standard errors");
  return gather_nanoseconds(scores.rows) * (2 + k);
}

// Adds what the sparse coordinates give, below the diagonal and on it.
void add_sparse_products(ScoreRows rows, Index t, const double* frequencies, double* meat, Index size) {
  const DenseAdder add_dense(rows.rank, meat + size * size);
  const std::int32_t* const coordinates = rows.entries->columns.data();
  const double* const values = rows.entries->values.data();
  for (Index i = 0; i < rows.count; ++i) {
    double squared = square(rows.residual(i, t));
    if (frequencies && squared > 0) squared /= frequencies[rows.first + i];
    for (Index begin = rows.entries->begin[i], end = rows.entries->end[i], a = begin; a < end; ++a) {
      double* const row = meat + coordinates[a] * size;
      const double factor = squared * values[a];
      add_dense(row, factor, rows.u(i));
      for (Index b = begin; b <= a; ++b) row[coordinates[b]] += factor * values[b];
    }
  }
}

void add_to_clusters(ScoreRows rows, Index t, Index k, Index size, Clustering clustering) {
  const DenseAdder add_dense(rows.rank, clustering.sums + clustering.clusters * k * size);
  const std::int32_t* const coordinates = rows.entries ? rows.entries->columns.data() : nullptr;
  const double* const values = rows.entries ? rows.entries->values.data() : nullptr;
  for (Index i = 0; i < rows.count; ++i) {
    double* const sum = clustering.sums + (clustering.codes[rows.first + i] * k + t) * size;
    const double residual = rows.residual(i, t);
    add_dense(sum, residual, rows.u(i));
    if (!rows.entries) continue;
    for (Index e = rows.entries->begin[i], end = rows.entries->end[i]; e < end; ++e)
      sum[coordinates[e]] += residual * values[e];
  }
}

}  // namespace

std::vector<Index> sparse_features(const Rows& rows) { return plan_gram(rows, true).sparse; }

std::vector<double> independent_meat(const Scores& scores, const Leverages& leverages) {
  const Index r = scores.rank, k = scores.rows.y.cols, size = scores.size();
  Team team(pass_nanoseconds(scores));
  std::vector<double> meat(k * size * size);
  std::vector<std::vector<OuterSum>> sums(team.size(), std::vector<OuterSum>(k, OuterSum(r)));
  std::vector<Index> alone(team.size(), -1);
  const auto add = [&](ScoreRows rows, int id) {
    double corrections[kMostPanelRows], factors[kMostPanelRows];
    std::fill_n(corrections, rows.count, 1.0);
    for (Index i = 0; (leverages.frequencies || leverages.power > 0) && i < rows.count; ++i) {
      if (rows.weights[i] == 0) continue;
      const Index row = rows.first + i;
      const double copies = leverages.frequencies ? leverages.frequencies[row] : 1;
      const double lever = dot(rows.u(i), rows.u(i), r) + (leverages.absorbed ? leverages.absorbed[row] : 0);
      const double slack = leverages.power > 0 ? 1 - rows.weights[i] / copies * lever : 1;
      if (slack < kLeastSlack && alone[id] < 0) alone[id] = row;
      corrections[i] = 1 / std::sqrt(copies * (leverages.power == 2 ? slack * slack : slack));
    }
    for (Index t = 0; t < k; ++t) {
      if (r * k > kPolledScores) team.poll();
      for (Index i = 0; i < rows.count; ++i) factors[i] = rows.residual(i, t) * corrections[i];
      sums[id][t].add(rows.values, rows.stride, factors, rows.count);
    }
  };
  const auto add_sparse = [&](ScoreRows rows, int) {
    for (Index t = 0; rows.entries && t < k; ++t)
      add_sparse_products(rows, t, leverages.frequencies, &meat[t * size * size], size);
  };
  for_panels(scores, team, add, add_sparse, [&](int id) {
    if (alone[id] >= 0) {
      throw std::invalid_argument(
          "row " + std::to_string(alone[id]) +
          " of those fitted has leverage 1: it alone decides a coefficient, as with a level "
          "that occurs once. HC2 and HC3 are then undefined: use HC1, or leave it out");
    }
    for (Index t = 0; t < k; ++t) sums[id][t].move_to(&meat[t * size * size], size);
  });
  for (Index t = 0; t < k; ++t) {
    for (Index i = r; i < size; ++i) {
      for (Index j = 0; j < i; ++j) meat[(t * size + j) * size + i] = meat[(t * size + i) * size + j];
    }
  }
  return meat;
}

std::vector<double> serial_meat(const Scores& scores, Index lags) {
  Team team(pass_nanoseconds(scores));
  Windows windows(scores.rows.y.cols, scores.rank, lags, team);
  for_panels(scores, team, {}, [&](ScoreRows rows, int) {
    for (Index i = 0; i < rows.count; ++i) {
      if (rows.weights[i] > 0)
        windows.advance([&](Index t, Index j) { return rows.u(i)[j] * rows.residual(i, t); });
    }
  });
  return windows.meat();
}

void sum_cluster_scores(const Scores& scores, const std::vector<Clustering>& clusterings) {
  const Index k = scores.rows.y.cols, size = scores.size();
  Team team(pass_nanoseconds(scores));
  for (const Clustering& each : clusterings) std::fill_n(each.sums, each.clusters * k * size, 0.0);
  for_panels(scores, team, {}, [&](ScoreRows rows, int) {
    for (const Clustering& each : clusterings) {
      for (Index t = 0; t < k; ++t) add_to_clusters(rows, t, k, size, each);
    }
  });
}

std::vector<double> meat_of_sums(const double* sums, Index count, Index targets, Index size,
                                 const std::int64_t* times, Index lags) {
  Team team(0);
  if (lags > 0) {
    Windows windows(targets, size, lags, team);
    for (Index i = 0; i < count; ++i) {
      if (i > 0) windows.skip(static_cast<Index>(times[i] - times[i - 1] - 1));
      windows.advance([&](Index t, Index j) { return sums[(i * targets + t) * size + j]; });
    }
    return windows.meat();
  }
  std::vector<double> meat(targets * size * size), padded(round_up(size, kStrip));
  OuterSum outer(size);
  for (Index t = 0; t < targets; ++t) {
    for (Index i = 0; i < count; ++i) {
      if (i % kScoreRows == 0) team.poll();
      std::copy_n(sums + (i * targets + t) * size, size, padded.begin());
      outer.add(padded.data(), 1);
    }
    outer.move_to(&meat[t * size * size], size);
  }
  return meat;
}

std::vector<double> jackknife_meat(const Scores& scores, const Clustering& clustering) {
  const Index n = scores.rows.count(), r = scores.rank, k = scores.rows.y.cols, width = round_up(r, kStrip);
  Team team(pass_nanoseconds(scores));
  require_memory(8.0 * static_cast<double>(n) * static_cast<double>(r + k), "the cluster jackknife");
  // The rows √w [u, e], sorted by cluster.
  std::vector<Index> next(clustering.clusters + 1);
  for (Index i = 0; i < n; ++i) ++next[clustering.codes[i] + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  const std::vector<Index> starts = next;
  Buffer<double> sorted(n * (r + k) + kStrip);
  for_panels(scores, team, {}, [&](ScoreRows rows, int) {
    for (Index i = 0; i < rows.count; ++i) {
      if (rows.weights[i] == 0) continue;
      double* const row = &sorted[next[clustering.codes[rows.first + i]]++ * (r + k)];
      const double root = std::sqrt(rows.weights[i]);
      for (Index j = 0; j < r + k; ++j) row[j] = j < r ? rows.u(i)[j] * root : rows.u(i)[j] / root;
    }
  });

  std::vector<OuterSum> sums(k + 1, OuterSum(r));
  OuterSum gram(r);
  Buffer<double> rest(width * width), change(width);
  const std::vector<double> least(width, kLeastSlack);
  for (Index g = 0; g < clustering.clusters; ++g) {
    for (Index i = starts[g]; i < next[g]; ++i) {
      if ((i - starts[g]) % kScoreRows == 0) team.poll();
      gram.add(&sorted[i * (r + k)], 1);
    }
    std::fill(rest.begin(), rest.end(), 0.0);
    gram.move_to(rest.data(), width);
    for (Index e = 0; e < r * width; ++e) rest[e] = (e % (width + 1) == 0) - rest[e];
    const std::vector<Index> lost = blocked_cholesky(rest.data(), r, width, least.data(), team);
    for (const Index j : lost) rest[j * width + j] = 1;
    for (const Index j : lost) {
      std::fill(change.begin(), change.end(), 0.0);
      change[j] = 1;
      solve_upper(rest.data(), r, width, change.data());
      sums[k].add(change.data(), 1 / std::sqrt(dot(change.data(), change.data(), r)));
    }
    for (Index t = 0; t < k; ++t) {
      std::fill(change.begin(), change.end(), 0.0);
      for (Index i = starts[g]; i < next[g]; ++i)
        add_multiple(change.data(), sorted[i * (r + k) + r + t], &sorted[i * (r + k)], r);
      solve_transposed(rest.data(), r, width, change.data());
      for (const Index j : lost) change[j] = 0;
      solve_upper(rest.data(), r, width, change.data());
      sums[t].add(change.data(), 1);
    }
  }
  std::vector<double> meat((k + 1) * r * r);
  for (Index t = 0; t <= k; ++t) sums[t].move_to(&meat[t * r * r], r);
  return meat;
}

}  // namespace fastls
