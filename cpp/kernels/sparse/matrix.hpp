// A sparse matrix that owns its memory, and is built row by row.
#pragma once

#include <functional>
#include <optional>

#include "kernels/sparse/rows.hpp"

namespace fastls {

// Compressed rows, whose entries come in any order.
struct Sparse {
  Index cols = 0;
  std::vector<Index> starts{0};
  Buffer<std::int32_t> columns;
  Buffer<double> values;

  Index rows() const { return static_cast<Index>(starts.size()) - 1; }
  Index entries() const { return starts.back(); }
  SparseView<double> view() const {
    return {starts.data(), starts.data() + 1, rows(), columns.data(), values.data()};
  }
};

// Adds up one row's entries, in time proportional to those.
class RowSum {
 public:
  explicit RowSum(Index cols) : values_(cols), used_(cols + 1), seen_(cols) {}

  // Adds value(e) to the column column(e), for e from `first` up to `end`.
  template <class Column, class Value>
  void add(Index first, Index end, Column column, Value value) {
    double* const values = values_.data();
    std::int32_t *const used = used_.data(), *const seen = seen_.data();
    Index count = count_;
    for (Index e = first; e < end; ++e) {
      const std::int32_t j = column(e);
      values[j] += value(e);
      if (!seen[j]) seen[used[count++] = j] = 1;
    }
    count_ = count;
  }

  void add(const Sparse& matrix, Index row, double factor) {
    const std::int32_t* const columns = matrix.columns.data();
    const double* const values = matrix.values.data();
    add(
        matrix.starts[row], matrix.starts[row + 1], [=](Index e) { return columns[e]; },
        [=](Index e) { return factor * values[e]; });
  }

  // As a new last row.
  void move_to(Sparse& matrix);

 private:
  Buffer<double> values_;
  Buffer<std::int32_t> used_, seen_;
  Index count_ = 0;
};

// The matrix whose row i is what fill(i, sum) adds, or nothing if it has over `most` entries.
std::optional<Sparse> build(Index rows, Index cols, Index most,
                            const std::function<void(Index, RowSum&)>& fill, Team& team);

Sparse transposed(const Sparse& matrix);

// The columns of a block of vectors, which is row-major.
inline constexpr Index kBlock = 8;

// out ← matrix · block, or out ← out − matrix · block.
void multiply(const Sparse& matrix, const double* block, double* out, bool subtract, Team& team);

}  // namespace fastls
