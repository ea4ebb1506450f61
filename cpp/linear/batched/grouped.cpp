// One fit for each group. Groups of like sizes share the lanes; a long or wide one is fitted alone.
#include "linear/batched/hard_fits.hpp"
#include "linear/batched/many.hpp"

namespace fastls::lanes {
namespace {

// Lanes sum this many rows, and then at most as many such sums, which keeps the rounding to a few bits.
constexpr Index kGroupBlock = 256, kMostLaneRows = kGroupBlock * kGroupBlock;
// Past this many products (32 features), the moments leave the first-level cache and the Gram kernel wins.
constexpr Index kMostLaneProducts = 600;
// The fewest rows that a task takes.
constexpr Index kRowsInGroupTask = 8192;

template <class T>
struct GroupWorker {
  GroupWorker(const ManyFits& job, Team& team)
      : summer(job), solver(job, team), block(Shape(job.rows)), total(block) {}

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
    GroupWorker<T>& worker = workers[id] ? *workers[id] : workers[id].emplace(job, team);
    for (Index first = bounds[task]; first < bounds[task + 1]; first += kLanes) {
      const int used = static_cast<int>(std::min<Index>(kLanes, count - first));
      RowList lists[kLanes] = {};
      for (int lane = 0; lane < used; ++lane) lists[lane] = index[groups[first + lane]];
      worker.fit(lists, team);
      for (int lane = 0; lane < used; ++lane) {
        const OneFit fit{groups[first + lane], lists[lane]};
        if (worker.solver.write(lane, {nullptr, fit.place, 1})) continue;
        if constexpr (std::is_same_v<T, DoubleDoubles>) fit_from_lane(job, worker.total, lane, fit, team);
      }
    }
  });
}

void fit_each_group(const ManyFits& job, const GroupIndex& index, std::vector<Index> groups, Team& team) {
  const Shape shape(job.rows);
  const auto fits_lanes = [&](Index g) {
    return index[g].count <= kMostLaneRows && shape.products() <= kMostLaneProducts;
  };
  const auto large = std::find_if(groups.begin(), groups.end(), fits_lanes);
  team.run(large - groups.begin(),
           [&](Index i, int) { fit_from_rows(job, {groups[i], index[groups[i]]}, team); });
  groups.erase(groups.begin(), large);

  fit_in_lanes<Doubles>(job, index, groups, team);
  const auto done = [&](Index g) { return job.out.rank[g] != kDoubtful; };
  groups.erase(std::remove_if(groups.begin(), groups.end(), done), groups.end());
  fit_in_lanes<DoubleDoubles>(job, index, groups, team);
}

}  // namespace
}  // namespace fastls::lanes

void fastls::fit_groups(const ManyFits& job, const std::int32_t* codes, Index groups) {
  // The Ladder takes tens of microseconds for a hard fit, so even a few hundred groups may need the threads.
  const Index n = job.rows.count(), products = lanes::Shape(job.rows).products();
  Team team(static_cast<double>(n + 100 * groups) * static_cast<double>(products) / 2);
  const GroupIndex index(codes, n, groups, team);
  const std::vector<Index> by_length = index.by_length(lanes::kMostLaneRows);
  for_target_sets(job, groups, team, [&](const ManyFits& part, Team& threads) {
    lanes::fit_each_group(part, index, by_length, threads);
  });
}
