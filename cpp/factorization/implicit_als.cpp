// A row solves (PᵀP + αI + Σ (c − 1)·p·pᵀ)·q = Σ c·p, with sums over its list. Let PᵀP + αI = RᵀR, z = R⁻ᵀp
// and w = R·q. Then (I + Σ (c − 1)·z·zᵀ)·w = Σ c·z. In these whitened coordinates a step of conjugate
// gradients needs no dense product, and the condition number is at most the largest c.
#include "factorization/implicit_als.hpp"

#include <algorithm>
#include <utility>

#include "factorization/inverse.hpp"
#include "factorization/panel_rows.hpp"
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

  // out = rows · this, in padded rows.
  void multiply(const float* rows, Index stride, Index count, float* out) const {
    for (Index first = 0; first < count; first += kTileRows) {
      // A short last tile repeats its last row.
      Index at[kTileRows];
      for (int r = 0; r < kTileRows; ++r) at[r] = std::min(first + r, count - 1);
      for (Index j = 0; j < width_; j += kTileColumns) {
        Floats sums[kTileRows][kTileVectors];
        FASTLS_UNROLL
        for (int s = 0; s < kTileRows * kTileVectors; ++s) sums[s / kTileVectors][s % kTileVectors] = 0.0f;
        for (Index i = lower_ ? j : 0, end = lower_ ? k_ : std::min(j + kTileColumns, k_); i < end; ++i) {
          FASTLS_UNROLL
          for (int r = 0; r < kTileRows; ++r) {
            const Floats value = rows[at[r] * stride + i];
            FASTLS_UNROLL
            for (int v = 0; v < kTileVectors; ++v) {
              sums[r][v] =
                  madd(value, Floats::load(&values_[i * width_ + j + v * Floats::kLanes]), sums[r][v]);
            }
          }
        }
        FASTLS_UNROLL
        for (int r = 0; r < kTileRows; ++r) {
          FASTLS_UNROLL
          for (int v = 0; v < kTileVectors; ++v)
            sums[r][v].store(out + at[r] * width_ + j + v * Floats::kLanes);
        }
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

class RowSolver {
 public:
  RowSolver(const float* z, Index width, const ImplicitSweep& sweep, Team& team)
      : z_(z), width_(width), sweep_(sweep), team_(team), vectors_(3 * width) {}

  void solve(const Code* others, const float* values, Index n, float* w) {
    if (n == 0) return (void)std::fill_n(w, width_, 0.0f);
    others_ = others;
    values_ = values;
    n_ = n;
    float *const residual = vectors_.data(), *const direction = residual + width_,
                 *const product = direction + width_;
    for (Index f = 0; f < width_; ++f) residual[f] = -w[f];
    pass<kResidual>(w, residual);
    std::copy_n(residual, width_, direction);
    float squares = inner(residual, residual);
    for (Index step = 1; step <= sweep_.steps && squares > kSquaredTolerance * inner(w, w); ++step) {
      const bool last = step == sweep_.steps;
      std::copy_n(direction, width_, product);
      const float curvature = inner(direction, direction) + (last ? pass<kCurvature>(direction, product)
                                                                  : pass<kProduct>(direction, product));
      if (!(curvature > 0)) return;
      const float length = squares / curvature;
      combine(length, direction, w, w);
      if (last) return;
      combine(-length, product, residual, residual);
      const float before = std::exchange(squares, inner(residual, residual));
      combine(squares / before, direction, residual, direction);
    }
  }

 private:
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

  // Returns Σ (c − 1)·(z·x)², unless it finds the residual.
  template <Pass Kind>
  float pass(const float* x, float* out) const {
    const bool large = n_ * width_ > kCachedFloats;
    if (large) team_.poll();
    // The rows of the next block are fetched while this one is worked on.
    const Index fetching = Kind == kResidual || large ? n_ - 2 * kBlock : -1;
    float curvature = 0;
    Index e = 0;
    for (; e <= fetching; e += kBlock) curvature += block<Kind, kBlock, true>(e, x, out);
    for (; e + kBlock <= n_; e += kBlock) curvature += block<Kind, kBlock>(e, x, out);
    if (n_ & 4) curvature += block<Kind, 4>(std::exchange(e, e + 4), x, out);
    if (n_ & 2) curvature += block<Kind, 2>(std::exchange(e, e + 2), x, out);
    if (n_ & 1) curvature += block<Kind, 1>(e, x, out);
    return curvature;
  }

  template <Pass Kind, int Count, bool Fetch = false>
  FASTLS_INLINE float block(Index e, const float* x, float* out) const {
    const Index width = width_;
    const float* z[Count];
    Floats lanes[Count];
    FASTLS_UNROLL
    for (int r = 0; r < Count; ++r) {
      z[r] = z_ + others_[e + r] * width;
      lanes[r] = 0.0f;
    }
    if constexpr (Fetch) {
      const float* next[Count];
      FASTLS_UNROLL
      for (int r = 0; r < Count; ++r) next[r] = z_ + others_[e + Count + r] * width;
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
      const float c = sweep_.confidence * values_[e + r], product = sum(lanes[r]),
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

  const float* z_;
  Index width_;
  ImplicitSweep sweep_;
  Team& team_;
  Buffer<float> vectors_;
  const Code* others_ = nullptr;
  const float* values_ = nullptr;
  Index n_ = 0;
};

// The first list of each task, and the end of the last.
std::vector<Index> cut_tasks(const RatingLists& lists) {
  std::vector<Index> firsts{0};
  for (Index j = 0, entries = 0; j < lists.count; ++j) {
    entries += lists.ends[j] - lists.starts[j];
    if (entries >= kTaskEntries || j + 1 == std::min(firsts.back() + kTaskRows, lists.count)) {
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

void implicit_rows(const RatingLists& lists, Side fixed, const ImplicitSweep& sweep, MutableSide solved) {
  const Index k = fixed.width, width = round_up(k, kTileColumns);
  const double floats = static_cast<double>(width), n_rows = static_cast<double>(lists.count + fixed.count);
  Team team(floats * (0.2 * static_cast<double>(lists.n_entries()) + 0.02 * floats * n_rows));
  require_memory(floats * (4 * static_cast<double>(fixed.count) + 28 * floats),
                 "solving for this many factors");

  const Whitening matrices = whitening(sweep, k, team);
  Buffer<float> z(fixed.count * width);
  team.run(ceil_div(fixed.count, kTaskRows), [&](Index task, int) {
    [[maybe_unused]] const simd::FlushSubnormals flushing;
    const Index first = task * kTaskRows;
    matrices.to_z.multiply(fixed.row(first), k, std::min(kTaskRows, fixed.count - first), &z[first * width]);
  });

  const std::vector<Index> firsts = cut_tasks(lists);
  std::vector<Buffer<float>> scratch(team.size(), Buffer<float>(2 * kTaskRows * width));
  team.run(static_cast<Index>(firsts.size()) - 1, [&](Index task, int worker) {
    [[maybe_unused]] const simd::FlushSubnormals flushing;
    const Index first = firsts[task], count = firsts[task + 1] - first;
    float *const w = scratch[worker].data(), *const q = w + kTaskRows * width;
    RowSolver solver(z.data(), width, sweep, team);
    matrices.to_w.multiply(solved.row(first), k, count, w);
    for (Index r = 0; r < count; ++r) {
      const Index start = lists.starts[first + r];
      solver.solve(lists.others + start, lists.values + start, lists.ends[first + r] - start, w + r * width);
    }
    matrices.to_q.multiply(w, width, count, q);
    for (Index r = 0; r < count; ++r) std::copy_n(q + r * width, k, solved.row(first + r));
  });
}

}  // namespace fastls::factorization
