#include "factorization/ranking/events.hpp"

#include <cmath>
#include <limits>

namespace fastls::factorization {
namespace {

// Entries between two polls.
constexpr Index kBatch = 2048;
// A basket this many half-lives old has the weight 0, which keeps subnormal numbers out of later products.
constexpr double kForgotten = 40;
// A history ends this many half-lives back, where weights are too small to change a list.
constexpr double kRemembered = 8;
// The users of one task: enough to hide its start, and few enough to balance the threads.
constexpr Index kTaskUsers = 32;

float narrowed(double sum) {
  return static_cast<float>(std::min<double>(sum, std::numeric_limits<float>::max()));
}

// Adds up neighbouring entries of one column.
void merge_repeats(PackedRows<float> lists, Team& team) {
  Index from = 0, to = 0;
  for (Index j = 0; j < lists.count; ++j) {
    for (const Index end = lists.bounds[j + 1]; from < end; ++to) {
      if (to % (64 * kBatch) == 0) team.poll();
      const Code column = lists.columns[from];
      double total = lists.values[from++];
      while (from < end && lists.columns[from] == column) total += lists.values[from++];
      lists.columns[to] = column;
      lists.values[to] = narrowed(total);
    }
    lists.bounds[j + 1] = to;
  }
}

// The number of a user's last events that count.
Index remembered(const TimedEvent* events, Index count, Decay decay) {
  if (!decay.in_baskets || kRemembered * decay.halflife >= static_cast<double>(count)) return count;
  double baskets = 0;
  for (Index e = count - 2; e >= 0; --e) {
    if (events[e].time != events[e + 1].time && ++baskets > kRemembered * decay.halflife)
      return count - 1 - e;
  }
  return count;
}

// Writes one user's events in the order of their items, each with its weight. Returns that of all baskets.
double decay_one(const Code* items, const TimedEvent* events, Index count, Decay decay, Code* sorted,
                 float* weighted, std::vector<std::uint64_t>& order, std::vector<double>& weights) {
  order.resize(count), weights.resize(count);
  double total = 0, baskets = 0;
  for (Index end = count, first; end > 0; end = first) {
    for (first = end - 1; first > 0 && events[first - 1].time == events[first].time;) --first;
    const double age =
        (decay.in_baskets ? baskets++ : events[count - 1].time - events[first].time) / decay.halflife;
    double weight = age < kForgotten ? std::exp2(-age) : 0;
    total += weight;
    if (decay.size_power != 0) weight *= std::pow(static_cast<double>(end - first), -decay.size_power);
    for (Index e = first; e < end; ++e) {
      weights[e] = weight;
      order[e] = static_cast<std::uint64_t>(items[e]) << 32 | static_cast<std::uint32_t>(e);
    }
  }
  std::sort(order.begin(), order.end());
  for (Index at = 0, before = 0; at < count; ++at) {
    const Index e = static_cast<std::uint32_t>(order[at]);
    const bool again = at > 0 && items[before] == items[e] && events[before].time == events[e].time;
    sorted[at] = items[e];
    weighted[at] = narrowed(weights[e] * (decay.sum == Decay::kStrengths ? events[e].strength : !again));
    before = e;
  }
  return total;
}

}  // namespace

void list_events(const Events& events, PackedRows<float> out) {
  std::vector<Index> bounds(events.n_items + 1);
  Buffer<Code> users(events.count);
  Buffer<float> strengths(events.count);
  const PackedRows<float> by_item{bounds.data(), events.n_items, users.data(), strengths.data()};
  Team team(kSortNanoseconds * static_cast<double>(events.count));
  sort_into(by_item, events.count, team, [&](Index part, Index n_parts, auto take) {
    const Index size = ceil_div(events.count, n_parts), end = std::min((part + 1) * size, events.count);
    double values[kBatch];
    for (Index first = part * size; first < end; first += kBatch) {
      team.poll();
      const Index count = std::min(kBatch, end - first);
      events.strengths.read(first, count, values);
      for (Index r = 0; r < count; ++r) {
        const auto strength = static_cast<float>(values[r]);
        if (strength != 0) take(events.items[first + r], events.users[first + r], strength);
      }
    }
  });
  transpose(by_item.view(), out);
  merge_repeats(out, team);
}

void decay_events(const SparseView<TimedEvent>& log, Decay decay, PackedRows<float> out, double* totals) {
  out.bounds[0] = 0;
  for (Index j = 0; j < log.count; ++j) {
    out.bounds[j + 1] =
        out.bounds[j] + remembered(log.values + log.starts[j], log.ends[j] - log.starts[j], decay);
  }
  Team team(6 * kSortNanoseconds * static_cast<double>(out.bounds[log.count]));
  team.run(ceil_div(log.count, kTaskUsers), [&](Index task, int) {
    std::vector<std::uint64_t> order;
    std::vector<double> weights;
    for (Index j = task * kTaskUsers; j < std::min((task + 1) * kTaskUsers, log.count); ++j) {
      const Index to = out.bounds[j], count = out.bounds[j + 1] - to, from = log.ends[j] - count;
      totals[j] = decay_one(log.columns + from, log.values + from, count, decay, out.columns + to,
                            out.values + to, order, weights);
    }
  });
  merge_repeats(out, team);
}

}  // namespace fastls::factorization
