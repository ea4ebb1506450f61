#include "linear/kernels/predict.hpp"

#include <algorithm>

#include "linear/kernels/product.hpp"
#include "linear/kernels/vectors.hpp"
#include "runtime/team.hpp"

namespace fastls {
namespace {

// With fewer targets, dot products along the rows waste less than a tile's empty lanes.
constexpr Index kTiledTargets = 3;
// A task's rows take about 128 KB, so they stay in the second-level cache.
constexpr Index kTaskValues = 16384;

}  // namespace

void predict(const Table& x, const double* coef, const double* intercept, Index k, double* out) {
  const Index p = x.cols;
  const double entries =
      x.sparse ? static_cast<double>(x.sparse->starts[x.rows]) : static_cast<double>(x.rows) * p;
  const Index row_values = static_cast<Index>(entries / static_cast<double>(x.rows + 1)) + 1;
  const bool tiled = !x.sparse && k >= kTiledTargets;
  // Each task reads all the coefficients, so many of those call for more rows.
  const Index least_rows = tiled && p * k > kTaskValues ? 64 : 32;
  const Index task_rows = round_up(std::max(kTaskValues / row_values, least_rows), kProductRows);

  const Bands bands(coef, p, tiled ? k : 0, k);
  Buffer<double> by_target(x.sparse || tiled ? 0 : k * p);
  for (Index j = 0; j < p && !by_target.empty(); ++j) {
    for (Index t = 0; t < k; ++t) by_target[t * p + j] = coef[j * k + t];
  }

  Team team(entries * (1 + static_cast<double>(k) / 16));
  std::vector<Buffer<double>> blocks(team.size()), products(team.size());
  team.run(ceil_div(x.rows, task_rows), [&](Index task, int id) {
    const Index first = task * task_rows, count = std::min(task_rows, x.rows - first);
    double* const result = out + first * k;
    for (Index i = 0; i < count; ++i) {
      for (Index t = 0; t < k; ++t) result[i * k + t] = intercept[t];
    }
    Buffer<double>&block = blocks[id], &product = products[id];
    if (x.sparse) {
      block.resize(p);
      for (Index i = 0; i < count; ++i) {
        const Index start = x.sparse->starts[first + i], size = x.sparse->starts[first + i + 1] - start;
        x.sparse->values.read(start, size, block.data());
        for (Index e = 0; e < size; ++e)
          add_multiple(result + i * k, block[e], coef + x.sparse->columns[start + e] * k, k);
      }
    } else {
      block.resize(round_up(count, kProductRows) * p);
      x.read(first, count, block.data(), p);
      for (Index t = 0; t < k && !tiled; ++t) {
        for (Index i = 0; i < count; ++i)
          result[i * k + t] += dot(block.data() + i * p, &by_target[t * p], p);
      }
      for (Index t = 0; t < k && tiled; t += kBand) {
        const Index width = std::min<Index>(kBand, k - t), stride = round_up(width, simd::Doubles::kLanes);
        product.resize(round_up(count, kProductRows) * kBand);
        multiply_band({block.data(), count, p}, bands.at(t), p, width, product.data(), stride);
        for (Index i = 0; i < count; ++i) add_multiple(result + i * k + t, 1.0, &product[i * stride], width);
      }
    }
    if (!std::all_of(result, result + count * k, [](double value) { return std::isfinite(value); }))
      throw NotFinite();
  });
}

void multiply(const Table& x, const double* right, Index k, double* out) {
  predict(x, right, std::vector<double>(k).data(), k, out);
}

}  // namespace fastls
