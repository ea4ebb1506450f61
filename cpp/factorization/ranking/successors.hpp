// Which items follow which: a Markov chain over baskets, with the nearest few baskets of the same user.
#pragma once

#include "factorization/ranking/events.hpp"

namespace fastls::factorization {

// The most successors that an item keeps.
inline constexpr Index kSuccessors = 50;

// Item j in the same basket as item i counts 1, and in the k-th next basket 2^((1 − k) / 2), up to k = 6.
// Each count is divided by the roots of both baskets' sizes, and their sum by (n_i + 10)·(n_j + 10)^0.3,
// where n is an item's number of events. Baskets of over 200 events are left out: they are bulk uploads.
// Row i of `out`, which has room for kSuccessors a row, gets the largest such weights of the other items.
void find_successors(const SparseView<TimedEvent>& log, PackedRows<float> out);

}  // namespace fastls::factorization
