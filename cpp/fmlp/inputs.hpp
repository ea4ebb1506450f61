#pragma once

#include <cstdint>
#include <vector>

#include "runtime/table.hpp"

namespace fastls::fmlp {

template <class Value>
struct Entry {
  Index input;
  Value value;
};

// The rows that a network sees, read where they lie. Input j is (column j − shift[j]) · scale[j]. The inputs
// after the table's are indicators: `indicator[i]`, unless negative, says which of them is 1 in row i.
class Inputs {
 public:
  // `shift` and `scale` are both empty, or both as long as a row. `indicator` may be null.
  Inputs(Table table, Index n_inputs, std::vector<double> shift = {}, std::vector<double> scale = {},
         const std::int64_t* indicator = nullptr);

  const Table& table() const { return table_; }
  Index most_entries() const { return table_.cols + 1; }
  double mean_entries() const;

  // Writes the non-zero inputs in rising order, the same for dense and sparse storage, and returns their
  // number. Throws NotFinite, or invalid_argument for a row or an indicator that does not exist.
  Index read(Index row, Entry<double>* out) const;

  // Any number is allowed.
  void prefetch(Index row) const;

 private:
  Table table_;
  Index n_inputs_;
  std::vector<double> shift_, scale_;
  // The columns in which a sparse table's zeros become something else.
  std::vector<Index> shifted_;
  const std::int64_t* indicator_;
};

}  // namespace fastls::fmlp
