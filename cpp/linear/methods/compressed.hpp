// A private sparse copy of a table, for the iterative method.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// A column is far from zero if this holds for each value and the first. Their difference is then exact.
inline bool is_far_with(double value, double first) {
  return std::abs(value - first) < 0.25 * std::abs(first);
}

// For each column that lies far from zero in all the rows that count, one of its values; else zero. Centring
// such a column after a product would cancel.
std::vector<double> far_offsets(const Rows& rows);

// The entries of a sparse or categorical table, each less its column's offset.
class CompressedRows {
 public:
  CompressedRows(const Table& table, const std::vector<double>& offsets, Team& team);

  // It must not outlive this.
  Table view() const;

 private:
  Index cols_;
  std::vector<std::int64_t> starts_{0};
  Buffer<std::int32_t> columns_;
  Buffer<double> values_;
};

}  // namespace fastls
