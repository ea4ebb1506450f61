// The Gram kernel in double-double, at four times the arithmetic of the one in panel.hpp.
#pragma once

#include <vector>

#include "kernels/panel.hpp"
#include "runtime/double_double.hpp"

namespace fastls {

// A panel of double-double values.
struct SplitPanel {
  SplitPanel(Index cols, Index capacity)
      : hi(cols, capacity), lo(hi), norms(hi.width()), has_lo(hi.strips()) {}

  Twofold<simd::Doubles> load(Index row, Index col) const {
    return {simd::Doubles::load(hi.at(row, col)), simd::Doubles::load(lo.at(row, col))};
  }

  Panel hi, lo;
  Buffer<double> norms;      // Of each column, over the rows in use.
  std::vector<char> has_lo;  // For each strip. Low halves cost half as much again, and are mostly zero.
};

// As add_products, for Σ left[r][i] · right[r][j] and sums whose halves lie apart. Each sum gains an error of
// about 2⁻¹⁰² of its two columns' norms.
void add_exact_products(const SplitPanel& left, const SplitPanel& right, Index rows, Strips down,
                        Strips across, double* hi, double* lo, Lookahead* ahead = nullptr);

}  // namespace fastls
