#include "kernels/predict.hpp"

#include <algorithm>

#include "kernels/product.hpp"
#include "kernels/vectors.hpp"
#include "runtime/team.hpp"
#include "runtime/unaligned.hpp"

namespace fastls {
namespace {

using simd::Doubles;
constexpr int kLanes = Doubles::kLanes;

// With fewer targets, dot products along the rows waste less than a tile's empty lanes.
constexpr Index kTiledTargets = 3;
// A task's rows take about 128 KB, so they stay in the second-level cache.
constexpr Index kTaskValues = 16384;
// Read in place, a task takes this many rows at most: long runs of each column, whose sums stay in the first
// level.
constexpr Index kMostRows = 2048, kInPlaceValues = 1 << 18;
// How far ahead of a short row its memory is asked for, in bytes.
constexpr Index kPrefetched = 4096;

// Columns that are multiplied together: floats that lie side by side in each row, a variable, or one column.
struct Segment {
  Index first, width;
};

std::vector<Segment> segments_of(const Table& x) {
  std::vector<Segment> segments;
  for (Index j = 0; j < x.cols; j += segments.back().width) {
    const Index run = x.adjacent_floats(j, x.cols);
    segments.push_back({j, std::max<Index>(run >= kLanes ? run : x.indicators(j), 1)});
  }
  return segments;
}

// kLanes rows at a time, so `sums` must extend to a multiple of that. The last vector ends with the row.
template <class T>
void add_across(const char* data, Index stride, Index count, const double* coef, Index width, double* sums) {
  const Index tail = width - kLanes, body = round_up(tail, kLanes);
  const Doubles last =
      Doubles::load(coef + tail) & less(static_cast<double>(body - tail - 1), simd::lane_numbers());
  for (Index first = 0; first < count; first += kLanes) {
    const char* rows[kLanes];
    Doubles totals[kLanes];
    FASTLS_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      rows[i] = data + std::min(first + i, count - 1) * stride;
      simd::prefetch(rows[i] + kPrefetched);
      totals[i] = simd::load_as_doubles<T>(rows[i] + tail * sizeof(T)) * last;
    }
    const Index ahead = std::max(kLanes * stride, kPrefetched);
    for (Index j = 0; j < body; j += kLanes) {
      const Doubles factor = Doubles::load(coef + j);
      FASTLS_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        simd::prefetch<2>(rows[i] + j * sizeof(T) + ahead);
        totals[i] = madd(simd::load_as_doubles<T>(rows[i] + j * sizeof(T)), factor, totals[i]);
      }
    }
    simd::transpose(totals);
    FASTLS_UNROLL
    for (int i = 1; i < kLanes; ++i) totals[0] += totals[i];
    (Doubles::load(sums + first) + totals[0]).store(sums + first);
  }
}

void add_segment(const Column& head, Index width, Index first, Index count, const double* coef,
                 double* __restrict sums) {
  const char* const data = head.data + first * head.stride;
  if (head.places) {
    std::int32_t places[kMostRows];
    head.read_places(first, count, places);
    const auto effect = [&](Index i) { return places[i] < 0 ? 0 : coef[places[i]]; };
    if (const std::optional<Column> multiplier = head.multiplier()) {
      double values[kMostRows];
      multiplier->read(first, count, values);
      for (Index i = 0; i < count; ++i) sums[i] = madd(values[i], effect(i), sums[i]);
    } else {
      for (Index i = 0; i < count; ++i) sums[i] += effect(i);
    }
  } else if (width > 1) {
    (head.type == Type::f64 ? add_across<double> : add_across<float>)(data, head.stride, count, coef, width,
                                                                      sums);
  } else if (const double factor = *coef; head.type == Type::f64 && head.stride == 8) {
    for (Index i = 0; i < count; ++i) sums[i] = madd(load_unaligned<double>(data + 8 * i), factor, sums[i]);
  } else {
    double values[kMostRows];
    head.read(first, count, values);
    for (Index i = 0; i < count; ++i) sums[i] = madd(values[i], factor, sums[i]);
  }
}

// Calls fill(first, count, worker) for all the rows, and checks the results.
template <class Fill>
void for_rows(Index rows, Index task_rows, Index k, const double* out, Team& team, Fill fill) {
  team.run(ceil_div(rows, task_rows), [&](Index task, int id) {
    const Index first = task * task_rows, count = std::min(task_rows, rows - first);
    fill(first, count, id);
    Index finite = 0;
    for (Index e = first * k; e < (first + count) * k; ++e) finite += out[e] - out[e] == 0;
    if (finite < count * k) throw NotFinite();
  });
}

void predict_in_place(const Table& x, const double* coef, const double* intercept, Index k, double* out,
                      Team& team) {
  const Index p = x.cols;
  Buffer<double> by_target(k * p);
  for (Index j = 0; j < p; ++j) {
    for (Index t = 0; t < k; ++t) by_target[t * p + j] = coef[j * k + t];
  }
  const std::vector<Segment> segments = segments_of(x);
  // Columns of a row-major table that are read one by one must find their rows in the cache.
  const bool by_columns = p > 0 && std::abs(x.columns[0].stride) <= 8;
  const Index values = segments.size() == 1 ? kInPlaceValues : kTaskValues;
  const Index task_rows =
      by_columns ? kMostRows : std::clamp<Index>(round_up(values / (p + 1), kLanes), 16, kMostRows);
  for_rows(x.rows, task_rows, k, out, team, [&](Index first, Index count, int) {
    alignas(kCacheLine) double sums[kMostRows];
    for (Index t = 0; t < k; ++t) {
      std::fill_n(sums, round_up(count, kLanes), 0.0);
      for (const auto& [j, width] : segments)
        add_segment(x.columns[j], width, first, count, &by_target[t * p + j], sums);
      for (Index i = 0; i < count; ++i) out[(first + i) * k + t] = sums[i] + intercept[t];
    }
  });
}

}  // namespace

void predict(const Table& x, const double* coef, const double* intercept, Index k, double* out) {
  const Index p = x.cols, entries = x.entries(), row_values = entries / (x.rows + 1) + 1;
  Team team(static_cast<double>(entries) * (0.5 + static_cast<double>(k) / 16));
  // A tile does about 16 products in the time of one in place.
  if (!x.sparse && (k < kTiledTargets || p > 16 * row_values))
    return predict_in_place(x, coef, intercept, k, out, team);

  // Each task reads all the coefficients, so many of those call for more rows.
  const Index least_rows = !x.sparse && p * k > kTaskValues ? 64 : 32;
  const Index task_rows =
      round_up(std::max(kTaskValues / (x.sparse ? row_values : p + 1), least_rows), kProductRows);
  const Bands bands(coef, p, x.sparse ? 0 : k, k);
  std::vector<Buffer<double>> blocks(team.size()), products(team.size());
  for_rows(x.rows, task_rows, k, out, team, [&](Index first, Index count, int id) {
    double* const result = out + first * k;
    for (Index i = 0; i < count; ++i) std::copy_n(intercept, k, result + i * k);
    Buffer<double>&block = blocks[id], &product = products[id];
    if (x.sparse) {
      block.resize(p);
      for (Index i = 0; i < count; ++i) {
        const Index start = x.sparse->starts[first + i], size = x.sparse->starts[first + i + 1] - start;
        x.sparse->values.read(start, size, block.data());
        for (Index e = 0; e < size; ++e)
          add_multiple(result + i * k, block[e], coef + x.sparse->columns[start + e] * k, k);
      }
      return;
    }
    block.resize(round_up(count, kProductRows) * p);
    product.resize(round_up(count, kProductRows) * kBand);
    x.read(first, count, block.data(), p);
    for (Index t = 0; t < k; t += kBand) {
      const Index width = std::min<Index>(kBand, k - t), stride = round_up(width, kLanes);
      multiply_band({block.data(), count, p}, bands.at(t), p, width, product.data(), stride);
      for (Index i = 0; i < count; ++i) add_multiple(result + i * k + t, 1.0, &product[i * stride], width);
    }
  });
}

void multiply(const Table& x, const double* right, Index k, double* out) {
  predict(x, right, std::vector<double>(k).data(), k, out);
}

}  // namespace fastls
