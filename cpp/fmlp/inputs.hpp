#pragma once

#include <cstdint>

#include "linear/descent/scaled_rows.hpp"

namespace fastls::fmlp {

// The rows that a network sees. The inputs after the table's are indicators: `indicator[i]`, unless negative,
// says which of them is 1 in row i. It may be null.
struct Inputs {
  ScaledRows scaled;
  const std::int64_t* indicator = nullptr;
  Index n_indicators = 0;

  Index rows() const { return scaled.table().rows; }
  Index most_entries() const { return scaled.table().cols + 1; }

  // As ScaledRows::read_entries. Indices are checked here, so that a few steps on a long table stay cheap.
  Index read(Index row, Entry<double>* out) const {
    if (row < 0 || row >= rows()) throw std::invalid_argument("a row number is out of range");
    Index count = scaled.read_entries(row, out);
    if (const Index which = indicator ? indicator[row] : -1; which >= 0) {
      if (which >= n_indicators) throw std::invalid_argument("an indicator is out of range");
      out[count++] = {scaled.table().cols + which, 1};
    }
    return count;
  }
};

}  // namespace fastls::fmlp
