// A row solves (PᵀP + αI + Σ (c − 1)·p·pᵀ)·q = Σ c·p, with sums over its list. Let PᵀP + αI = RᵀR, z = R⁻ᵀp
// and w = R·q. Then (I + Σ (c − 1)·z·zᵀ)·w = Σ c·z. In these whitened coordinates a step of conjugate
// gradients needs no dense product, and the condition number is at most the largest c.
#include "factorization/ranking/implicit_als.hpp"

#include <algorithm>
#include <utility>

#include "factorization/panel_rows.hpp"
#include "factorization/ranking/inverse.hpp"
#include "kernels/tile.hpp"
#include "kernels/vectors.hpp"
#include "runtime/memory.hpp"
#include "runtime/team.hpp"

namespace fastls::factorization {
namespace {

using simd::Floats;

// Rows in a panel or a task, which stay in the second-level cache up to several hundred factors.
constexpr Index kTaskRows = 96;
// A task also ends at this many entries, so that the most popular items are shared among the threads.
constexpr Index kTaskEntries = 16384;
// Panels in one task of the Gram matrix: enough to hide the merging of its sums.
constexpr Index kTaskPanels = 8;
// Whitened rows are padded with zeros to a multiple of a tile's columns.
constexpr int kTileRows = 4, kTileVectors = 2;
constexpr Index kTileColumns = kTileVectors * Floats::kLanes;
// Entries whose products run side by side, which hides the latency of a multiply-add.
constexpr int kBlock = 8;
// Rows of up to this many floats in all are still in the second-level cache at the next pass.
constexpr Index kCachedFloats = 1 << 16;
// Past this many floats the fixed rows leave the last cache level. Long lists then go through them together,
// in bands of kBandFloats, so that a row comes from memory once for a whole task and not once for each entry.
constexpr Index kBandedFloats = 1 << 23, kBandFloats = 1 << 17;
// Such a sweep has about this many tasks of at most so many lists, whose vectors fit the second-level cache.
constexpr Index kBandedTasks = 16, kBandedRows = 1024;
// It pays once a list has this many entries in a band, on average.
constexpr Index kEntriesInBand = 4;
// The squared residual at which a row is done, relative to ‖w‖². It bounds the squared error if c ≥ 1.
constexpr float kSquaredTolerance = 1e-8f;
// Float32 cannot whiten a direction that is weaker than this share of the whole, so alpha is at least that.
constexpr double kLeastAlpha = 1e-9;
// Keeps R⁻¹ within float32 when alpha and all factors are zero.
constexpr double kTiny = 1e-30;

// A triangular k × k matrix that rows are multiplied by.
class Triangle {
 public:
  enum Form { kAsGiven, kTransposed };

  Triangle(const std::vector<double>& upper, Index k, Form form)
      : k_(k), width_(round_up(k, kTileColumns)), lower_(form == kTransposed), values_(k * width_) {
    for (Index i = 0; i < k; ++i) {
      for (Index j = i; j < k; ++j) {
        values_[lower_ ? j * width_ + i : i * width_ + j] = static_cast<float>(upper[i * k + j]);
      }
    }
  }

  // out = rows · this, in padded rows, of which it writes a multiple of kTileRows.
  void multiply(const float* rows, Index stride, Index count, float* out) const {
    for (Index first = 0; first < count; first += kTileRows) {
      // A short last tile repeats its last row.
      const float* from[kTileRows];
      for (int r = 0; r < kTileRows; ++r) from[r] = rows + std::min(first + r, count - 1) * stride;
      for (Index j = 0; j < width_; j += kTileColumns) {
        Tile<float, kTileRows, kTileVectors> sums;
        for (Index i = lower_ ? j : 0, end = lower_ ? k_ : std::min(j + kTileColumns, k_); i < end; ++i) {
          sums.add_gathered([&](int r) { return from[r][i]; },
                            [&](int v) { return &values_[i * width_ + j + v * Floats::kLanes]; });
        }
        sums.write(out + first * width_ + j, width_);
      }
    }
  }

 private:
  Index k_, width_;
  bool lower_;
  Buffer<float> values_;
};

// R⁻¹, Rᵀ and R⁻ᵀ, which take the rows p to z, q to w, and w back to q.
struct Whitening {
  Triangle to_z, to_w, to_q;
};

Whitening whitening(const ImplicitSweep& sweep, Index k, Team& team) {
  std::vector<double> r(sweep.gram, sweep.gram + k * k);
  double trace = 0;
  for (Index i = 0; i < k; ++i) trace += r[i * k + i];
  for (Index i = 0; i < k; ++i) r[i * k + i] += std::max({sweep.alpha, kLeastAlpha * trace, kTiny});
  const std::vector<double> inverse = inverse_root(r, k, team);
  return {
      {inverse, k, Triangle::kAsGiven}, {r, k, Triangle::kTransposed}, {inverse, k, Triangle::kTransposed}};
}

// What one pass over a list finds for a vector x.
enum Pass {
  kResidual,  // out += Σ (c − (c − 1)·z·x)·z
  kProduct,   // out += Σ (c − 1)·(z·x)·z
  kCurvature  // Σ (c − 1)·(z·x)² alone, which is all that the last step needs.
};

// Conjugate gradients for some lists, which take each step together.
class RowSolver {
 public:
  RowSolver(const Lists& lists, const float* z, Index width, const std::vector<Code>& band_ends,
            const ImplicitSweep& sweep, Team& team)
      : lists_(lists), z_(z), width_(width), band_ends_(band_ends), sweep_(sweep), team_(team) {}

  // The lists from `first` on have the rows of `w`.
  void solve(Index first, Index count, float* w) {
    vectors_.resize(3 * count * width_);
    rows_.clear();
    for (Index r = 0; r < count; ++r, w += width_) {
      float* const own = &vectors_[3 * r * width_];
      if (lists_.starts[first + r] == lists_.ends[first + r]) std::fill_n(w, width_, 0.0f);
      rows_.push_back({first + r, 0, w, own, own + width_, own + 2 * width_, 0, 0});
      for (Index f = 0; f < width_; ++f) own[f] = -w[f];
    }
    pass<kResidual>();
    for (Row& row : rows_) {
      std::copy_n(row.residual, width_, row.direction);
      row.squares = inner(row.residual, row.residual);
    }
    const auto done = [&](const Row& row) {
      return !(row.squares > kSquaredTolerance * inner(row.w, row.w));
    };
    for (Index step = 1; step <= sweep_.steps && !rows_.empty(); ++step) {
      const bool last = step == sweep_.steps;
      rows_.erase(std::remove_if(rows_.begin(), rows_.end(), done), rows_.end());
      for (Row& row : rows_) {
        std::copy_n(row.direction, width_, row.product);
        row.curvature = inner(row.direction, row.direction);
      }
      last ? pass<kCurvature>() : pass<kProduct>();
      for (Row& row : rows_) {
        const float before = std::exchange(row.squares, 0.0f), length = before / row.curvature;
        if (!(row.curvature > 0)) continue;
        combine(length, row.direction, row.w, row.w);
        if (last) continue;
        combine(-length, row.product, row.residual, row.residual);
        row.squares = inner(row.residual, row.residual);
        combine(row.squares / before, row.direction, row.residual, row.direction);
      }
    }
  }

 private:
  // `next` is the first entry that the present pass has not reached.
  struct Row {
    Index list, next;
    float *w, *residual, *direction, *product;
    float squares, curvature;
  };

  float inner(const float* a, const float* b) const {
    Floats total = 0.0f;
    for (Index f = 0; f < width_; f += Floats::kLanes)
      total = madd(Floats::load(a + f), Floats::load(b + f), total);
    return sum(total);
  }

  // out = factor · a + b.
  void combine(Floats factor, const float* a, const float* b, float* out) const {
    for (Index f = 0; f < width_; f += Floats::kLanes) {
      madd(factor, Floats::load(a + f), Floats::load(b + f)).store(out + f);
    }
  }

  template <Pass Kind>
  void pass() {
    for (Row& row : rows_) row.next = lists_.starts[row.list];
    for (const Code& band_end : band_ends_) {
      if (band_ends_.size() > 1) team_.poll();
      for (Row& row : rows_) {
        const Index first = row.next, end = lists_.ends[row.list];
        if (&band_end == &band_ends_.back()) row.next = end;
        while (row.next < end && lists_.columns[row.next] < band_end) ++row.next;
        row.curvature += Kind == kResidual ? entries<Kind>(first, row.next, row.w, row.residual)
                                           : entries<Kind>(first, row.next, row.direction, row.product);
      }
    }
  }

  // Returns Σ (c − 1)·(z·x)², unless it finds the residual.
  template <Pass Kind>
  float entries(Index e, Index end, const float* x, float* out) const {
    const Index n = end - e;
    const bool large = n * width_ > kCachedFloats;
    if (large) team_.poll();
    // The rows of the next block are fetched while this one is worked on.
    const Index fetching = Kind == kResidual || large || band_ends_.size() > 1 ? end - 2 * kBlock : -1;
    float curvature = 0;
    for (; e <= fetching; e += kBlock) curvature += block<Kind, kBlock, true>(e, x, out);
    for (; e + kBlock <= end; e += kBlock) curvature += block<Kind, kBlock>(e, x, out);
    if (n & 4) curvature += block<Kind, 4>(std::exchange(e, e + 4), x, out);
    if (n & 2) curvature += block<Kind, 2>(std::exchange(e, e + 2), x, out);
    if (n & 1) curvature += block<Kind, 1>(e, x, out);
    return curvature;
  }

  template <Pass Kind, int Count, bool Fetch = false>
  FASTLS_INLINE float block(Index e, const float* x, float* out) const {
    const Index width = width_;
    const float* z[Count];
    Floats lanes[Count];
    FASTLS_UNROLL
    for (int r = 0; r < Count; ++r) {
      z[r] = z_ + lists_.columns[e + r] * width;
      lanes[r] = 0.0f;
    }
    if constexpr (Fetch) {
      const float* next[Count];
      FASTLS_UNROLL
      for (int r = 0; r < Count; ++r) next[r] = z_ + lists_.columns[e + Count + r] * width;
      for (Index f = 0; f < width; f += kCacheLine / sizeof(float)) {
        FASTLS_UNROLL
        for (int r = 0; r < Count; ++r) simd::prefetch(next[r] + f);
      }
    }
    for (Index f = 0; f < width; f += Floats::kLanes) {
      const Floats part = Floats::load(x + f);
      FASTLS_UNROLL
      for (int r = 0; r < Count; ++r) lanes[r] = madd(part, Floats::load(z[r] + f), lanes[r]);
    }
    float curvature = 0;
    FASTLS_UNROLL
    for (int r = 0; r < Count; ++r) {
      const float c = sweep_.confidence * lists_.values[e + r], product = sum(lanes[r]),
                  weighted = (c - 1) * product;
      lanes[r] = Kind == kResidual ? c - weighted : weighted;
      if constexpr (Kind != kResidual) curvature += weighted * product;
    }
    if constexpr (Kind != kCurvature) {
      for (Index f = 0; f < width; f += Floats::kLanes) {
        Floats total = Floats::load(out + f);
        FASTLS_UNROLL
        for (int r = 0; r < Count; ++r) total = madd(lanes[r], Floats::load(z[r] + f), total);
        total.store(out + f);
      }
    }
    return curvature;
  }

  Lists lists_;
  const float* z_;
  Index width_;
  const std::vector<Code>& band_ends_;
  ImplicitSweep sweep_;
  Team& team_;
  Buffer<float> vectors_;
  std::vector<Row> rows_;
};

// The end of each band of fixed rows. There is just one unless bands pay.
std::vector<Code> cut_bands(const Lists& lists, Index n_fixed, Index width) {
  const Index size = ceil_div(kBandFloats, width), count = ceil_div(n_fixed, size);
  const bool pays =
      n_fixed * width > kBandedFloats && lists.n_entries() >= kEntriesInBand * count * lists.count;
  std::vector<Code> ends;
  for (Index end = size; pays && end < n_fixed; end += size) ends.push_back(static_cast<Code>(end));
  ends.push_back(static_cast<Code>(n_fixed));
  return ends;
}

// The first list of each task, and the end of the last.
std::vector<Index> cut_tasks(const Lists& lists, Index most_rows, Index most_entries) {
  std::vector<Index> firsts{0};
  for (Index j = 0, entries = 0; j < lists.count; ++j) {
    entries += lists.ends[j] - lists.starts[j];
    if (entries >= most_entries || j + 1 == std::min(firsts.back() + most_rows, lists.count)) {
      firsts.push_back(j + 1);
      entries = 0;
    }
  }
  return firsts;
}

}  // namespace

void factor_gram(Side side, double* gram) {
  const Index k = side.width, stride = round_up(k, kStrip);
  const double cells = static_cast<double>(stride) * static_cast<double>(stride);
  Team team(static_cast<double>(side.count) * 0.03 * cells);
  require_memory(8 * cells * team.size(), "solving for this many factors");
  std::vector<Buffer<double>> sums(team.size(), Buffer<double>(stride * stride));
  std::vector<Panel> panels(team.size(), Panel(k, kTaskRows));
  std::fill_n(gram, k * k, 0.0);
  team.reduce(
      ceil_div(side.count, kTaskPanels * kTaskRows),
      [&](Index task, int slot) {
        Panel& panel = panels[slot];
        std::fill(sums[slot].begin(), sums[slot].end(), 0.0);
        const Index end = std::min((task + 1) * kTaskPanels * kTaskRows, side.count);
        for (Index first = task * kTaskPanels * kTaskRows; first < end; first += kTaskRows) {
          team.poll();
          const Index rows = std::min(kTaskRows, end - first);
          for (Index r = 0; r < rows; ++r) copy_row(side.row(first + r), k, panel, r);
          add_products(panel, rows, {0, panel.strips()}, {0, panel.strips()}, sums[slot].data(),
                       panel.width());
        }
      },
      [&](Index, int slot) {
        for (Index i = 0; i < k; ++i) add_multiple(gram + i * k + i, 1.0, &sums[slot][i * stride + i], k - i);
      });
  for (Index i = 0; i < k; ++i) {
    for (Index j = 0; j < i; ++j) gram[i * k + j] = gram[j * k + i];
  }
}

void implicit_rows(const Lists& lists, Side fixed, const ImplicitSweep& sweep, MutableSide solved) {
  const Index k = fixed.width, width = round_up(k, kTileColumns);
  const double floats = static_cast<double>(width), n_rows = static_cast<double>(lists.count + fixed.count);
  Team team(floats * (0.2 * static_cast<double>(lists.n_entries()) + 0.02 * floats * n_rows));
  require_memory(floats * (4 * static_cast<double>(fixed.count) + 28 * floats),
                 "solving for this many factors");

  const Whitening matrices = whitening(sweep, k, team);
  Buffer<float> z(round_up(fixed.count, kTileRows) * width);
  team.run(ceil_div(fixed.count, kTaskRows), [&](Index task, int) {
    [[maybe_unused]] const simd::FlushSubnormals flushing;
    const Index first = task * kTaskRows;
    matrices.to_z.multiply(fixed.row(first), k, std::min(kTaskRows, fixed.count - first), &z[first * width]);
  });

  const std::vector<Code> band_ends = cut_bands(lists, fixed.count, width);
  const bool banded = band_ends.size() > 1;
  const Index task_rows = banded ? kBandedRows : kTaskRows;
  const std::vector<Index> firsts =
      cut_tasks(lists, task_rows, banded ? lists.n_entries() / kBandedTasks : kTaskEntries);
  std::vector<Buffer<float>> scratch(team.size(), Buffer<float>(2 * task_rows * width));
  team.run(static_cast<Index>(firsts.size()) - 1, [&](Index task, int worker) {
    [[maybe_unused]] const simd::FlushSubnormals flushing;
    const Index first = firsts[task], count = firsts[task + 1] - first;
    float *const w = scratch[worker].data(), *const q = w + task_rows * width;
    RowSolver solver(lists, z.data(), width, band_ends, sweep, team);
    matrices.to_w.multiply(solved.row(first), k, count, w);
    // Alone, a list finds its fixed rows in the cache at its later steps.
    const Index together = banded ? count : 1;
    for (Index r = 0; r < count; r += together) solver.solve(first + r, together, w + r * width);
    matrices.to_q.multiply(w, width, count, q);
    for (Index r = 0; r < count; ++r) std::copy_n(q + r * width, k, solved.row(first + r));
  });
}

}  // namespace fastls::factorization
