#include "linear/batched/lanes/ranges.hpp"

#include "runtime/memory.hpp"

namespace fastls::lanes {
namespace {

// A range of up to this many blocks is summed from its rows.
constexpr Index kBlocksFromRows = 4;
// With more products than this (60 features), 32 rows take long enough for a poll.
constexpr std::size_t kPolledProducts = 2000;
constexpr Index kNodesInTask = 64;

// The square root of a weight, which unlike the weight never underflows within a window.
double root_weight(double age) { return std::exp2(-0.5 * age); }

}  // namespace

template <class T>
void RangeSummer<T>::read(const Range* ranges, const Index* origins, Index offset, Index steps) {
  static_assert(kDecayScale == 0x1p128 * 0x1p128);
  for (int lane = 0; lane < kLanes; ++lane) {
    const Range& range = ranges[lane];
    const Index origin = origins[lane] + offset, first = std::clamp(range.first, origin, origin + steps),
                end = std::clamp(range.end, first, origin + steps);
    Summer<T>::read(lane, windows_.rows(first, end), first - origin, steps);
    for (Index i = first; windows_.decay() && i < end; ++i) {
      const double age = i < range.present ? windows_.age(i, range.present) : -windows_.age(range.present, i);
      const double root = root_weight(age) * 0x1p128;
      factors_[(i - origin) * kLanes + lane] = root * root;
    }
  }
  this->screen(steps);
  for (Index step = 0; windows_.decay() && step < steps; ++step) this->weigh(step, factor(step));
}

template <class T>
void RangeSummer<T>::add_ranges(const Range* ranges, LaneMoments<T>& sums, Team& team) {
  Index origins[kLanes], longest = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    origins[lane] = ranges[lane].first;
    longest = std::max(longest, ranges[lane].end - ranges[lane].first);
  }
  for (Index done = 0; done < longest; done += Summer<T>::kSteps) {
    const Index steps = std::min(Summer<T>::kSteps, longest - done);
    read(ranges, origins, done, steps);
    for (Index step = 0; step < steps; ++step) this->add_row(sums, step, sums);
    if (sums.products.size() > kPolledProducts) team.poll();
  }
}

// A block is longer than a row is wide, which keeps the tree smaller than the fits.
template <class T>
BlockTree<T>::BlockTree(const ManyFits& job, const Windows& windows, Team& team)
    : windows_(windows), block_(ceil_div(job.rows.x.cols, kAlignment) * kAlignment) {
  if (windows.longest() <= kBlocksFromRows * block_) return;
  const Shape shape(job.rows);
  const Index blocks = windows.count() / block_;
  require_memory(2 * LaneMoments<T>::bytes(shape) * static_cast<double>(blocks / kLanes + 8),
                 "the sums of the windows");
  struct Worker {
    RangeSummer<T> summer;
    LaneMoments<T> part;
  };
  std::vector<std::optional<Worker>> workers(team.size());
  for (Index level = 0; block_ << level <= windows.longest(); ++level) {
    const Index nodes = blocks >> level;
    levels_.emplace_back(ceil_div(nodes, kLanes), LaneMoments<T>(shape));
    team.run(ceil_div(nodes, kNodesInTask), [&](Index task, int id) {
      if (!workers[id]) workers[id].emplace(Worker{{job, windows}, LaneMoments<T>(shape)});
      auto& [summer, part] = *workers[id];
      const Index end = std::min(nodes, (task + 1) * kNodesInTask);
      for (Index first = task * kNodesInTask; first < end; first += kLanes) {
        LaneMoments<T>& sums = levels_[level][first / kLanes];
        Range ranges[kLanes];
        for (int lane = 0; lane < kLanes && first + lane < end; ++lane) {
          const Index last = last_of(level, first + lane);
          ranges[lane] = {last + 1 - (block_ << level), last + 1, last};
        }
        if (level == 0) summer.add_ranges(ranges, sums, team);
        for (Index half = 0; level > 0 && half < 2; ++half) {
          Index halves[kLanes];
          for (int lane = 0; lane < kLanes; ++lane) {
            halves[lane] = first + lane < end ? 2 * (first + lane) + half : kNoNode;
          }
          fetch(level - 1, halves, ranges, summer, part);
          summer.join(sums, part, sums);
        }
      }
    });
  }
}

template <class T>
void BlockTree<T>::fetch(Index level, const Index* nodes, const Range* ranges, const Summer<T>& summer,
                         LaneMoments<T>& part) const {
  double roots[kLanes] = {};
  part.clear();
  for (int lane = 0; lane < kLanes; ++lane) {
    const Index node = nodes[lane];
    if (node == kNoNode) continue;
    part.copy_lane(lane, levels_[level][node / kLanes], static_cast<int>(node % kLanes));
    if (windows_.decay()) roots[lane] = root_weight(windows_.age(last_of(level, node), ranges[lane].present));
  }
  for (int twice = 0; windows_.decay() && twice < 2; ++twice) summer.scale(part, Doubles::load(roots));
}

template <class T>
void BlockTree<T>::sum(const Range* ranges, RangeSummer<T>& summer, LaneMoments<T>& part,
                       LaneMoments<T>& sums, Team& team) const {
  // Each range is some rows, the blocks low … high − 1, and some more rows.
  Range before[kLanes], after[kLanes];
  Index low[kLanes] = {}, high[kLanes] = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    const Range& range = ranges[lane];
    before[lane] = range;
    if (range.end - range.first <= kBlocksFromRows * block_) continue;
    low[lane] = ceil_div(range.first, block_);
    high[lane] = range.end / block_;
    before[lane].end = low[lane] * block_;
    after[lane] = {high[lane] * block_, range.end, range.present};
  }
  sums.clear();
  summer.add_ranges(before, sums, team);
  summer.add_ranges(after, sums, team);
  for (Index level = 0; level < static_cast<Index>(levels_.size()); ++level) {
    // A block whose partner lies outside the range is taken now, and the pairs are left to the next level.
    Index ends[2][kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      ends[0][lane] = low[lane] < high[lane] && low[lane] % 2 == 1 ? low[lane]++ : kNoNode;
      ends[1][lane] = low[lane] < high[lane] && high[lane] % 2 == 1 ? --high[lane] : kNoNode;
      low[lane] /= 2;
      high[lane] /= 2;
    }
    for (const Index* const nodes : ends) {
      if (*std::max_element(nodes, nodes + kLanes) == kNoNode) continue;
      fetch(level, nodes, ranges, summer, part);
      summer.join(sums, part, sums);
    }
  }
}

template class RangeSummer<Doubles>;
template class RangeSummer<DoubleDoubles>;
template class BlockTree<Doubles>;
template class BlockTree<DoubleDoubles>;

}  // namespace fastls::lanes
