#include "linear/penalised/columns.hpp"

#include <numeric>

#include "kernels/vectors.hpp"
#include "linear/methods/compressed.hpp"
#include "runtime/simd.hpp"

namespace fastls {
namespace {

// A tile of a row-major table stays in the second-level cache while it is transposed.
constexpr Index kTileRows = 512, kTileColumns = 32;

// It is NaN if any value is not finite.
double largest_magnitude(const double* values, Index count) {
  using simd::Doubles;
  Doubles most = 0.0, poison = 0.0;
  Index i = 0;
  for (; i + Doubles::kLanes <= count; i += Doubles::kLanes) {
    const Doubles part = Doubles::load(values + i);
    most = max(most, abs(part)), poison += part - part;
  }
  for (; i < count; ++i) most = max(most, Doubles(std::abs(values[i]))), poison += values[i] - values[i];
  return largest(most) + sum(poison);
}

}  // namespace

Columns::Columns(const Rows& given, bool fit_intercept)
    : rows(given.count()), features(given.x.cols), targets(given.y.cols), fit_intercept(fit_intercept) {
  if (rows > INT32_MAX) throw std::invalid_argument("a fit of so many columns takes at most 2147483647 rows");
  const Index stored = given.x.entries();
  const bool sparse = given.x.sparse || stored < rows * features;
  require_memory((sparse ? 24.0 : 10.0) * static_cast<double>(stored) +
                     8.0 * static_cast<double>(rows) * static_cast<double>(targets + 3) +
                     150.0 * static_cast<double>(features),
                 "a copy of X by columns");
  Team team(3.0 * static_cast<double>(stored));
  weights.assign(rows, 1);
  if (given.weights) given.weights->read(0, rows, weights.data());
  weight_scale = unit_for(largest_magnitude(weights.data(), rows));
  for (double& weight : weights) weight *= weight_scale;
  offset.assign(features + targets, 0), unit.assign(features + targets, 1);
  epsilon = given.x.epsilons();
  starts_.assign(features + 1, 0);
  if (sparse) {
    copy_entries(given, team);
  } else {
    for (Index j = 0; j <= features; ++j) starts_[j] = j * rows;
    allocate(stored, false);
    copy_whole(given.x, 0, team);
  }
  copy_whole(given.y, features, team);
}

// Room for the features' entries, and for the targets after them.
void Columns::allocate(Index entries, bool sparse) {
  for (Index t = 1; t <= targets; ++t) starts_.push_back(entries + t * rows);
  values_.reset(new double[starts_.back()]);
  prefer_huge_pages(values_.get(), starts_.back() * sizeof(double));
  entry_rows_.resize(sparse ? entries + 1 : 0);
}

void Columns::copy_entries(const Rows& given, Team& team) {
  if (fit_intercept) std::copy_n(far_offsets(given).begin(), features, offset.begin());
  std::optional<CompressedRows> copy;
  if (!given.x.sparse || std::any_of(offset.begin(), offset.end(), [](double each) { return each != 0; }))
    copy.emplace(given.x, offset, team);
  const SparseRows x = copy ? *copy->view().sparse : *given.x.sparse;
  for (Index e = 0; e < x.starts[rows]; ++e) ++starts_[x.columns[e] + 1];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  allocate(x.starts[rows], true);
  std::vector<Index> next = starts_;
  std::vector<double> row;
  for (Index i = 0; i < rows; ++i) {
    if (i % kTileRows == 0) team.poll();
    row.resize(x.starts[i + 1] - x.starts[i]);
    x.values.read(x.starts[i], static_cast<Index>(row.size()), row.data());
    Index e = x.starts[i];
    for (const double value : row) {
      const Index at = next[x.columns[e++]]++;
      entry_rows_[at] = static_cast<std::int32_t>(i), values_[at] = weights[i] > 0 ? value : value - value;
    }
  }
  for (Index j = 0; j < features; ++j) scale(j);
}

// The table's columns become those from `first` on.
void Columns::copy_whole(const Table& table, Index first, Team& team) {
  team.run(ceil_div(table.cols, kTileColumns), [&](Index task, int) {
    const Index start = task * kTileColumns, count = std::min(kTileColumns, table.cols - start);
    const auto sources = table.columns.begin() + start;
    const Table block{rows, count, {sources, sources + count}, std::nullopt};
    const bool across = block.adjacent_floats(0, count) == count;
    Buffer<double> tile(across ? std::min(rows, kTileRows) * count : 0);
    for (Index top = 0; top < rows; top += kTileRows) {
      team.poll();
      const Index height = std::min(kTileRows, rows - top);
      if (across) block.read(top, height, tile.data(), count);
      for (Index j = 0; j < count; ++j) {
        double* const out = &values_[starts_[first + start + j] + top];
        if (!across) sources[j].read(top, height, out);
        for (Index i = 0; across && i < height; ++i) out[i] = tile[i * count + j];
      }
    }
    for (Index j = 0; j < count; ++j) {
      const Index own = first + start + j;
      if (fit_intercept) remove_offset(sources[j], own);
      double* const values = &values_[starts_[own]];
      for (Index i = 0; i < rows; ++i) values[i] -= weights[i] > 0 ? 0 : values[i];
      scale(own);
    }
  });
}

// As far_offsets does for a sparse table.
void Columns::remove_offset(const Column& source, Index j) {
  double* const values = &values_[starts_[j]];
  double found = 0;
  for (Index i = 0; i < rows; ++i) {
    if (weights[i] == 0) continue;
    found = found == 0 ? values[i] : found;
    if (!is_far_with(values[i], found)) return;
  }
  source.read_less(offset[j] = found, 0, rows, values);
}

void Columns::scale(Index j) {
  double* const values = values_.get() + starts_[j];
  const Index count = starts_[j + 1] - starts_[j];
  const double most = largest_magnitude(values, count);
  if (std::isnan(most)) throw NotFinite();
  const double factor = unit[j] = unit_for(most);
  for (Index e = 0; e < count; ++e) values[e] *= factor;
}

}  // namespace fastls
