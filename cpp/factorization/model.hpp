// The views that the recommending kernels share. A rating is b_u + b_i + q_u·p_i, once Python has
// taken the mean out. No view owns its memory, and the bindings have checked every index in it.
#pragma once

#include <cstdint>

#include "kernels/sparse/rows.hpp"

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

// Each row is one user's items, or one item's users, with their ratings or weights.
using Lists = SparseView<float>;

// Whether every code is at least `lowest` and below `n_ids`.
bool all_within(const Code* codes, Index count, Code lowest, Index n_ids);

// Whether every list lies within `n_entries`.
bool within_entries(const Lists& lists, Index n_entries);

// Whether they also hold only codes from 0 to n_others − 1.
bool well_formed(const Lists& lists, Index n_entries, Index n_others);

}  // namespace fastls::factorization
