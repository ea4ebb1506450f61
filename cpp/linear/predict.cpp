#include "linear/predict.hpp"

#include <algorithm>

#include "linear/vectors.hpp"
#include "runtime/buffer.hpp"
#include "runtime/team.hpp"

namespace fastls {
namespace {

using simd::Doubles;

// A tile's eight sums cover the latency of two multipliers.
constexpr int kTileRows = 4, kTileVectors = 2, kTileTargets = kTileVectors * Doubles::kLanes;
// With fewer targets, dot products along the rows waste less than a tile's empty lanes.
constexpr Index kTiledTargets = 3;
// A task's rows take about 128 KB, so they stay in the second-level cache.
constexpr Index kTaskValues = 16384;

// `panel` holds kTileTargets coefficients for each of the p columns.
void add_tile(const double* x, Index p, const double* panel, Index rows, Index targets, double* out,
              Index k) {
  Doubles sums[kTileRows][kTileVectors];
  for (auto& row : sums) std::fill_n(row, kTileVectors, Doubles(0.0));
  for (Index j = 0; j < p; ++j, panel += kTileTargets) {
    FASTLS_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
      FASTLS_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        sums[i][v] = madd(Doubles(x[i * p + j]), Doubles::load(panel + v * Doubles::kLanes), sums[i][v]);
      }
    }
  }
  double values[kTileRows][kTileTargets];
  for (int i = 0; i < kTileRows; ++i) {
    for (int v = 0; v < kTileVectors; ++v) sums[i][v].store(values[i] + v * Doubles::kLanes);
  }
  for (Index i = 0; i < rows; ++i) add_multiple(out + i * k, 1.0, values[i], targets);
}

}  // namespace

void predict(const Table& x, const double* coef, const double* intercept, Index k, double* out) {
  const Index p = x.cols;
  const double entries =
      x.sparse ? static_cast<double>(x.sparse->starts[x.rows]) : static_cast<double>(x.rows) * p;
  const Index row_values = static_cast<Index>(entries / static_cast<double>(x.rows + 1)) + 1;
  const Index task_rows = round_up(std::max<Index>(kTaskValues / row_values, 32), kTileRows);

  // The coefficients in groups of targets, each group's row after row.
  const Index group = k < kTiledTargets ? 1 : kTileTargets;
  Buffer<double> packed(x.sparse ? 0 : round_up(k, group) * p);
  for (Index j = 0; j < p && !x.sparse; ++j) {
    for (Index t = 0; t < k; ++t) packed[(t / group * p + j) * group + t % group] = coef[j * k + t];
  }

  Team team(entries * (1 + static_cast<double>(k) / 16));
  std::vector<Buffer<double>> blocks(team.size());
  team.run(ceil_div(x.rows, task_rows), [&](Index task, int id) {
    const Index first = task * task_rows, count = std::min(task_rows, x.rows - first);
    double* const result = out + first * k;
    for (Index i = 0; i < count; ++i) {
      for (Index t = 0; t < k; ++t) result[i * k + t] = intercept[t];
    }
    Buffer<double>& block = blocks[id];
    if (x.sparse) {
      block.resize(p);
      for (Index i = 0; i < count; ++i) {
        const Index start = x.sparse->starts[first + i], size = x.sparse->starts[first + i + 1] - start;
        x.sparse->values.read(start, size, block.data());
        for (Index e = 0; e < size; ++e)
          add_multiple(result + i * k, block[e], coef + x.sparse->columns[start + e] * k, k);
      }
    } else {
      block.resize(round_up(count, kTileRows) * p);
      x.read(first, count, block.data(), p);
      for (Index t = 0; t < k; t += group) {
        const double* const panel = packed.data() + t * p;
        for (Index i = 0; i < count && group == 1; ++i)
          result[i * k + t] += dot(block.data() + i * p, panel, p);
        for (Index i = 0; i < count && group > 1; i += kTileRows) {
          add_tile(block.data() + i * p, p, panel, std::min<Index>(kTileRows, count - i),
                   std::min(group, k - t), result + i * k + t, k);
        }
      }
    }
    if (!std::all_of(result, result + count * k, [](double value) { return std::isfinite(value); }))
      throw NotFinite();
  });
}

}  // namespace fastls
