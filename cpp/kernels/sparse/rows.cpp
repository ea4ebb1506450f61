#include "kernels/sparse/rows.hpp"

#include <cmath>

#include "kernels/tile.hpp"
#include "kernels/vectors.hpp"

namespace fastls {
namespace {

using Lists = SparseView<float>;

// Entries between two polls.
constexpr Index kBatch = 2048;
// The sums of a strip of columns take half of the registers.
constexpr int kStripVectors = 8;
// The rows of one task, which share a strip of the dense factor while it is in the cache.
constexpr Index kStripLists = 512;
// The quadratic forms of one task: enough to hide its start, and few enough to balance the threads.
constexpr Index kFormLists = 16;
// Power iteration on a matrix without negative entries has two digits by then.
constexpr int kPowerSteps = 5;

// a·b + c, rounded as in a vector.
template <class T>
T scalar_madd(T a, T b, T c) {
#ifdef FASTLS_HAS_FMA
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

// out = Σ value · right[column] over row j, for `Vectors` vectors of columns.
template <int Vectors, class T>
void add_rows(const Lists& left, Index j, const T* right, Index width, T* out) {
  Tile<T, 1, Vectors> sums;
  for (Index e = left.starts[j]; e < left.ends[j]; ++e) {
    const T value = left.values[e];
    sums.add(&value, 0, right + left.columns[e] * width);
  }
  sums.write(out, 0);
}

// The same for one column.
template <class T>
T add_cells(const Lists& left, Index j, const T* right, Index width) {
  T total = 0;
  for (Index e = left.starts[j]; e < left.ends[j]; ++e) {
    total = scalar_madd<T>(left.values[e], right[left.columns[e] * width], total);
  }
  return total;
}

}  // namespace

template <class V>
void transpose(const SparseView<V>& lists, PackedRows<V> out) {
  const Index total = lists.n_entries();
  Team team(kSortNanoseconds * static_cast<double>(total));
  sort_into(out, total, team, [&](Index part, Index n_parts, auto take) {
    // A row belongs to the part in which its first entry falls.
    const Index size = ceil_div(total, n_parts);
    for (Index j = 0, passed = 0; j < lists.count && passed < (part + 1) * size; ++j) {
      const Index start = lists.starts[j], end = lists.ends[j];
      if (passed >= part * size) {
        if (passed / kBatch != (passed + end - start) / kBatch) team.poll();
        for (Index e = start; e < end; ++e)
          take(lists.columns[e], static_cast<std::int32_t>(j), lists.values[e]);
      }
      passed += end - start;
    }
  });
}

template <class T>
void multiply_sparse(const Lists& left, const Lists& right, Index width, bool upper, T* out) {
  const double mean_length = static_cast<double>(right.n_entries()) / static_cast<double>(right.count + 1);
  Team team(static_cast<double>(left.n_entries()) * mean_length + static_cast<double>(left.count * width));
  std::vector<Buffer<double>> scratch(team.size(), Buffer<double>(width));
  team.run(left.count, [&](Index j, int worker) {
    double* const sums = scratch[worker].data();
    const Index lowest = upper ? j : 0;
    for (Index e = left.starts[j]; e < left.ends[j]; ++e) {
      if (e % kBatch == 0) team.poll();
      const double value = left.values[e];
      const Index start = right.starts[left.columns[e]];
      for (Index f = right.ends[left.columns[e]]; f-- > start && right.columns[f] >= lowest;) {
        sums[right.columns[f]] += value * right.values[f];
      }
    }
    for (Index i = 0; i < width; ++i) out[j * width + i] = static_cast<T>(std::exchange(sums[i], 0.0));
  });
}

template <class T>
void multiply_dense(const Lists& left, const T* right, Index width, T* out) {
  constexpr Index kLanes = simd::Vec<T>::kLanes, kStrip = kStripVectors * kLanes;
  const Index n_groups = ceil_div(left.count, kStripLists);
  Team team(static_cast<double>(left.n_entries()) * (1 + 0.1 * static_cast<double>(width)));
  team.run(ceil_div(width, kStrip) * n_groups, [&](Index task, int) {
    const Index first = task % n_groups * kStripLists, start = task / n_groups * kStrip;
    const Index end = std::min(start + kStrip, width);
    for (Index j = first; j < std::min(first + kStripLists, left.count); ++j) {
      if (left.ends[j] - left.starts[j] > kBatch) team.poll();
      T* const row = out + j * width;
      Index i = start;
      for (; i + kStrip <= end; i += kStrip) add_rows<kStripVectors>(left, j, right + i, width, row + i);
      for (; i + kStrip / 2 <= end; i += kStrip / 2) {
        add_rows<kStripVectors / 2>(left, j, right + i, width, row + i);
      }
      for (; i + kLanes <= end; i += kLanes) add_rows<1>(left, j, right + i, width, row + i);
      for (; i < end; ++i) row[i] = add_cells(left, j, right + i, width);
    }
  });
}

template <class T>
void quadratic_forms(const Lists& lists, const T* a, Index width, double* out) {
  Team team(kSortNanoseconds * static_cast<double>(lists.n_entries()));
  team.run(ceil_div(lists.count, kFormLists), [&](Index task, int) {
    for (Index j = task * kFormLists; j < std::min((task + 1) * kFormLists, lists.count); ++j) {
      double total = 0;
      for (Index e = lists.starts[j]; e < lists.ends[j]; ++e) {
        if (e % kBatch == 0) team.poll();
        const T* const row = a + lists.columns[e] * width;
        double half = 0.5 * row[lists.columns[e]] * lists.values[e];
        for (Index f = lists.starts[j]; f < e; ++f) half += double{row[lists.columns[f]]} * lists.values[f];
        total += 2 * half * lists.values[e];
      }
      out[j] = total;
    }
  });
}

template <class T>
void combine_rows(const Lists& rows, const T* weights, Index width, T* out) {
  // Each thread takes a range of columns, cut where the longest row's entries divide evenly. A column's sum
  // has the same order however they are cut.
  Index longest = 0;
  const auto length = [&](Index j) { return rows.ends[j] - rows.starts[j]; };
  for (Index j = 1; j < rows.count; ++j) longest = length(j) > length(longest) ? j : longest;
  Team team(2 * static_cast<double>(rows.n_entries()));
  const Index n_parts = rows.count > 0 && length(longest) > 0 ? team.size() : 1;
  const auto cut = [&](Index part) -> Index {
    if (part == 0 || part == n_parts) return part == 0 ? 0 : width;
    return std::clamp<Index>(rows.columns[rows.starts[longest] + length(longest) * part / n_parts], 0, width);
  };
  std::fill_n(out, width, T{0});
  team.run(n_parts, [&](Index part, int) {
    const Index lowest = cut(part);
    const auto size = static_cast<std::size_t>(std::max<Index>(cut(part + 1) - lowest, 0));
    const std::int32_t* const columns = rows.columns;
    const float* const values = rows.values;
    for (Index j = 0; j < rows.count; ++j) {
      if (j % 512 == 511) team.poll();
      const T weight = weights[j];
      const auto add = [=](Index e) { out[columns[e]] = scalar_madd<T>(values[e], weight, out[columns[e]]); };
      const auto inside = [=](Index e) { return static_cast<std::size_t>(columns[e] - lowest) < size; };
      const Index start = rows.starts[j], end = rows.ends[j];
      // The last part goes backwards, so that on two threads neither has to search.
      if (part > 0 && part + 1 == n_parts) {
        for (Index e = end - 1; e >= start && inside(e); --e) add(e);
      } else {
        Index e = part == 0 ? start : std::lower_bound(columns + start, columns + end, lowest) - columns;
        for (; e < end && inside(e); ++e) add(e);
      }
    }
  });
}

double spectral_norm(const Lists& rows, const Lists& transposed) {
  std::vector<double> vector(transposed.count), product;
  for (Index j = 0; j < transposed.count; ++j) {
    vector[j] = std::sqrt(static_cast<double>(transposed.ends[j] - transposed.starts[j]));
  }
  for (int step = 0; step < 2 * kPowerSteps; ++step) {
    const double length = norm_of(vector);
    if (length == 0) break;
    for (double& value : vector) value /= length;
    const Lists& factor = step % 2 ? transposed : rows;
    product.resize(factor.count);
    multiply_dense(factor, vector.data(), 1, product.data());
    vector.swap(product);
  }
  return norm_of(vector);
}

template void transpose(const SparseView<float>&, PackedRows<float>);
template void transpose(const SparseView<double>&, PackedRows<double>);
template void combine_rows(const Lists&, const float*, Index, float*);
template void combine_rows(const Lists&, const double*, Index, double*);
template void quadratic_forms(const Lists&, const float*, Index, double*);
template void quadratic_forms(const Lists&, const double*, Index, double*);
template void multiply_sparse(const Lists&, const Lists&, Index, bool, float*);
template void multiply_sparse(const Lists&, const Lists&, Index, bool, double*);
template void multiply_dense(const Lists&, const float*, Index, float*);
template void multiply_dense(const Lists&, const double*, Index, double*);

}  // namespace fastls
