// Which rows each window holds, and how much they weigh.
#pragma once

#include "linear/batched/rows/lists.hpp"

namespace fastls {

// A window ends at its own row, and holds the earlier rows of the same entity that keep within every limit.
struct WindowRule {
  Index rows = 1;                       // The most rows.
  const std::int64_t* times = nullptr;  // One for each row, if any.
  std::uint64_t span = 0;               // Unless it is zero, a row is less than this much earlier.
  double halflife = 0;                  // Unless it is zero, a row's weight halves in this many rows …
  bool halflife_is_span = false;        // … or units of time.
  const std::int32_t* entities = nullptr;
  Index entity_count = 0;
};

// The rows stand entity by entity, and a position is a place in that order. The window that ends at position
// i starts at start(i), which never falls as i rises.
class Windows {
 public:
  // After this many half-lives a weight is zero in float64, so the row leaves its window.
  static constexpr double kLastAge = 1075;

  // Throws std::invalid_argument if an entity's times go backwards.
  Windows(const WindowRule& rule, Index n, Team& team);

  Index count() const { return n_; }
  Index start(Index i) const { return starts_.empty() ? std::max<Index>(i + 1 - rows_, 0) : starts_[i]; }
  Index longest() const { return longest_; }

  // Those at the positions first … end − 1.
  RowList rows(Index first, Index end) const { return {order_, first, end - first}; }

  bool decay() const { return halflife_ > 0; }
  // The half-lives from position `earlier` to `later`, within one entity.
  double age(Index earlier, Index later) const {
    return static_cast<double>(halflife_is_span_ ? elapsed(earlier, later) : later - earlier) / halflife_;
  }

 private:
  std::uint64_t elapsed(Index earlier, Index later) const {
    return static_cast<std::uint64_t>(times_[later]) - static_cast<std::uint64_t>(times_[earlier]);
  }
  struct Findings;
  Findings find_starts(const std::int32_t* entities, Index first, Index end);

  Index n_, rows_, longest_ = 0;
  std::uint64_t span_;
  double halflife_;
  bool halflife_is_span_;
  std::optional<GroupIndex> entities_;
  const Index* order_ = nullptr;
  const std::int64_t* times_;  // By position.
  Buffer<std::int64_t> ordered_times_;
  Buffer<Index> starts_;
};

}  // namespace fastls
