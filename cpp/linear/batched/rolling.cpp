// One fit for each window, from sums that hold only that window's rows: nothing is ever subtracted.
//
// The positions are cut into tiles, and each lane takes the windows that end in one tile. Such a window is
//
//   a tail of earlier rows  +  the middle, which is common to all of them  +  a head of the tile itself.
//
// One pass backwards stores every tail joined to the middle, and one pass forwards joins each to its head.
// Where weights decay, all three have those of the tile's first position, and their sum is scaled at the end.
#include "linear/batched/hard_fits.hpp"
#include "linear/batched/lanes/ranges.hpp"
#include "linear/batched/many.hpp"
#include "runtime/memory.hpp"

namespace fastls::lanes {
namespace {

// A tile's tails should stay in the second-level cache, and must stay within the larger size. Longer tiles
// add rounding, and shorter ones spend their time on the middle.
constexpr double kTailBytes = 600e3, kMostTailBytes = 64e6;
constexpr Index kLongestTile = 256, kShortTile = 64, kShortestTile = 2;
// The most half-lives within a tile, which bounds the growth of its weights.
constexpr double kMostTileAge = 64;
// About how many products the windows of a task have: enough tiles to sort into batches of like length.
constexpr Index kProductsInTask = 200'000;

// The windows that end at the positions first … first + count − 1. Their tails have up to `depth` rows.
struct Tile {
  Index first = 0, count = 0, depth = 0;
};

class Tiling {
 public:
  Tiling(Shape shape, const Windows& windows) : windows_(windows) {
    const double bytes = LaneMoments<Doubles>::bytes(shape);
    const Index cached = std::clamp(static_cast<Index>(kTailBytes / bytes), kShortTile, kLongestTile);
    length = std::clamp(static_cast<Index>(kMostTailBytes / bytes), kShortestTile,
                        cached / kShortTile * kShortTile);
    length = std::min(length, windows.longest());
    in_task_ = ceil_div(ceil_div(kProductsInTask, shape.products() + 16), length * kLanes) * length * kLanes;
  }

  Index tasks() const { return ceil_div(windows_.count(), in_task_); }

  // The task's tiles, from the longest to the shortest.
  std::vector<Tile> cut(Index task) const {
    constexpr Index kAlignment = BlockTree<Doubles>::kAlignment;
    std::vector<Tile> tiles;
    for (Index first = task * in_task_, last = std::min(windows_.count(), first + in_task_); first < last;) {
      Index limit = first + length;
      if (length >= kAlignment && first - windows_.start(first) >= length) limit -= limit % kAlignment;
      // Every window must hold the tile's first row, and no tail may be longer than a tile.
      const Index latest = std::min(first, windows_.start(first) + length - 1);
      Index end = first + 1;
      for (Index past = std::min(limit, last); end < past;) {
        const Index i = (end + past) / 2;
        const bool fits =
            windows_.start(i) <= latest && !(windows_.decay() && windows_.age(first, i) > kMostTileAge);
        fits ? end = i + 1 : past = i;
      }
      tiles.push_back({first, end - first, windows_.start(end - 1) - windows_.start(first)});
      first = end;
    }
    const auto longer = [](const Tile& a, const Tile& b) { return a.count > b.count; };
    if (!std::is_sorted(tiles.begin(), tiles.end(), longer))
      std::stable_sort(tiles.begin(), tiles.end(), longer);
    return tiles;
  }

  Index length;  // The most windows in a tile.

 private:
  const Windows& windows_;
  Index in_task_;
};

template <class T>
class WindowWorker {
 public:
  WindowWorker(const ManyFits& job, const Windows& windows, const BlockTree<T>& tree, Index length,
               Team& team)
      : job_(job),
        windows_(windows),
        tree_(tree),
        team_(team),
        summer_(job, windows),
        solver_(job, team),
        head_(Shape(job.rows)),
        whole_(head_),
        tails_(length, head_) {}

  // In float64 it writes every fit, and keeps the tiles in which some are left without a rank. In
  // double-double it writes those fits.
  void fit(std::vector<Tile>& tiles) {
    std::vector<Tile> unsettled;
    for (std::size_t first = 0; first < tiles.size(); first += kLanes) {
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        tiles_[lane] = first + lane < tiles.size() ? tiles[first + lane] : Tile();
        settled_[lane] = true;
      }
      store_tails();
      join_heads();
      for (int lane = 0; lane < kLanes; ++lane) {
        if (!settled_[lane]) unsettled.push_back(tiles_[lane]);
      }
      team_.poll();
    }
    tiles = std::move(unsettled);
  }

 private:
  static constexpr Index kSteps = Summer<T>::kSteps, kSlots = LaneSolver<T>::kSlots;

  // tails_[d] gets the middle and the d rows before it.
  void store_tails() {
    // The oldest rows' share of the mean is subnormal, and so slow, but far too small to matter.
    [[maybe_unused]] std::optional<simd::FlushSubnormals> flush;
    if (windows_.decay()) flush.emplace();
    Range middles[kLanes], tails[kLanes];
    Index deepest = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const Tile& tile = tiles_[lane];
      const Index top = tops_[lane] = windows_.start(tile.first) + tile.depth;
      middles[lane] = {top, tile.first, tile.first};
      tails[lane] = {top - tile.depth, top, tile.first};
      deepest = std::max(deepest, tile.depth);
    }
    tree_.sum(middles, summer_, whole_, tails_[0], team_);
    for (Index done = 0; done < deepest; done += kSteps) {
      const Index steps = std::min(kSteps, deepest - done);
      summer_.read(tails, tops_, -done - steps, steps);
      for (Index s = 0; s < steps; ++s)
        summer_.add_row(tails_[done + s], steps - 1 - s, tails_[done + s + 1]);
    }
  }

  void join_heads() {
    Range heads[kLanes];
    Index firsts[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index first = firsts[lane] = tiles_[lane].first;
      heads[lane] = {first, first + tiles_[lane].count, first};
    }
    head_.clear();
    for (Index done = 0; done < tiles_[0].count; done += kSteps) {
      const Index steps = std::min(kSteps, tiles_[0].count - done);
      summer_.read(heads, firsts, done, steps);
      for (Index step = 0; step < steps; ++step) {
        summer_.add_row(head_, step, head_);
        fit_windows(done + step, step);
      }
    }
  }

  // The tails of the windows that end at row r of their tiles.
  const LaneMoments<T>& tails_at(Index r) {
    Index depths[kLanes] = {}, deepest = 0;
    for (int lane = 0; lane < kLanes && r < tiles_[lane].count; ++lane) {
      depths[lane] = tops_[lane] - windows_.start(tiles_[lane].first + r);
      deepest = std::max(deepest, depths[lane]);
    }
    // Past its own depth a lane's tail stays as it is.
    bool alike = true;
    for (int lane = 0; lane < kLanes && r < tiles_[lane].count; ++lane) {
      alike &= depths[lane] == std::min(deepest, tiles_[lane].depth);
    }
    if (alike) return tails_[deepest];
    for (int lane = 0; lane < kLanes; ++lane) whole_.copy_lane(lane, tails_[depths[lane]], lane);
    return whole_;
  }

  void solve(Index r, Index step, Index slot) {
    summer_.join(tails_at(r), head_, whole_);
    if (windows_.decay()) summer_.scale(whole_, Doubles(kDecayScale) / summer_.factor(step));
    solver_.solve(whole_, slot);
  }

  void fit_windows(Index r, Index step) {
    if constexpr (std::is_same_v<T, DoubleDoubles>) {
      bool solved = false;
      for (int lane = 0; lane < kLanes && r < tiles_[lane].count; ++lane) {
        const Index i = tiles_[lane].first + r;
        const RowList own = windows_.rows(i, i + 1);
        if (job_.out.rank[own[0]] != kDoubtful) continue;
        if (!std::exchange(solved, true)) solve(r, step, 0);
        if (!solver_.write(lane, own)) fit_from_lane(job_, whole_, lane, window_at(windows_, i), team_);
      }
    } else {
      const Index slot = r % kSlots;
      solve(r, step, slot);
      if (slot < kSlots - 1 && r < tiles_[0].count - 1) return;
      for (int lane = 0; lane < kLanes; ++lane) {
        const Tile& tile = tiles_[lane];
        const RowList all = windows_.rows(tile.first, tile.first + tile.count);
        settled_[lane] &= solver_.write(lane, all.part(r - slot, slot + 1));
      }
    }
  }

  const ManyFits& job_;
  const Windows& windows_;
  const BlockTree<T>& tree_;
  Team& team_;
  RangeSummer<T> summer_;
  LaneSolver<T> solver_;
  LaneMoments<T> head_, whole_;
  std::vector<LaneMoments<T>> tails_;

  // For each lane: its tile, where its middle starts, and whether all its fits have a rank.
  Tile tiles_[kLanes];
  Index tops_[kLanes];
  bool settled_[kLanes];
};

// `tiles` has a list for each task: float64 cuts them, and leaves those that double-double must fit.
template <class T>
void fit_tiles(const ManyFits& job, const Windows& windows, const Tiling& tiling,
               std::vector<std::vector<Tile>>& tiles, Team& team) {
  const Shape shape(job.rows);
  const double threads = static_cast<double>(std::min<Index>(team.size(), tiling.tasks()));
  require_memory(threads * (static_cast<double>(tiling.length + 2) * LaneMoments<T>::bytes(shape) +
                            LaneSolver<T>::bytes(shape)),
                 "the sums of the windows");
  const BlockTree<T> tree(job, windows, team);
  std::vector<std::optional<WindowWorker<T>>> workers(team.size());
  team.run(tiling.tasks(), [&](Index task, int id) {
    if (std::is_same_v<T, Doubles>) tiles[task] = tiling.cut(task);
    if (!workers[id]) workers[id].emplace(job, windows, tree, tiling.length, team);
    workers[id]->fit(tiles[task]);
  });
}

// Past the first number of features a window with fewer rows is cheaper by the dual. Past the second, a
// lane's factor leaves the cache, and summing each window anew costs less unless it has many rows for each
// feature.
bool suits_lanes(Index p, Index longest) {
  constexpr Index kAlwaysLanes = 32, kCachedLanes = 128, kRowsForEachFeature = 32;
  return p <= kAlwaysLanes || longest > (p <= kCachedLanes ? p : kRowsForEachFeature * p);
}

void fit_each_window(const ManyFits& job, const Windows& windows, Team& team) {
  if (!suits_lanes(job.rows.x.cols, windows.longest())) {
    return team.run(windows.count(), [&](Index i, int) { fit_from_rows(job, window_at(windows, i), team); });
  }
  const Tiling tiling(Shape(job.rows), windows);
  std::vector<std::vector<Tile>> tiles(tiling.tasks());
  fit_tiles<Doubles>(job, windows, tiling, tiles, team);
  if (std::any_of(tiles.begin(), tiles.end(), [](const std::vector<Tile>& left) { return !left.empty(); })) {
    fit_tiles<DoubleDoubles>(job, windows, tiling, tiles, team);
  }
}

}  // namespace
}  // namespace fastls::lanes

void fastls::fit_windows(ManyFits job, const WindowRule& rule) {
  const Index n = job.rows.count();
  Team team(5.0 * static_cast<double>(n) * static_cast<double>(lanes::Shape(job.rows).products()));
  const Windows windows(rule, n, team);
  if (windows.decay()) job.weight_scale = lanes::kDecayScale;
  for_target_sets(job, n, team, [&](const ManyFits& part, Team& threads) {
    lanes::fit_each_window(part, windows, threads);
  });
}
