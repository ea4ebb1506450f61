// A private copy of [x, y], column by column, for fits that have too many features for a Gram matrix.
#pragma once

#include <cstdint>
#include <memory>

#include "linear/moments/moments.hpp"

namespace fastls {

// A stored value is (value − offset) · unit, which loses nothing, or zero in a row of no weight.
class Columns {
 public:
  // The stored values of one column. `rows` is null if it has one for every row.
  struct Slice {
    const std::int32_t* rows;
    const double* values;
    Index count;

    // Calls visit(row, value) for each.
    template <class Visit>
    void for_each(Visit visit) const {
      if (rows) {
        for (Index e = 0; e < count; ++e) visit(Index{rows[e]}, values[e]);
      } else {
        for (Index e = 0; e < count; ++e) visit(e, values[e]);
      }
    }
  };

  // Sparse and categorical features stay sparse. It keeps no reference to the rows. Throws NotFinite.
  Columns(const Rows& given, bool fit_intercept);

  Slice operator[](Index j) const {
    const bool sparse = j < features && !entry_rows_.empty();
    return {sparse ? entry_rows_.data() + starts_[j] : nullptr, values_.get() + starts_[j],
            starts_[j + 1] - starts_[j]};
  }

  // Those of the features.
  Index entries() const { return starts_[features]; }

  Index rows, features, targets;
  bool fit_intercept;
  // The weights times `weight_scale`, a power of two.
  Buffer<double> weights;
  double weight_scale = 1;
  std::vector<double> offset, unit, epsilon;

 private:
  void allocate(Index entries, bool sparse);
  void copy_entries(const Rows& given, Team& team);
  void copy_whole(const Table& table, Index first, Team& team);
  void remove_offset(const Column& source, Index j);
  void scale(Index j);

  std::vector<Index> starts_;
  Buffer<std::int32_t> entry_rows_;
  std::unique_ptr<double[]> values_;
};

}  // namespace fastls
