// The rows of D, sorted by the levels of the factor that is eliminated. Symbols as in schur.hpp.
#pragma once

#include "linear/effects/terms.hpp"

namespace fastls::effects {

class SortedRows {
 public:
  // The first `eliminated` terms are that factor's, and must outlive this. Rows of weight zero are left out.
  SortedRows(const std::vector<Term>& terms, Index eliminated, Index rows, const double* weights, Team& team);

  // With γ = Λ⁻¹(sides − C x): writes A x + Cᵀγ to `image`, and γ to `solved`, which may be `sides`. All are
  // blocks, of which only the first `width` lanes count. Null `sides` are zeros, and a null output is
  // skipped.
  void eliminate(const double* x, const double* sides, double* image, double* solved, Index width,
                 Team& team);

  // Λ^(−1/2) C, and the lower triangle of A.
  Sparse shared(Team& team) const;
  Sparse others(Team& team) const;

  Index entries() const { return rows_ * others_; }

 private:
  template <int kOthers, int kSlopes>
  void eliminate_levels(Index first, Index end, const double* x, const double* sides, double* image,
                        double* solved) const;
  void add_row(Index row, double factor, RowSum& sum) const;
  double weight(Index row) const { return weights_.empty() ? 1 : weights_[row]; }

  const std::vector<Term>& terms_;
  Index eliminated_, others_, rows_ = 0, size_;
  std::vector<Index> starts_, parts_;  // Each level's first row, and each part's first level.
  // Row-major: the other terms' columns and, if any is a slope, their values; the eliminated terms' values.
  Buffer<std::int32_t> columns_;
  Buffer<double> values_, own_values_;
  Buffer<double> weights_;  // Empty if all are ones.
  Block images_;            // One for each part.
};

}  // namespace fastls::effects
