// The view of a sparse matrix that all models share, its transpose, and its products.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/team.hpp"

namespace fastls {

// Row j has the entries starts[j] … ends[j] − 1. Rows may lie in any order, with unused entries between them.
template <class V>
struct SparseView {
  const Index *starts, *ends;
  Index count;
  const std::int32_t* columns;
  const V* values;

  Index n_entries() const {
    Index total = 0;
    for (Index j = 0; j < count; ++j) total += ends[j] - starts[j];
    return total;
  }
};

// Room for a result whose rows follow each other: row j has the entries bounds[j] … bounds[j + 1] − 1.
template <class V>
struct PackedRows {
  Index* bounds;
  Index count;
  std::int32_t* columns;
  V* values;

  SparseView<V> view() const { return {bounds, bounds + 1, count, columns, values}; }
};

// The rough cost of sorting one entry.
inline constexpr double kSortNanoseconds = 8;

// A stable counting sort, whose result does not depend on the number of parts. each(part, n_parts, take)
// calls take(row, column, value) on the entries of one part of the input.
template <class V, class Each>
void sort_into(PackedRows<V> out, Index n_entries, Team& team, Each each) {
  // Each part has a cursor for every row, and together they must stay smaller than the entries.
  const Index n_parts = std::clamp<Index>(n_entries / (4 * out.count + 1), 1, team.size());
  std::vector<Buffer<Index>> cursors(n_parts, Buffer<Index>(out.count));
  team.run(n_parts, [&](Index part, int) {
    each(part, n_parts, [sizes = cursors[part].data()](std::int32_t row, std::int32_t, V) { ++sizes[row]; });
  });
  Index next = 0;
  for (Index j = 0; j < out.count; ++j) {
    out.bounds[j] = next;
    for (Buffer<Index>& cursor : cursors) next += std::exchange(cursor[j], next);
  }
  out.bounds[out.count] = next;
  team.run(n_parts, [&](Index part, int) {
    each(part, n_parts, [out, cursor = cursors[part].data()](std::int32_t row, std::int32_t column, V value) {
      const Index at = cursor[row]++;
      out.columns[at] = column;
      out.values[at] = value;
    });
  });
}

// The columns of each row of `out` rise.
template <class V>
void transpose(const SparseView<V>& rows, PackedRows<V> out);

// The dense matrices below are row-major, of float or double, and have rows of `width` numbers. The bits of
// a row of the result do not depend on which other rows come with it.

// out = left · right, summed in double. With left = rightᵀ it is the Gram matrix, of which `upper` leaves
// zeros below the diagonal; the columns of `right` must then rise.
template <class T>
void multiply_sparse(const SparseView<float>& left, const SparseView<float>& right, Index width, bool upper,
                     T* out);

// out = left · right, for a dense right-hand factor.
template <class T>
void multiply_dense(const SparseView<float>& left, const T* right, Index width, T* out);

// out = Σ weights[j] · row j, for rows whose columns rise. It has the bits of multiply_dense on the
// transpose, and is faster for one vector.
// It writes no column that is out of range, so the caller need not read them all first.
template <class T>
void combine_rows(const SparseView<float>& rows, const T* weights, Index width, T* out);

// out[j] = xᵀ·A·x for row j as x, and a symmetric width × width matrix A.
template <class T>
void quadratic_forms(const SparseView<float>& rows, const T* a, Index width, double* out);

// The largest singular value, to about two digits, of a matrix without negative entries.
double spectral_norm(const SparseView<float>& rows, const SparseView<float>& transposed);

}  // namespace fastls
