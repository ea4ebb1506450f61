#include "linear/inference/sandwich.hpp"

#include <string>

#include "kernels/cholesky.hpp"
#include "kernels/product.hpp"
#include "kernels/vectors.hpp"
#include "linear/moments/entries.hpp"
#include "linear/moments/plan.hpp"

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

  // Adds it to a symmetric matrix whose rows are `stride` apart, and starts again.
  void move_to(double* total, Index stride) {
    flush();
    for (Index i = 0; i < panel_.cols(); ++i) {
      for (Index j = i; j < panel_.cols(); ++j)
        total[j * stride + i] = total[i * stride + j] += sums_[i * panel_.width() + j];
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

// Two scores lie together in lags + 1 − |i − j| windows of lags + 1 times, so Newey and West's meat is that
// of the windows' sums.
class Windows {
 public:
  Windows(Index targets, Index size, Index lags, Team& team)
      : k_(targets),
        size_(size),
        width_(round_up(size, kStrip)),
        length_(lags + 1),
        team_(team),
        sums_(k_, OuterSum(size)) {
    require_memory(8.0 * static_cast<double>(length_) * static_cast<double>(k_ * size), "this many lags");
    ring_.resize(length_ * k_ * size), high_.resize(k_ * width_), low_.resize(k_ * width_);
  }

  // Moves on by one time, whose scores are score(target, coordinate).
  template <class Score>
  void advance(Score score) {
    for (Index t = 0; t < k_; ++t) {
      // The window's sum keeps what its rounding lost, so that a large score leaves no trace.
      for (Index j = 0, e = t * width_; j < size_; ++j, ++e) {
        const double entering = score(t, j),
                     leaving = std::exchange(ring_[(place_ * k_ + t) * size_ + j], entering);
        const DoubleDouble sum = DoubleDouble(high_[e], low_[e]) + two_sum(entering, -leaving);
        high_[e] = sum.hi, low_[e] = sum.lo;
      }
      sums_[t].add(&high_[t * width_], 1 / std::sqrt(static_cast<double>(length_)));
    }
    place_ = place_ + 1 == length_ ? 0 : place_ + 1;
    if (++times_ % 1024 == 0 || size_ * k_ > kPolledScores) team_.poll();
  }

  // Moves on over times with no score.
  void skip(Index times) {
    for (Index i = 0; i < std::min(times, length_ - 1); ++i) advance([](Index, Index) { return 0.0; });
  }

  std::vector<double> meat() {
    skip(length_);
    std::vector<double> meat(k_ * size_ * size_);
    for (Index t = 0; t < k_; ++t) sums_[t].move_to(&meat[t * size_ * size_], size_);
    return meat;
  }

 private:
  Index k_, size_, width_, length_, place_ = 0, times_ = 0;
  Team& team_;
  std::vector<OuterSum> sums_;
  std::vector<double> ring_, high_, low_;
};

// A chunk's rows. `values` has each row's dense coordinates, and then w e for each target.
struct Chunk {
  Index first = 0, count = 0, stride, rank;
  Buffer<double> values, weights, y;
  Panel panel;
  std::vector<Entries> entries;  // For each panel, with coordinates in place of features.

  const double* u(Index i) const { return &values[i * stride]; }
  double residual(Index i, Index t) const { return u(i)[rank + t]; }

  struct SparseRow {
    const std::int32_t* coordinates;
    const double* values;
    Index count;
  };
  SparseRow sparse(Index i) const {
    const Entries& own = entries[i / kPanelRows];
    const Index begin = own.begin[i % kPanelRows];
    return {own.columns.data() + begin, own.values.data() + begin, own.end[i % kPanelRows] - begin};
  }
};

// Calls work(chunk, slot) on any thread, and then merge(chunk, slot) in the order of the rows.
using ChunkTask = std::function<void(const Chunk&, int)>;
void for_chunks(const Scores& scores, Team& team, const ChunkTask& work, const ChunkTask& merge) {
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
  Chunks chunks(rows.count(), kPanelRows);
  chunks.chunk_rows = round_up(std::max(kChunkValues / stride, r), chunks.panel_rows);
  std::vector<std::optional<Chunk>> slots(team.size());
  const auto read = [&](Index number, int id) {
    if (!slots[id]) {
      const Index most = std::min(chunks.chunk_rows, round_up(rows.count(), chunks.panel_rows));
      using B = Buffer<double>;
      slots[id] = Chunk{0,
                        0,
                        stride,
                        r,
                        B(most * stride),
                        B(most),
                        B(kPanelRows * k),
                        Panel(reader.width(), chunks.panel_rows),
                        std::vector<Entries>(scores.sparse.empty() ? 0 : most / chunks.panel_rows)};
    }
    Chunk& chunk = *slots[id];
    chunk.first = number * chunks.chunk_rows;
    chunks.for_panels(number, [&](Index first, Index count, Index) {
      if (p > kPolledFeatures) team.poll();
      const Index at = first - chunk.first;
      double* const fitted = &chunk.values[at * stride + r];
      chunk.count = at + count;
      reader.read(first, count, chunk.panel);
      reader.read_weights(first, count, &chunk.weights[at]);
      bands.multiply({chunk.panel, count}, &chunk.values[at * stride], stride);
      if (!scores.sparse.empty()) {
        Entries& entries = chunk.entries[at / kPanelRows];
        entry_reader.read(first, count, entries);
        for (Index i = 0; i < count; ++i) {
          for (Index e = entries.begin[i]; e < entries.end[i]; ++e) {
            const Index j = std::exchange(entries.columns[e], coordinates[entries.columns[e]]);
            for (Index t = 0; t < k; ++t)
              fitted[i * stride + t] += entries.values[e] * scores.coef[j * k + t];
          }
        }
      }
      for (Index t = 0; t < k; ++t) {
        rows.y.columns[t].read_less(scores.shift[p + 1 + t], first, count, chunk.y.data());
        for (Index i = 0; i < count; ++i)
          fitted[i * stride + t] = (chunk.y[i] - fitted[i * stride + t]) * chunk.weights[at + i];
      }
    });
    if (work) work(chunk, id);
  };
  team.reduce(chunks.count(), read, [&](Index, int id) { merge(*slots[id], id); });
}

double pass_nanoseconds(const Scores& scores) {
  const auto r = static_cast<double>(scores.size()), k = static_cast<double>(scores.rows.y.cols);
  require_memory(8 * (r + 8) * (r + kPanelRows) * (k + 1) * (thread_limit() + 1), "robust standard errors");
  return gather_nanoseconds(scores.rows) * (2 + k);
}

// Adds what the sparse coordinates give, below the diagonal and on it.
void add_sparse_products(const Chunk& chunk, Index t, const double* frequencies, double* meat, Index size) {
  for (Index i = 0; i < chunk.count; ++i) {
    if (chunk.weights[i] == 0) continue;
    const auto [coordinates, values, count] = chunk.sparse(i);
    const double squared = square(chunk.residual(i, t)) / (frequencies ? frequencies[chunk.first + i] : 1);
    for (Index a = 0; a < count; ++a) {
      double* const row = meat + coordinates[a] * size;
      const double factor = squared * values[a];
      add_multiple(row, factor, chunk.u(i), chunk.rank);
      for (Index b = 0; b <= a; ++b) row[coordinates[b]] += factor * values[b];
    }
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
  const auto add = [&](const Chunk& chunk, int id) {
    for (Index i = 0, row = chunk.first; i < chunk.count; ++i, ++row) {
      if (chunk.weights[i] == 0) continue;
      if (r * k > kPolledScores) team.poll();
      const double copies = leverages.frequencies ? leverages.frequencies[row] : 1;
      double factor = leverages.frequencies ? 1 / std::sqrt(copies) : 1;
      if (leverages.power > 0) {
        const double lever =
            dot(chunk.u(i), chunk.u(i), r) + (leverages.absorbed ? leverages.absorbed[row] : 0);
        const double slack = 1 - chunk.weights[i] / copies * lever;
        if (slack < kLeastSlack && alone[id] < 0) alone[id] = row;
        factor /= leverages.power == 1 ? std::sqrt(slack) : slack;
      }
      for (Index t = 0; t < k; ++t) sums[id][t].add(chunk.u(i), chunk.residual(i, t) * factor);
    }
  };
  for_chunks(scores, team, add, [&](const Chunk& chunk, int id) {
    if (alone[id] >= 0) {
      throw std::invalid_argument(
          "row " + std::to_string(alone[id]) +
          " of those fitted has leverage 1: it alone decides a coefficient, as with a level "
          "that occurs once. HC2 and HC3 are then undefined: use HC1, or leave it out");
    }
    for (Index t = 0; t < k; ++t) {
      sums[id][t].move_to(&meat[t * size * size], size);
      if (size > r) add_sparse_products(chunk, t, leverages.frequencies, &meat[t * size * size], size);
    }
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
  for_chunks(scores, team, {}, [&](const Chunk& chunk, int) {
    for (Index i = 0; i < chunk.count; ++i) {
      if (chunk.weights[i] > 0)
        windows.advance([&](Index t, Index j) { return chunk.u(i)[j] * chunk.residual(i, t); });
    }
  });
  return windows.meat();
}

void sum_cluster_scores(const Scores& scores, const std::vector<Clustering>& clusterings) {
  const Index r = scores.rank, k = scores.rows.y.cols, size = scores.size();
  Team team(pass_nanoseconds(scores));
  for (const Clustering& each : clusterings) std::fill_n(each.sums, each.clusters * k * size, 0.0);
  // Whole vectors are added, with zeros past the dense coordinates, wherever the table has room for them.
  const Index padded = round_up(r, Doubles::kLanes);
  std::vector<double> mask(padded);
  std::fill_n(mask.begin(), r, 1.0);
  for_chunks(scores, team, {}, [&](const Chunk& chunk, int) {
    for (const Clustering& each : clusterings) {
      const double* const end = each.sums + each.clusters * k * size;
      for (Index t = 0; t < k; ++t) {
        for (Index i = 0; i < chunk.count; ++i) {
          if (chunk.weights[i] == 0) continue;
          double* const sum = each.sums + (each.codes[chunk.first + i] * k + t) * size;
          const double residual = chunk.residual(i, t);
          if (end - sum < padded) add_multiple(sum, residual, chunk.u(i), r);
          for (Index j = 0; j < padded && end - sum >= padded; j += Doubles::kLanes) {
            const Doubles u = Doubles::load(chunk.u(i) + j) * Doubles::load(&mask[j]);
            madd(u, Doubles(residual), Doubles::load(sum + j)).store(sum + j);
          }
          if (size == r) continue;
          const auto [coordinates, values, count] = chunk.sparse(i);
          for (Index a = 0; a < count; ++a) sum[coordinates[a]] += residual * values[a];
        }
      }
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
      if (i % kPanelRows == 0) team.poll();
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
  for_chunks(scores, team, {}, [&](const Chunk& chunk, int) {
    for (Index i = 0; i < chunk.count; ++i) {
      if (chunk.weights[i] == 0) continue;
      double* const row = &sorted[next[clustering.codes[chunk.first + i]]++ * (r + k)];
      const double root = std::sqrt(chunk.weights[i]);
      for (Index j = 0; j < r + k; ++j) row[j] = j < r ? chunk.u(i)[j] * root : chunk.u(i)[j] / root;
    }
  });

  std::vector<OuterSum> sums(k + 1, OuterSum(r));
  OuterSum gram(r);
  Buffer<double> rest(width * width), change(width);
  const std::vector<double> least(width, kLeastSlack);
  for (Index g = 0; g < clustering.clusters; ++g) {
    for (Index i = starts[g]; i < next[g]; ++i) {
      if ((i - starts[g]) % kPanelRows == 0) team.poll();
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
