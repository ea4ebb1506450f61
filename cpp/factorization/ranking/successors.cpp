#include "factorization/ranking/successors.hpp"

#include <cmath>

namespace fastls::factorization {
namespace {

constexpr Index kWindow = 6, kLargestBasket = 200;
// So many imagined events keep a rare item from looking certain. The power takes out part of a successor's
// popularity, which a blend adds by itself.
constexpr double kShrinkage = 10, kPopularityPower = 0.3;
// The items of one task: enough to hide its start, and few enough to balance the threads.
constexpr Index kTaskItems = 64;

struct Basket {
  Index first, end, user;
  float scale;
};

std::vector<Basket> find_baskets(const SparseView<TimedEvent>& log) {
  std::vector<Basket> baskets;
  for (Index j = 0; j < log.count; ++j) {
    for (Index first = log.starts[j], end = first; first < log.ends[j]; first = end) {
      while (++end < log.ends[j] && log.values[end].time == log.values[first].time) continue;
      const Index size = end - first;
      baskets.push_back(
          {first, size > kLargestBasket ? first : end, j, 1 / std::sqrt(static_cast<float>(size))});
    }
  }
  return baskets;
}

}  // namespace

void find_successors(const SparseView<TimedEvent>& log, PackedRows<float> out) {
  const std::vector<Basket> baskets = find_baskets(log);
  const Index n_items = out.count, n_events = log.n_entries(), n_baskets = static_cast<Index>(baskets.size());
  Team team(20 * kSortNanoseconds * static_cast<double>(n_events));
  std::vector<Index> bounds(n_items + 1);
  Buffer<Code> holders(n_events);
  Buffer<float> scales(n_events);
  const PackedRows<float> by_item{bounds.data(), n_items, holders.data(), scales.data()};
  sort_into(by_item, n_events, team, [&](Index part, Index n_parts, auto take) {
    for (Index b = n_baskets * part / n_parts; b < n_baskets * (part + 1) / n_parts; ++b) {
      if (b % 4096 == 0) team.poll();
      for (Index e = baskets[b].first; e < baskets[b].end; ++e)
        take(log.columns[e], static_cast<Code>(b), baskets[b].scale);
    }
  });
  const auto shrunk = [&](Index i) { return static_cast<double>(bounds[i + 1] - bounds[i]) + kShrinkage; };
  std::vector<float> discounts(n_items);
  for (Index j = 0; j < n_items; ++j)
    discounts[j] = static_cast<float>(std::pow(shrunk(j), -kPopularityPower));
  float decay[kWindow + 1] = {1};
  for (Index k = 1; k <= kWindow; ++k) decay[k] = std::exp2(static_cast<float>(1 - k) / 2);

  std::vector<Buffer<float>> all_sums(team.size(), Buffer<float>(n_items));
  std::vector<Buffer<Code>> all_met(team.size(), Buffer<Code>(n_items + 1));
  team.run(ceil_div(n_items, kTaskItems), [&](Index task, int worker) {
    float* const sums = all_sums[worker].data();
    Code* const met = all_met[worker].data();
    std::vector<std::pair<float, Code>> order;
    for (Index i = task * kTaskItems; i < std::min((task + 1) * kTaskItems, n_items); ++i) {
      Index n_met = 0;
      for (Index e = bounds[i]; e < bounds[i + 1]; ++e) {
        if (e % 1024 == 0) team.poll();
        const Basket* const from = &baskets[holders[e]];
        for (Index k = 0; k <= kWindow && holders[e] + k < n_baskets && from[k].user == from->user; ++k) {
          const float weight = decay[k] * scales[e] * from[k].scale;
          for (Index f = from[k].first; f < from[k].end; ++f) {
            const Code j = met[n_met] = log.columns[f];
            n_met += sums[j] == 0;
            sums[j] += weight;
          }
        }
      }
      order.clear();
      for (Index m = 0; m < n_met; ++m) {
        const float weight = std::exchange(sums[met[m]], 0.0f) * discounts[met[m]];
        if (met[m] != i) order.emplace_back(-weight, met[m]);
      }
      const Index count = out.bounds[i + 1] = std::min(kSuccessors, static_cast<Index>(order.size()));
      std::nth_element(order.begin(), order.begin() + count, order.end());
      std::sort(order.begin(), order.begin() + count);
      for (Index m = 0; m < count; ++m) {
        out.columns[i * kSuccessors + m] = order[m].second;
        out.values[i * kSuccessors + m] = static_cast<float>(-order[m].first / shrunk(i));
      }
    }
  });
  out.bounds[0] = 0;
  for (Index i = 0; i < n_items; ++i) {
    const Index to = out.bounds[i], count = std::exchange(out.bounds[i + 1], to + out.bounds[i + 1]);
    for (Index m = 0; m < count; ++m) {
      out.columns[to + m] = out.columns[i * kSuccessors + m];
      out.values[to + m] = out.values[i * kSuccessors + m];
    }
  }
}

}  // namespace fastls::factorization
