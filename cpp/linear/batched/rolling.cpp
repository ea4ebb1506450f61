// One fit for each window, from sums that hold only that window's rows: nothing is ever subtracted.
//
// The rows are cut into tiles, and each lane takes the windows that end in one tile. Such a window is
//
//   a tail of earlier rows  +  the middle: whole tiles, common to all of them  +  a head of the tile itself.
//
// One pass backwards stores every tail joined to the middle, and one pass forwards joins each to its head.
#include <atomic>

#include "linear/batched/hard_fits.hpp"
#include "runtime/memory.hpp"

namespace fastls::lanes {
namespace {

// A tile's tails should stay in the second-level cache. Longer tiles add rounding; shorter ones make the
// table of middles larger than the fits.
constexpr double kTailBytes = 600e3;
constexpr Index kLongestTile = 256, kShortestTile = 64;
// The fewest windows that a task takes.
constexpr Index kWindowsInTask = 2048;

// A batch is kLanes tiles in a row.
struct Tiling {
  Tiling(const Rows& rows, Index length) : n(rows.count()), window(std::min(length, n)) {
    const double cached = kTailBytes / LaneMoments<Doubles>::bytes(Shape(rows));
    tile = window / ceil_div(window, std::clamp(static_cast<Index>(cached), kShortestTile, kLongestTile));
    middle_tiles = window / tile - 1;
    batches = ceil_div(n, tile * kLanes);
  }

  Index first_row(Index batch, int lane) const { return (batch * kLanes + lane) * tile; }

  template <class Visit>
  void for_batches(Team& team, Visit visit) const {
    const Index in_task = ceil_div(kWindowsInTask, tile * kLanes);
    team.run(ceil_div(batches, in_task), [&](Index task, int worker) {
      for (Index b = task * in_task; b < std::min(batches, (task + 1) * in_task); ++b) visit(b, worker);
    });
  }

  Index n, window, tile, middle_tiles, batches;
};

template <class T>
class WindowWorker {
 public:
  WindowWorker(const ManyFits& job, const Tiling& tiling, Team& team)
      : job_(job),
        tiling_(tiling),
        team_(team),
        summer_(job),
        solver_(job),
        head_(Shape(job.rows)),
        whole_(head_),
        tails_(tiling.tile, head_) {}

  // Adds to each lane the tile before its own.
  void add_previous_tiles(Index batch, LaneMoments<T>& sums) {
    for (Index done = 0; done < tiling_.tile; done += kSteps) {
      const Index steps = read(batch, done - tiling_.tile, tiling_.tile - done);
      for (Index step = 0; step < steps; ++step) summer_.add_row(sums, step, sums);
    }
  }

  // In float64 it writes every fit, and in double-double those that float64 left without a rank.
  void fit(Index batch, const LaneMoments<T>* middle) {
    store_tails(batch, middle);
    head_.clear();
    for (Index done = 0; done < tiling_.tile; done += kSteps) {
      const Index steps = read(batch, done, tiling_.tile - done);
      for (Index step = 0; step < steps; ++step) {
        summer_.add_row(head_, step, head_);
        fit_window(batch, done + step);
      }
    }
  }

 private:
  static constexpr Index kSteps = Summer<T>::kSteps, kSlots = LaneSolver<T>::kSlots;
  // With more products than this (60 features), a few solves take as long as a poll's interval allows.
  static constexpr std::size_t kPolledProducts = 2000;

  // Reads at most `most` rows from `offset` past each tile's start, and returns how many.
  Index read(Index batch, Index offset, Index most) {
    const Index steps = std::min(most, kSteps);
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index first = tiling_.first_row(batch, lane) + offset,
                  before = std::clamp<Index>(-first, 0, steps);
      const Index count = std::clamp<Index>(tiling_.n - first - before, 0, steps - before);
      summer_.read(lane, {nullptr, first + before, count}, before, steps);
    }
    summer_.screen(steps);
    poll_if_wide();
    return steps;
  }

  void poll_if_wide() {
    if (head_.products.size() > kPolledProducts) team_.poll();
  }

  // tails_[r] gets the rows before the tile that the window ending at its row r holds.
  void store_tails(Index batch, const LaneMoments<T>* middle) {
    const Index last = tiling_.tile - 1;
    tails_[last].clear();
    if (middle) tails_[last] = *middle;
    // Row r of the tails is the first of the window that ends at row r of the tile.
    for (Index end = tiling_.window - 1 - tiling_.middle_tiles * tiling_.tile; end > 0; end -= kSteps) {
      const Index first = std::max<Index>(end - kSteps, 0);
      read(batch, first + 1 - tiling_.window, end - first);
      for (Index r = end - 1; r >= first; --r) {
        summer_.add_row(tails_[std::min(r + 1, last)], r - first, tails_[std::min(r, last)]);
      }
    }
  }

  void fit_window(Index batch, Index r) {
    poll_if_wide();
    if constexpr (std::is_same_v<T, DoubleDoubles>) {
      bool solved = false;
      for (int lane = 0; lane < kLanes; ++lane) {
        const Index row = tiling_.first_row(batch, lane) + r, count = std::min(row + 1, tiling_.window);
        if (row >= tiling_.n || job_.out.rank[row] >= 0) continue;
        if (!std::exchange(solved, true)) solve(r, 0);
        settle(job_, solver_, whole_, lane, {nullptr, row + 1 - count, count}, row, team_);
      }
    } else {
      const Index slot = r % kSlots;
      solve(r, slot);
      if (slot < kSlots - 1 && r < tiling_.tile - 1) return;
      for (int lane = 0; lane < kLanes; ++lane) {
        const Index first = tiling_.first_row(batch, lane) + r - slot;
        if (first < tiling_.n) solver_.write(lane, std::min(slot + 1, tiling_.n - first), first);
      }
    }
  }

  void solve(Index r, Index slot) {
    summer_.join(tails_[r], head_, whole_);
    solver_.solve(whole_, slot);
  }

  const ManyFits& job_;
  const Tiling& tiling_;
  Team& team_;
  Summer<T> summer_;
  LaneSolver<T> solver_;
  LaneMoments<T> head_, whole_;
  std::vector<LaneMoments<T>> tails_;
};

// Turns the moments of each tile into those of the `count` tiles up to it, by the binary digits of `count`.
// That is at most 2 log₂(count) joins for a tile's hundreds of windows.
template <class T>
void join_runs(const ManyFits& job, std::vector<LaneMoments<T>>& runs, Index count, Team& team) {
  const std::vector<LaneMoments<T>> tiles = runs;
  const LaneMoments<T> empty(Shape(job.rows));
  LaneMoments<T> earlier = empty;
  Summer<T> summer(job);
  // runs[t] ← runs[t − back] + later[t]. Going backwards leaves what is still needed as it was.
  const auto extend = [&](Index back, const std::vector<LaneMoments<T>>& later) {
    for (Index b = static_cast<Index>(runs.size()) - 1; b >= 0; --b) {
      team.poll();
      const Index high = b - back / kLanes;
      earlier.splice(high > 0 ? runs[high - 1] : empty, high >= 0 ? runs[high] : empty,
                     static_cast<int>(back % kLanes));
      summer.join(earlier, later[b], runs[b]);
    }
  };
  for (int digit = std::ilogb(static_cast<double>(count)) - 1; digit >= 0; --digit) {
    extend(count >> (digit + 1), runs);
    if ((count >> digit) % 2 == 1) extend(1, tiles);
  }
}

// Returns whether any fit is left without a rank.
template <class T>
bool fit_tiles(const ManyFits& job, const Tiling& tiling, Team& team) {
  const Shape shape(job.rows);
  const Index tabled = tiling.middle_tiles > 0 ? tiling.batches : 0;
  const double threads = static_cast<double>(std::min<Index>(team.size(), tiling.batches));
  require_memory((threads * static_cast<double>(tiling.tile + 2) + 2 * static_cast<double>(tabled)) *
                         LaneMoments<T>::bytes(shape) +
                     threads * LaneSolver<T>::bytes(shape),
                 "the sums of the windows");
  std::vector<std::optional<WindowWorker<T>>> workers(team.size());
  const auto worker = [&](int id) -> WindowWorker<T>& {
    return workers[id] ? *workers[id] : workers[id].emplace(job, tiling, team);
  };

  std::vector<LaneMoments<T>> middles(tabled, LaneMoments<T>(shape));
  if (tabled > 0) {
    tiling.for_batches(team,
                       [&](Index batch, int id) { worker(id).add_previous_tiles(batch, middles[batch]); });
    join_runs(job, middles, tiling.middle_tiles, team);
  }
  std::atomic<bool> unsettled{false};
  tiling.for_batches(team, [&](Index batch, int id) {
    const auto lacks_ranks = [&] {
      const std::int64_t* const rank = job.out.rank;
      return std::any_of(rank + tiling.first_row(batch, 0),
                         rank + std::min(tiling.first_row(batch + 1, 0), tiling.n),
                         [](std::int64_t value) { return value < 0; });
    };
    if (std::is_same_v<T, DoubleDoubles> && !lacks_ranks()) return;
    worker(id).fit(batch, tabled > 0 ? &middles[batch] : nullptr);
    if (lacks_ranks()) unsettled = true;
  });
  return unsettled;
}

}  // namespace
}  // namespace fastls::lanes

void fastls::fit_windows(const ManyFits& job, Index window) {
  const lanes::Tiling tiling(job.rows, window);
  Team team(5.0 * static_cast<double>(tiling.n) * static_cast<double>(lanes::Shape(job.rows).products()));
  if (lanes::fit_tiles<simd::Doubles>(job, tiling, team))
    lanes::fit_tiles<lanes::DoubleDoubles>(job, tiling, team);
}
