// XᵀW(X·v − shift − target) for a sparse X, in one pass: each row is multiplied by v and added to the result
// while it is in the cache. It is the step of every iterative least-squares solver here.
#pragma once

#if defined(_M_X64)
#include <xmmintrin.h>
#endif

#include "kernels/sparse/matrix.hpp"
#include "runtime/double_double.hpp"

namespace fastls {

// The rows are divided into parts, one a task, and sorted by length within each, so that the processor can
// predict where a row ends. Weights and targets are indexed by a row's position in that order.
// V is double, or a SIMD vector of one problem a lane.
class GramProduct {
 public:
  // Σ w r and Σ w r², for r = X·v − shift − target.
  template <class V>
  struct Totals {
    V sum, squares;
  };

  GramProduct() = default;
  // Makes room for rows of these lengths. The caller then fills in the columns and values of `matrix`.
  GramProduct(const std::vector<Index>& lengths, Index cols);

  // Part k has the rows from bounds[k] up to bounds[k + 1], both by position and in the caller's order.
  Index parts() const { return static_cast<Index>(bounds.size()) - 1; }

  // `target` may be null. `scratch` holds the parts' sums, and is resized as needed.
  template <class V>
  Totals<V> multiply(const V* v, V shift, const double* target, const double* weights, V* out,
                     Buffer<V>& scratch, Team& team) const {
    const Index cols = matrix.cols, stride = round_up(cols, 8);
    scratch.resize((parts() - 1) * stride);
    Buffer<Totals<V>> totals(parts());
    team.run(parts(), [&](Index part, int) {
      V* const sums = part == 0 ? out : scratch.data() + (part - 1) * stride;
      std::fill_n(sums, cols, V(0.0));
      totals[part] = ones ? pass<true>(part, v, shift, target, weights, sums, team)
                          : pass<false>(part, v, shift, target, weights, sums, team);
    });
    const Index block = kMergedBytes / static_cast<Index>(sizeof(V));
    team.run(parts() > 1 ? ceil_div(cols, block) : 0, [&](Index task, int) {
      const Index end = std::min(cols, (task + 1) * block);
      for (Index part = 1; part < parts(); ++part) {
        const V* const sums = scratch.data() + (part - 1) * stride;
        for (Index j = task * block; j < end; ++j) out[j] += sums[j];
      }
    });
    for (Index part = 1; part < parts(); ++part)
      totals[0].sum += totals[part].sum, totals[0].squares += totals[part].squares;
    return totals[0];
  }

  // The entries of one row.
  struct Row {
    const std::int32_t* columns;
    const double* values;
    Index length;

    template <bool Ones = false, class V>
    V dot(const V* v) const {
      V even = 0.0, odd = 0.0;
      Index e = 0;
      for (; e + 1 < length; e += 2)
        even = term<Ones>(e, v[columns[e]], even), odd = term<Ones>(e + 1, v[columns[e + 1]], odd);
      return (e < length ? term<Ones>(e, v[columns[e]], even) : even) + odd;
    }

    // sums += factor · this row.
    template <bool Ones = false, class V>
    void add_to(V* sums, V factor) const {
      Index e = 0;
      for (; e + 1 < length; e += 2) {
        V *const one = sums + columns[e], *const other = sums + columns[e + 1];
        const V a = term<Ones>(e, factor, *one), b = term<Ones>(e + 1, factor, *other);
        *one = a, *other = b;
      }
      if (e < length) sums[columns[e]] = term<Ones>(e, factor, sums[columns[e]]);
    }

    template <bool Ones, class V>
    V term(Index e, V factor, V total) const {
      return Ones ? total + factor : madd(V(values[e]), factor, total);
    }
  };

  Row row(Index position) const {
    const Index start = matrix.starts[position];
    return {matrix.columns.data() + start, matrix.values.data() + start, matrix.starts[position + 1] - start};
  }

  // By position. No row may have a column twice.
  Sparse matrix;
  // Each of the caller's rows' position.
  std::vector<Index> positions, bounds;
  // Whether every value is 1, so that a pass need not read them.
  bool ones = false;

 private:
  static constexpr Index kMergedBytes = 1 << 17, kRowsInPoll = 1 << 12;

  // A matrix too large for the cache is fetched this many entries ahead, and past the second level, which v
  // and the sums need.
  static constexpr Index kLeastStreamed = 2'000'000, kAhead = 64;

  static void prefetch_once([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
    __builtin_prefetch(address, 0, 0);
#elif defined(_M_X64)
    _mm_prefetch(static_cast<const char*>(address), _MM_HINT_NTA);
#endif
  }

  template <bool Ones, class V>
  Totals<V> pass(Index part, const V* v, V shift, const double* target, const double* weights, V* sums,
                 Team& team) const {
    const Index* const starts = matrix.starts.data();
    const std::int32_t* const columns = matrix.columns.data();
    const double* const values = matrix.values.data();
    const Index entries = matrix.entries(), end = bounds[part + 1];
    const bool streams = !Ones && entries > kLeastStreamed;
    V sum = 0.0, squares = 0.0;
    for (Index i = bounds[part], asked = starts[i]; i < end;) {
      team.poll();
      for (const Index stop = std::min(end, i + kRowsInPoll); i < stop; ++i) {
        const Row own{columns + starts[i], values + starts[i], starts[i + 1] - starts[i]};
        if (streams) {
          for (const Index last = std::min(starts[i + 1] + kAhead, entries); asked < last; asked += 8)
            prefetch_once(values + asked), prefetch_once(columns + asked);
        }
        const V r = own.dot<Ones>(v) - (target ? shift + V(target[i]) : shift), wr = r * V(weights[i]);
        own.add_to<Ones>(sums, wr);
        sum += wr, squares = madd(wr, r, squares);
      }
    }
    return {sum, squares};
  }
};

}  // namespace fastls
