#include "factorization/lists.hpp"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/simd.hpp"
#include "runtime/team.hpp"

namespace fastls::factorization {
namespace {

// Entries between two polls.
constexpr Index kBatch = 2048;
// The rough cost of sorting one entry.
constexpr double kSortNanoseconds = 8;
// The sums of a strip of columns take half of the registers.
constexpr int kStripVectors = 8;
// The lists of one task, which share a strip of the dense factor while it is in the cache.
constexpr Index kStripLists = 512;
// The quadratic forms of one task: enough to hide its start, and few enough to balance the threads.
constexpr Index kFormLists = 16;

// A stable counting sort, whose result does not depend on the number of parts. each(part, n_parts, take)
// calls take(owner, other, value) on the entries of one part of the input.
template <class Each>
void sort_into(PackedLists out, Index n_entries, Team& team, Each each) {
  // Each part has a cursor for every list, and together they must stay smaller than the entries.
  const Index n_parts = std::clamp<Index>(n_entries / (4 * out.count + 1), 1, team.size());
  std::vector<Buffer<Index>> cursors(n_parts, Buffer<Index>(out.count));
  team.run(n_parts, [&](Index part, int) {
    each(part, n_parts, [sizes = cursors[part].data()](Code owner, Code, float) { ++sizes[owner]; });
  });
  Index next = 0;
  for (Index j = 0; j < out.count; ++j) {
    out.bounds[j] = next;
    for (Buffer<Index>& cursor : cursors) next += std::exchange(cursor[j], next);
  }
  out.bounds[out.count] = next;
  team.run(n_parts, [&](Index part, int) {
    each(part, n_parts, [out, cursor = cursors[part].data()](Code owner, Code other, float value) {
      const Index at = cursor[owner]++;
      out.others[at] = other;
      out.values[at] = value;
    });
  });
}

void merge_repeats(PackedLists lists, Team& team) {
  Index from = 0, to = 0;
  for (Index j = 0; j < lists.count; ++j) {
    for (const Index end = lists.bounds[j + 1]; from < end; ++to) {
      if (to % (64 * kBatch) == 0) team.poll();
      const Code other = lists.others[from];
      double total = lists.values[from++];
      while (from < end && lists.others[from] == other) total += lists.values[from++];
      lists.others[to] = other;
      lists.values[to] = static_cast<float>(std::min<double>(total, std::numeric_limits<float>::max()));
    }
    lists.bounds[j + 1] = to;
  }
}

// out = Σ value · right[other] over list j, for `Vectors` vectors of columns.
template <int Vectors, class T>
void add_rows(const RatingLists& left, Index j, const T* right, Index width, T* out) {
  using Vec = simd::Vec<T>;
  Vec sums[Vectors];
  FASTLS_UNROLL
  for (int v = 0; v < Vectors; ++v) sums[v] = T{0};
  for (Index e = left.starts[j]; e < left.ends[j]; ++e) {
    const Vec value = T{left.values[e]};
    const T* const row = right + left.others[e] * width;
    FASTLS_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = madd(value, Vec::load(row + v * Vec::kLanes), sums[v]);
  }
  FASTLS_UNROLL
  for (int v = 0; v < Vectors; ++v) sums[v].store(out + v * Vec::kLanes);
}

// The same for one column. It goes through a vector, to round as the others do.
template <class T>
T add_cells(const RatingLists& left, Index j, const T* right, Index width) {
  using Vec = simd::Vec<T>;
  Vec total = T{0};
  for (Index e = left.starts[j]; e < left.ends[j]; ++e) {
    total = madd(Vec(T{left.values[e]}), Vec(right[left.others[e] * width]), total);
  }
  return in_lane(total, 0);
}

}  // namespace

void list_events(const Events& events, PackedLists out) {
  std::vector<std::int64_t> bounds(events.n_items + 1);
  Buffer<Code> users(events.count);
  Buffer<float> strengths(events.count);
  const PackedLists by_item{bounds.data(), events.n_items, users.data(), strengths.data()};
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

void transpose(const RatingLists& lists, PackedLists out) {
  const Index total = lists.n_entries();
  Team team(kSortNanoseconds * static_cast<double>(total));
  sort_into(out, total, team, [&](Index part, Index n_parts, auto take) {
    // A list belongs to the part in which its first entry falls.
    const Index size = ceil_div(total, n_parts);
    for (Index j = 0, passed = 0; j < lists.count && passed < (part + 1) * size; ++j) {
      const Index start = lists.starts[j], end = lists.ends[j];
      if (passed >= part * size) {
        if (passed / kBatch != (passed + end - start) / kBatch) team.poll();
        for (Index e = start; e < end; ++e) take(lists.others[e], static_cast<Code>(j), lists.values[e]);
      }
      passed += end - start;
    }
  });
}

template <class T>
void multiply_lists(const RatingLists& left, const RatingLists& right, Index width, bool upper, T* out) {
  const double mean_length = static_cast<double>(right.n_entries()) / static_cast<double>(right.count + 1);
  Team team(static_cast<double>(left.n_entries()) * mean_length + static_cast<double>(left.count * width));
  std::vector<Buffer<double>> scratch(team.size(), Buffer<double>(width));
  team.run(left.count, [&](Index j, int worker) {
    double* const sums = scratch[worker].data();
    const Index lowest = upper ? j : 0;
    for (Index e = left.starts[j]; e < left.ends[j]; ++e) {
      if (e % kBatch == 0) team.poll();
      const double value = left.values[e];
      const Index start = right.starts[left.others[e]];
      for (Index f = right.ends[left.others[e]]; f-- > start && right.others[f] >= lowest;) {
        sums[right.others[f]] += value * right.values[f];
      }
    }
    for (Index i = 0; i < width; ++i) out[j * width + i] = static_cast<T>(std::exchange(sums[i], 0.0));
  });
}

template <class T>
void multiply_dense(const RatingLists& left, const T* right, Index width, T* out) {
  constexpr Index kLanes = simd::Vec<T>::kLanes, kStrip = kStripVectors * kLanes;
  const Index n_groups = ceil_div(left.count, kStripLists);
  Team team(static_cast<double>(left.n_entries()) * (1 + 0.1 * static_cast<double>(width)));
  team.run(ceil_div(width, kStrip) * n_groups, [&](Index task, int) {
    const Index first = task % n_groups * kStripLists, start = task / n_groups * kStrip;
    const Index end = std::min(start + kStrip, width);
    for (Index j = first; j < std::min(first + kStripLists, left.count); ++j) {
      if (left.ends[j] - left.starts[j] > kBatch) team.poll();
      T* const row = out + j * width;
      Index i = start;
      for (; i + kStrip <= end; i += kStrip) add_rows<kStripVectors>(left, j, right + i, width, row + i);
      for (; i + kStrip / 2 <= end; i += kStrip / 2) {
        add_rows<kStripVectors / 2>(left, j, right + i, width, row + i);
      }
      for (; i + kLanes <= end; i += kLanes) add_rows<1>(left, j, right + i, width, row + i);
      for (; i < end; ++i) row[i] = add_cells(left, j, right + i, width);
    }
  });
}

template <class T>
void quadratic_forms(const RatingLists& lists, const T* a, Index width, double* out) {
  Team team(kSortNanoseconds * static_cast<double>(lists.n_entries()));
  team.run(ceil_div(lists.count, kFormLists), [&](Index task, int) {
    for (Index j = task * kFormLists; j < std::min((task + 1) * kFormLists, lists.count); ++j) {
      double total = 0;
      for (Index e = lists.starts[j]; e < lists.ends[j]; ++e) {
        if (e % kBatch == 0) team.poll();
        const T* const row = a + lists.others[e] * width;
        double half = 0.5 * row[lists.others[e]] * lists.values[e];
        for (Index f = lists.starts[j]; f < e; ++f) half += double{row[lists.others[f]]} * lists.values[f];
        total += 2 * half * lists.values[e];
      }
      out[j] = total;
    }
  });
}

template void quadratic_forms(const RatingLists&, const float*, Index, double*);
template void quadratic_forms(const RatingLists&, const double*, Index, double*);
template void multiply_lists(const RatingLists&, const RatingLists&, Index, bool, float*);
template void multiply_lists(const RatingLists&, const RatingLists&, Index, bool, double*);
template void multiply_dense(const RatingLists&, const float*, Index, float*);
template void multiply_dense(const RatingLists&, const double*, Index, double*);

}  // namespace fastls::factorization
