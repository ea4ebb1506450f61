// One fit for each group. Groups of like sizes share the lanes; a long or wide one goes to the Gram kernel.
#include <numeric>

#include "linear/batched/hard_fits.hpp"
#include "runtime/memory.hpp"

namespace fastls::lanes {
namespace {

// Lanes sum this many rows, and then at most as many such sums, which keeps the rounding to a few bits.
constexpr Index kGroupBlock = 256, kMostLaneRows = kGroupBlock * kGroupBlock;
// Past this many products (32 features), the moments leave the first-level cache and the Gram kernel wins.
constexpr Index kMostLaneProducts = 600;
// Rows between two polls, and the least that a task takes.
constexpr Index kRowsInPoll = Index{1} << 20, kRowsInGroupTask = 8192;

// Each group's rows, in their own order. Groups that lie in one piece each need no index.
class GroupIndex {
 public:
  GroupIndex(const std::int32_t* codes, Index n, Index groups, Team& team)
      : firsts_(groups), counts_(groups) {
    bool scattered = false;
    for (Index row = 0, next_poll = 0; row < n;) {
      if (row >= next_poll) {
        team.poll();
        next_poll = row + kRowsInPoll;
      }
      const Index first = row, code = codes[row];
      if (code < 0 || code >= groups) throw std::invalid_argument("a group's code is out of range");
      while (++row < n && codes[row] == code) continue;
      scattered |= counts_[code] > 0;
      firsts_[code] = first;
      counts_[code] += row - first;
    }
    if (!scattered) return;
    require_memory(8.0 * static_cast<double>(n), "the index of the groups");
    order_.resize(n);
    std::partial_sum(counts_.begin(), counts_.end(), firsts_.begin());
    for (Index row = n - 1; row >= 0; --row) {
      if (row % kRowsInPoll == 0) team.poll();
      order_[--firsts_[codes[row]]] = row;
    }
  }

  RowList operator[](Index group) const {
    return {order_.empty() ? nullptr : order_.data(), firsts_[group], counts_[group]};
  }

  // The groups from the longest to the shortest; those too long for the lanes come first, in any order.
  std::vector<Index> by_length() const {
    const Index cap = std::min(*std::max_element(counts_.begin(), counts_.end()), kMostLaneRows + 1);
    const auto bucket = [&](Index count) { return cap - std::min(count, cap); };
    std::vector<Index> places(cap + 2), groups(counts_.size());
    for (const Index count : counts_) ++places[bucket(count) + 1];
    std::partial_sum(places.begin(), places.end(), places.begin());
    for (std::size_t g = 0; g < counts_.size(); ++g)
      groups[places[bucket(counts_[g])]++] = static_cast<Index>(g);
    return groups;
  }

 private:
  std::vector<Index> firsts_, counts_;
  Buffer<Index> order_;
};

template <class T>
struct GroupWorker {
  explicit GroupWorker(const ManyFits& job)
      : summer(job), solver(job), block(Shape(job.rows)), total(block) {}

  // Leaves each list's moments in `total` and its solution in slot 0.
  void fit(const RowList* lists, Team& team) {
    Index longest = 0;
    for (int lane = 0; lane < kLanes; ++lane) longest = std::max(longest, lists[lane].count);
    total.clear();
    for (Index first = 0; first < longest; first += kGroupBlock) {
      LaneMoments<T>& sums = first == 0 ? total : block;
      if (first > 0) block.clear();
      for (Index at = first; at < std::min(longest, first + kGroupBlock); at += Summer<T>::kSteps) {
        const Index steps = std::min(Summer<T>::kSteps, longest - at);
        for (int lane = 0; lane < kLanes; ++lane) summer.read(lane, lists[lane].part(at, steps), 0, steps);
        summer.screen(steps);
        for (Index step = 0; step < steps; ++step) summer.add_row(sums, step, sums);
      }
      if (first == 0) continue;
      summer.join(total, block, total);
      team.poll();
    }
    solver.solve(total, 0);
  }

  Summer<T> summer;
  LaneSolver<T> solver;
  LaneMoments<T> block, total;
};

// Fits these groups, which fall in length, in the precision T.
template <class T>
void fit_in_lanes(const ManyFits& job, const GroupIndex& index, const std::vector<Index>& groups,
                  Team& team) {
  const Index count = static_cast<Index>(groups.size());
  std::vector<Index> bounds{0};
  for (Index first = 0, rows = 0; first < count; first += kLanes) {
    // A solve costs about as much as a few rows.
    rows += kLanes * (index[groups[first]].count + 8);
    if (rows < kRowsInGroupTask && first + kLanes < count) continue;
    bounds.push_back(std::min(first + kLanes, count));
    rows = 0;
  }
  std::vector<std::optional<GroupWorker<T>>> workers(team.size());
  team.run(static_cast<Index>(bounds.size()) - 1, [&](Index task, int id) {
    GroupWorker<T>& worker = workers[id] ? *workers[id] : workers[id].emplace(job);
    for (Index first = bounds[task]; first < bounds[task + 1]; first += kLanes) {
      const int used = static_cast<int>(std::min<Index>(kLanes, count - first));
      RowList lists[kLanes] = {};
      for (int lane = 0; lane < used; ++lane) lists[lane] = index[groups[first + lane]];
      worker.fit(lists, team);
      for (int lane = 0; lane < used; ++lane) {
        if constexpr (std::is_same_v<T, DoubleDoubles>) {
          settle(job, worker.solver, worker.total, lane, lists[lane], groups[first + lane], team);
        } else {
          worker.solver.write(lane, 1, groups[first + lane]);
        }
      }
    }
  });
}

void fit_each_group(const ManyFits& job, const std::int32_t* codes, Index count) {
  const Shape shape(job.rows);
  // The Ladder takes tens of microseconds for a hard fit, so even a few hundred groups may need the threads.
  Team team(static_cast<double>(job.rows.count() + 100 * count) * static_cast<double>(shape.products()) / 2);
  require_memory(24.0 * static_cast<double>(count), "the index of the groups");
  const GroupIndex index(codes, job.rows.count(), count, team);
  std::vector<Index> groups = index.by_length();

  const auto fits_lanes = [&](Index g) {
    return index[g].count <= kMostLaneRows && shape.products() <= kMostLaneProducts;
  };
  const auto large = std::find_if(groups.begin(), groups.end(), fits_lanes);
  team.run(large - groups.begin(),
           [&](Index i, int) { fit_from_rows(job, index[groups[i]], groups[i], team); });
  groups.erase(groups.begin(), large);

  fit_in_lanes<Doubles>(job, index, groups, team);
  const auto done = [&](Index g) { return job.out.rank[g] >= 0; };
  groups.erase(std::remove_if(groups.begin(), groups.end(), done), groups.end());
  fit_in_lanes<DoubleDoubles>(job, index, groups, team);
}

}  // namespace
}  // namespace fastls::lanes

void fastls::fit_groups(const ManyFits& job, const std::int32_t* codes, Index groups) {
  lanes::fit_each_group(job, codes, groups);
}
