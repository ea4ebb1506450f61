#include "linear/batched/rows/windows.hpp"

#include <limits>
#include <string>

#include "runtime/memory.hpp"

namespace fastls {
namespace {

constexpr Index kPositionsInTask = 16384;
constexpr Index kNoRow = std::numeric_limits<Index>::max();

}  // namespace

struct Windows::Findings {
  Index longest = 0;
  // The first row whose time goes backwards, and the row before it in its entity.
  std::pair<Index, Index> backwards{kNoRow, kNoRow};
};

Windows::Windows(const WindowRule& rule, Index n, Team& team)
    : n_(n),
      rows_(std::min(rule.rows, n)),
      span_(rule.span),
      halflife_(rule.halflife),
      halflife_is_span_(rule.halflife_is_span),
      times_(rule.times) {
  if (const double reach = std::ceil(kLastAge * halflife_); decay() && reach < 0x1p63) {
    const auto limit = static_cast<std::uint64_t>(reach);
    if (halflife_is_span_) span_ = span_ == 0 ? limit : std::min(span_, limit);
    if (!halflife_is_span_) rows_ = std::min(rows_, static_cast<Index>(limit));
  }
  if (!rule.entities && !times_) {
    longest_ = rows_;
    return;
  }
  if (rule.entities) order_ = entities_.emplace(rule.entities, n, rule.entity_count, team).order();
  require_memory(16.0 * static_cast<double>(n), "the index of the windows");
  const auto in_parts = [&](auto visit) {
    team.run(ceil_div(n, kPositionsInTask), [&](Index task, int worker) {
      visit(task * kPositionsInTask, std::min(n, (task + 1) * kPositionsInTask), worker);
    });
  };
  if (times_ && order_) {
    ordered_times_.resize(n);
    in_parts([&](Index first, Index end, int) {
      for (Index i = first; i < end; ++i) ordered_times_[i] = rule.times[order_[i]];
    });
    times_ = ordered_times_.data();
  }

  starts_.resize(n);
  std::vector<Findings> found(team.size());
  const auto merge = [](Findings& into, Findings more) {
    into = {std::max(into.longest, more.longest), std::min(into.backwards, more.backwards)};
  };
  in_parts([&](Index first, Index end, int id) { merge(found[id], find_starts(rule.entities, first, end)); });
  for (const Findings& more : found) merge(found[0], more);
  longest_ = found[0].longest;
  if (const auto [row, before] = found[0].backwards; row != kNoRow) {
    throw std::invalid_argument("times goes backwards at row " + std::to_string(row) +
                                ", which is earlier than row " + std::to_string(before) +
                                (rule.entities ? " of the same group: sort the rows by time"
                                               : ": sort the rows by time or, for a panel, pass groups"));
  }
}

auto Windows::find_starts(const std::int32_t* entities, Index first, Index end) -> Findings {
  Findings found;
  const RowList all = rows(0, n_);
  const auto expired = [&](Index earlier, Index i) { return span_ > 0 && elapsed(earlier, i) >= span_; };
  for (Index i = first; i < end;) {
    const RowList entity = entities ? (*entities_)[entities[all[i]]] : all;
    Index start = entity.first;
    for (Index past = i; start < past;) {
      const Index middle = (start + past) / 2;
      expired(middle, i) ? start = middle + 1 : past = middle;
    }
    for (const Index last = std::min(end, entity.first + entity.count); i < last; ++i) {
      if (times_ && i > entity.first && times_[i] < times_[i - 1]) {
        found.backwards = std::min(found.backwards, {all[i], all[i - 1]});
      }
      start = std::max(start, i + 1 - rows_);
      while (start < i && expired(start, i)) ++start;
      starts_[i] = start;
      found.longest = std::max(found.longest, i + 1 - start);
    }
  }
  return found;
}

}  // namespace fastls
