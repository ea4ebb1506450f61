#include "linear/descent/scaled_rows.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/buffer.hpp"
#include "runtime/simd.hpp"
#include "runtime/team.hpp"
#include "runtime/unaligned.hpp"

namespace fastls {
namespace {

using simd::Doubles;

// Enough lines in flight to keep the memory busy, and few enough to stay in the first-level cache.
constexpr Index kPrefetchBytes = 4096;
// A block of 16 KB stays in the first-level cache while each vector of columns passes over it.
constexpr Index kBlockValues = 2048;
// Blocks in a task: enough to hide its merge.
constexpr Index kTaskBlocks = 64;

// Spares floats the indirect call of Column::operator[].
FASTLS_INLINE double cell(const Column& column, Index i) {
  const char* const address = column.data + i * column.stride;
  if (column.type == Type::f32) return load_unaligned<float>(address);
  return column.type == Type::f64 ? load_unaligned<double>(address) : column[i];
}

// The next two return the total weight, summed as the non-zero weights are, so that the two can be equal.

double add_sparse_sums(const Table& table, const double* weights, const double* origin, double* sums) {
  const Index p = table.cols;
  const SparseRows& sparse = *table.sparse;
  const auto add = [&](Index j, double w, double x) {
    const double d = x - origin[j];
    sums[j] += w * d, sums[p + j] += w * d * d, sums[2 * p + j] += w * std::abs(d);
  };
  Team team(0);
  double total = 0;
  for (Index i = 0; i < table.rows; ++i) {
    if (i % kBlockValues == 0) team.poll();
    const double w = weights ? weights[i] : 1;
    total += w;
    for (Index e = sparse.starts[i], end = sparse.starts[i + 1]; e < end; ++e) {
      const double x = cell(sparse.values, e);
      if (x != 0) add(sparse.columns[e], w, x), sums[3 * p + sparse.columns[e]] += w;
    }
  }
  for (Index j = 0; j < p; ++j) add(j, total - sums[3 * p + j], 0);
  return total;
}

double add_dense_sums(const Table& table, const double* weights, const double* origin, double* sums) {
  const Index p = table.cols, width = round_up(p, Doubles::kLanes);
  const Index block = ceil_div(kBlockValues, width), chunk = block * kTaskBlocks;
  struct alignas(kCacheLine) Worker {
    Buffer<double> values, sums;
    double weight;
  };
  Buffer<double> origins(width);
  std::copy_n(origin, p, origins.begin());
  Team team(static_cast<double>(table.rows) * static_cast<double>(p));
  std::vector<Worker> workers(team.size(), {Buffer<double>(block * width), Buffer<double>(4 * width), 0});
  const auto task = [&](Index t, int thread) {
    Worker& worker = workers[thread];
    std::fill(worker.sums.begin(), worker.sums.end(), 0.0);
    worker.weight = 0;
    for (Index first = t * chunk; first < std::min(table.rows, (t + 1) * chunk); first += block) {
      const Index count = std::min(block, table.rows - first);
      table.read(first, count, worker.values.data(), width);
      for (Index i = 0; i < count; ++i) worker.weight += weights ? weights[first + i] : 1;
      for (Index j = 0; j < p; j += Doubles::kLanes) {
        const Doubles zero = 0.0, from = Doubles::load(&origins[j]);
        Doubles s[4];
        for (int k = 0; k < 4; ++k) s[k] = Doubles::load(&worker.sums[k * width + j]);
        for (Index i = 0; i < count; ++i) {
          const Doubles x = Doubles::load(&worker.values[i * width + j]),
                        w = weights ? weights[first + i] : 1;
          const Doubles d = x - from, wd = w * d;
          s[0] += wd, s[1] += wd * d, s[2] += abs(wd), s[3] += less(zero, abs(x)) & w;
        }
        for (int k = 0; k < 4; ++k) s[k].store(&worker.sums[k * width + j]);
      }
    }
  };
  double total = 0;
  team.reduce(ceil_div(table.rows, chunk), task, [&](Index, int thread) {
    total += workers[thread].weight;
    for (Index e = 0; e < 4 * p; ++e) sums[e] += workers[thread].sums[e / p * width + e % p];
  });
  return total;
}

}  // namespace

ScaledRows::ScaledRows(Table table, std::vector<double> shift, std::vector<double> scale)
    : table_(std::move(table)),
      shift_(std::move(shift)),
      scale_(std::move(scale)),
      adjacent_(table_.cols >= Doubles::kLanes && table_.adjacent_floats(0, table_.cols) == table_.cols) {
  if (shift_.empty()) {
    shift_.assign(table_.cols, 0.0);
    scale_.assign(table_.cols, 1.0);
  }
  for (Index j = 0; j < table_.cols; ++j) {
    if (shift_[j] != 0) shifted_.push_back(j);
  }
}

double ScaledRows::mean_entries() const {
  if (!table_.sparse || table_.rows == 0) return static_cast<double>(table_.cols);
  const Index stored_entries = table_.sparse->starts[table_.rows];
  return static_cast<double>(ceil_div(stored_entries, table_.rows)) + static_cast<double>(shifted_.size());
}

Index ScaledRows::read_entries(Index row, Entry<double>* out) const {
  Index count = 0;
  const auto append = [&](Index j, double value) {
    if (!std::isfinite(value)) throw NotFinite();
    value = (value - shift_[j]) * scale_[j];
    out[count] = {j, value};
    count += value != 0;
  };
  if (const auto& sparse = table_.sparse) {
    auto shifted = shifted_.begin();
    for (Index e = sparse->starts[row], end = sparse->starts[row + 1]; e < end; ++e) {
      const Index j = sparse->columns[e];
      for (; shifted != shifted_.end() && *shifted <= j; ++shifted) {
        if (*shifted < j) append(*shifted, 0);
      }
      append(j, cell(sparse->values, e));
    }
    for (; shifted != shifted_.end(); ++shifted) append(*shifted, 0);
  } else {
    for (Index j = 0; j < table_.cols; ++j) append(j, cell(table_.columns[j], row));
  }
  return count;
}

template <class T>
void ScaledRows::read_adjacent(const Index* rows, Index count, double* out, Index stride) const {
  constexpr Index kSize = sizeof(T), kLine = kCacheLine;
  const Index p = table_.cols, bytes = p * kSize, ahead = kPrefetchBytes / bytes;
  const Column first = table_.columns[0];
  const double *const shift = shift_.data(), *const scale = scale_.data();
  for (Index i = 0; i < count; ++i, out += stride) {
    if (ahead > 0 && i + ahead < count) {
      const char* const later = first.data + rows[i + ahead] * first.stride;
      for (Index at = 0; at < bytes; at += kLine) simd::prefetch<2>(later + at);
      simd::prefetch<2>(later + bytes - 1);
    }
    const char* const row = first.data + rows[i] * first.stride;
    const auto copy = [&](Index j) {
      ((simd::load_as_doubles<T>(row + j * kSize) - Doubles::load(shift + j)) * Doubles::load(scale + j))
          .store(out + j);
    };
    for (Index j = 0; j < p - Doubles::kLanes; j += Doubles::kLanes) copy(j);
    copy(p - Doubles::kLanes);
  }
}

void ScaledRows::read_dense(const Index* rows, Index count, double* out, Index stride) const {
  if (adjacent_ && table_.columns[0].type == Type::f64)
    return read_adjacent<double>(rows, count, out, stride);
  if (adjacent_) return read_adjacent<float>(rows, count, out, stride);
  for (Index j = 0; j < table_.cols; ++j) {
    const Column column = table_.columns[j];
    const double shift = shift_[j], scale = scale_[j];
    for (Index i = 0; i < count; ++i) out[i * stride + j] = (cell(column, rows[i]) - shift) * scale;
  }
}

void ScaledRows::prefetch(Index row) const {
  for (const Column& column : table_.columns) simd::prefetch(column.data + row * column.stride);
}

void column_averages(const Table& table, const double* weights, const double* origin, double* out) {
  std::fill_n(out, 4 * table.cols, 0.0);
  const double total = (table.sparse ? add_sparse_sums : add_dense_sums)(table, weights, origin, out);
  for (Index e = 0; e < 4 * table.cols; ++e) out[e] /= total;
}

}  // namespace fastls
