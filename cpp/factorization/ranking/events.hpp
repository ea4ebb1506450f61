// From a log of events to each user's items: summed, or decayed by their age.
#pragma once

#include "factorization/model.hpp"
#include "runtime/table.hpp"

namespace fastls::factorization {

struct Events {
  const Code *users, *items;
  Column strengths;
  Index count, n_items;
};

// Lists each user's items in rising order, with the summed strength of each pair. An event whose strength is
// zero in float32 is left out. `out` has room for all events.
void list_events(const Events& events, PackedRows<float> out);

struct TimedEvent {
  double time, strength;
};

// A user's events of one time are a basket. An event's weight halves for each `halflife` that its basket lies
// before the user's last one: in baskets, or in time. An infinite half-life keeps all weights at 1.
// In baskets, those of over eight half-lives ago are left out.
struct Decay {
  enum Sum { kStrengths, kBaskets };
  double halflife;
  bool in_baskets;
  // What is weighed for each item: its events' strengths, or 1 for each basket that holds it.
  Sum sum;
  // The items of a basket of n events are weighed by n to the minus this.
  double size_power;
};

// Each row of `log` has one user's events, oldest first. Lists their items in rising order, with the weighted
// sums. totals[j] is the summed weight of user j's baskets. `out` has room for all events.
void decay_events(const SparseView<TimedEvent>& log, Decay decay, PackedRows<float> out, double* totals);

}  // namespace fastls::factorization
