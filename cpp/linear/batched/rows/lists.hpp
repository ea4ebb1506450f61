// The rows of one fit among many, and copies of them.
#pragma once

#include "linear/batched/rows/job.hpp"
#include "runtime/buffer.hpp"

namespace fastls {

// Rows first … first + count − 1 of the table or, if there is an `order`, the rows that it lists there.
struct RowList {
  const Index* order;
  Index first, count;

  Index operator[](Index i) const { return order ? order[first + i] : first + i; }
  RowList part(Index skipped, Index most) const {
    return {order, first + skipped, std::clamp<Index>(count - skipped, 0, most)};
  }
};

// Each group's rows, in their own order. Groups that lie in one piece each need no `order`.
class GroupIndex {
 public:
  GroupIndex(const std::int32_t* codes, Index n, Index groups, Team& team);

  const Index* order() const { return order_.empty() ? nullptr : order_.data(); }
  RowList operator[](Index group) const { return {order(), firsts_[group], counts_[group]}; }

  // The groups from the longest to the shortest; those of over `most` rows come first, in any order.
  std::vector<Index> by_length(Index most) const;

 private:
  std::vector<Index> firsts_, counts_;
  Buffer<Index> order_;
};

// The most rows that copy_rows takes. With ten columns in each lane they fill half the first-level cache.
inline constexpr Index kRowsInCopy = 32;

// Copies the rows as [x, y, weight]; the strides count doubles. If there are `rests`, in the same layout,
// each column that may round (Column::rounds) leaves there what its values lost.
void copy_rows(const Rows& rows, RowList list, double* out, double* rests, Index row_stride,
               Index column_stride);

// Of such a copy, zeroes each row that has a NaN if the job drops those. Throws NotFinite for anything else.
void screen_rows(const ManyFits& job, Index count, double* values, Index row_stride, Index column_stride);

// The places in the list of the rows that count: those with a positive weight, and no NaN. Throws as above.
std::vector<Index> counted_places(const ManyFits& job, RowList list);

// Some rows as a dense table of their own, with each column in its own type. `rows` views the caller's memory
// if it can, and otherwise this object's.
class RowSubset {
 public:
  RowSubset(const Rows& all, RowList list);
  RowSubset(const RowSubset&) = delete;
  RowSubset& operator=(const RowSubset&) = delete;

  static bool copies(const Rows& all, RowList list) { return list.order || all.x.sparse; }

  Rows rows;

 private:
  Buffer<char> bytes_;
};

}  // namespace fastls
