// The moments of any range of positions, joined from sums that hold only its own rows.
#pragma once

#include "linear/batched/lanes/moments.hpp"
#include "linear/batched/rows/windows.hpp"

namespace fastls::lanes {

// The weight_scale of a job whose weights decay. It keeps the oldest rows' products clear of underflow.
inline constexpr double kDecayScale = 0x1p256;

// Positions first … end − 1, whose weights are those that they have at the position `present`.
struct Range {
  Index first = 0, end = 0, present = 0;
};

// A Summer that reads by position, and gives each row its weight for its age.
template <class T>
class RangeSummer : public Summer<T> {
 public:
  RangeSummer(const ManyFits& job, const Windows& windows)
      : Summer<T>(job), windows_(windows), factors_(Summer<T>::kSteps * kLanes, kDecayScale) {}

  // Step s of each lane takes the position origins[lane] + offset + s, if that lies in its range.
  void read(const Range* ranges, const Index* origins, Index offset, Index steps);
  // What the last read() multiplied this step's weights by, if they decay.
  Doubles factor(Index step) const { return Doubles::load(&factors_[step * kLanes]); }

  void add_ranges(const Range* ranges, LaneMoments<T>& sums, Team& team);

 private:
  const Windows& windows_;
  Buffer<double> factors_;
};

// The moments of every aligned run of 1, 2, 4 … blocks, of which a long range needs only a few.
template <class T>
class BlockTree {
 public:
  // Every block is a multiple of this long, so a range that ends on such a multiple is often cheaper.
  static constexpr Index kAlignment = 64;

  BlockTree(const ManyFits& job, const Windows& windows, Team& team);

  // sums ← the moments of each lane's range. `part` is scratch space.
  void sum(const Range* ranges, RangeSummer<T>& summer, LaneMoments<T>& part, LaneMoments<T>& sums,
           Team& team) const;

 private:
  static constexpr Index kNoNode = -1;
  Index last_of(Index level, Index node) const { return ((node + 1) << level) * block_ - 1; }
  // part ← a node of this level for each lane, as its weights are at that lane's `present`.
  void fetch(Index level, const Index* nodes, const Range* ranges, const Summer<T>& summer,
             LaneMoments<T>& part) const;

  const Windows& windows_;
  Index block_;
  // Node i of a level is lane i % kLanes of its entry i / kLanes, with the weights at its last position.
  std::vector<std::vector<LaneMoments<T>>> levels_;
};

extern template class RangeSummer<Doubles>;
extern template class RangeSummer<DoubleDoubles>;
extern template class BlockTree<Doubles>;
extern template class BlockTree<DoubleDoubles>;

}  // namespace fastls::lanes
