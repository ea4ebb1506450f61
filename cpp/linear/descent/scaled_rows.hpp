// Standardised rows for gradient descent, which visits them in any order.
#pragma once

#include <vector>

#include "runtime/table.hpp"

namespace fastls {

template <class Value>
struct Entry {
  Index input;
  Value value;
};

// Input j is (column j − shift[j]) · scale[j], computed as a row is read.
class ScaledRows {
 public:
  // `shift` and `scale` are both empty, or both as long as a row.
  explicit ScaledRows(Table table, std::vector<double> shift = {}, std::vector<double> scale = {});

  const Table& table() const { return table_; }
  double mean_entries() const;

  // Writes a row's non-zero inputs in rising order, the same for dense and sparse storage, and returns their
  // number. Throws NotFinite.
  Index read_entries(Index row, Entry<double>* out) const;

  // Writes the given rows of a dense table, `stride` apart. It does not check that they are finite.
  void read_dense(const Index* rows, Index count, double* out, Index stride) const;

  void prefetch(Index row) const;

 private:
  template <class T>
  void read_adjacent(const Index* rows, Index count, double* out, Index stride) const;

  Table table_;
  std::vector<double> shift_, scale_;
  // The columns in which a sparse table's zeros become something else.
  std::vector<Index> shifted_;
  // Whether each row is a stretch of floats, at least a vector long.
  bool adjacent_;
};

// Writes 4 × cols weighted averages over the rows: of x − origin, of its square, of its absolute value, and
// of whether x is non-zero. With one of the rows as `origin`, a constant column gives exact zeros. `weights`
// may be null.
void column_averages(const Table& table, const double* weights, const double* origin, double* out);

}  // namespace fastls
