#include "linear/effects/factors.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fastls::effects {
namespace {

constexpr Index kRowsInPoll = 1 << 16;
// A sample of the rows often connects all levels, even if the last of them occurs only at the end.
constexpr Index kSampleStep = 31;

class DisjointSets {
 public:
  explicit DisjointSets(Index size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), 0); }

  std::int32_t root(std::int32_t a) {
    while (parents_[a] != a) a = parents_[a] = parents_[parents_[a]];
    return a;
  }

  // Whether the two were apart.
  bool join(std::int32_t a, std::int32_t b) {
    if (parents_[a] == parents_[b]) return false;
    a = root(a), b = root(b);
    parents_[std::max(a, b)] = std::min(a, b);
    return a != b;
  }

 private:
  std::vector<std::int32_t> parents_;
};

}  // namespace

bool codes_below(const std::int32_t* codes, Index rows, Index levels) {
  std::uint32_t highest = 0;
  for (Index i = 0; i < rows; ++i) highest = std::max(highest, static_cast<std::uint32_t>(codes[i]));
  return levels <= INT32_MAX && levels > highest;
}

Index drop_singletons(const std::vector<Factor>& factors, Index rows, std::uint8_t* kept, Team& team) {
  // Dropping a row may leave another alone. The exclusive or of a level's rows then names that row.
  struct Level {
    std::uint32_t count = 0, rows = 0;
  };
  std::vector<std::vector<Level>> all(factors.size());
  team.run(static_cast<Index>(factors.size()), [&](Index f, int) {
    all[f].resize(factors[f].levels);
    Level* const levels = all[f].data();
    const std::int32_t* const codes = factors[f].codes;
    for (Index first = 0; first < rows; first += kRowsInPoll) {
      team.poll();
      for (Index i = first, end = std::min(rows, first + kRowsInPoll); i < end; ++i) {
        const Level level = levels[codes[i]];
        levels[codes[i]] = {level.count + kept[i], level.rows ^ static_cast<std::uint32_t>(kept[i] ? i : 0)};
      }
    }
  });
  std::vector<std::uint32_t> alone;
  for (std::size_t f = 0; f < factors.size(); ++f) {
    for (const Level& level : all[f]) {
      if (level.count == 1 && factors[f].constant) alone.push_back(level.rows);
    }
  }
  Index dropped = 0;
  while (!alone.empty()) {
    const std::uint32_t row = alone.back();
    alone.pop_back();
    if (!std::exchange(kept[row], std::uint8_t{0})) continue;
    if (++dropped % kRowsInPoll == 0) team.poll();
    for (std::size_t f = 0; f < factors.size(); ++f) {
      Level& level = all[f][factors[f].codes[row]];
      level.rows ^= row;
      if (--level.count == 1 && factors[f].constant) alone.push_back(level.rows);
    }
  }
  return dropped;
}

ConnectedGroups connected_groups(const Factor& first, const Factor& second, Index rows, const double* weights,
                                 Team& team) {
  if (first.levels < second.levels) {
    ConnectedGroups found = connected_groups(second, first, rows, weights, team);
    found.first.swap(found.second);
    return found;
  }
  // A level of the larger factor joins each level of the smaller that it meets to the last that it met.
  ConnectedGroups found{0, std::vector<std::int32_t>(first.levels), std::vector<std::int32_t>(second.levels)};
  std::vector<std::int32_t> met(first.levels, -1);
  DisjointSets sets(second.levels);
  Index apart = second.levels;
  for (const Index step : {kSampleStep, Index{1}}) {
    for (Index i = 0; i < rows; i += step) {
      if (i % kRowsInPoll == 0) team.poll();
      if (weights && !(weights[i] > 0)) continue;
      const std::int32_t level = second.codes[i], last = std::exchange(met[first.codes[i]], level);
      if (last != level && last >= 0) apart -= sets.join(last, level);
      if (apart == 1) return found.count = 1, found;
    }
  }
  std::vector<std::int32_t> numbers(second.levels, -1);
  for (Index a = 0; a < first.levels; ++a) {
    if (met[a] < 0) continue;
    std::int32_t& number = numbers[sets.root(met[a])];
    if (number < 0) number = static_cast<std::int32_t>(found.count++);
    found.first[a] = number;
  }
  for (std::int32_t b = 0; b < second.levels; ++b) found.second[b] = std::max(numbers[sets.root(b)], 0);
  return found;
}

}  // namespace fastls::effects
