// The views that the recommending kernels share. A rating is b_u + b_i + q_u·p_i, once Python has
// taken the mean out. No view owns its memory, and the bindings have checked every index in it.
#pragma once

#include <cstdint>

#include "runtime/index.hpp"

namespace fastls::factorization {

// The number of a user or an item.
using Code = std::int32_t;
inline constexpr Code kUnknown = -1;

// The users' or the items' parameters: `count` rows of `width` factors, and a bias for each.
template <class Float>
struct BasicSide {
  Float* factors;
  Float* biases;
  Index count, width;

  Float* row(Index code) const { return factors + code * width; }
};
using Side = BasicSide<const float>;
using MutableSide = BasicSide<float>;

// List j has the entries starts[j] … ends[j] − 1: one user's items, or one item's users, and the ratings.
struct RatingLists {
  const std::int64_t* starts;
  const std::int64_t* ends;
  Index count;
  const Code* others;
  const float* values;

  Index n_entries() const {
    Index total = 0;
    for (Index j = 0; j < count; ++j) total += ends[j] - starts[j];
    return total;
  }
};

// Whether every code is at least `lowest` and below `n_ids`.
bool all_within(const Code* codes, Index count, Code lowest, Index n_ids);

// Whether every list lies within `n_entries`, and holds only codes from 0 to n_others − 1.
bool well_formed(const RatingLists& lists, Index n_entries, Index n_others);

}  // namespace fastls::factorization
