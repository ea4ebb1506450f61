#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "factorization/scores.hpp"

namespace fastls::factorization {

inline constexpr float kLowest = -std::numeric_limits<float>::infinity();

// The best candidates so far for one query.
class Shortlist {
 public:
  void start(const Ranking& ranking, Index query, Index n_items) {
    ranking_ = &ranking;
    query_ = query;
    bar_ = kLowest;
    heap_.clear();
    excluded_.assign(ceil_div(n_items, 64), 0);
    for (Index e = ranking.excluded.starts[query]; e < ranking.excluded.ends[query]; ++e) {
      const Code item = ranking.excluded.columns[e];
      excluded_[item >> 6] |= std::uint64_t{1} << (item & 63);
    }
  }

  // The score that a candidate must beat.
  float bar() const { return bar_; }

  // Places must come in rising order.
  void offer(float value, Index place) {
    if (!(value > bar_) || place >= ranking_->n_candidates) return;
    const Code item = ranking_->candidates[place];
    if (excluded_[item >> 6] >> (item & 63) & 1) return;
    const Key key = pack(value, place);
    const auto n = static_cast<std::size_t>(ranking_->n);
    if (heap_.size() == n) {
      sink(key, 0);
    } else {
      heap_.push_back(key);
      if (heap_.size() < n) return;
      for (std::size_t at = n / 2; at-- > 0;) sink(heap_[at], at);
    }
    bar_ = value_of(heap_[0]);
  }

  // Writes the query's result. Items are scored again, so that it does not depend on how they were found.
  template <class Score>
  void finish(Score score) const {
    Code* places = ranking_->places + query_ * ranking_->n;
    double* scores = ranking_->scores + query_ * ranking_->n;
    std::vector<std::pair<double, Code>> order;
    order.reserve(heap_.size());
    for (const Key key : heap_) {
      const auto place = static_cast<Code>(~key);
      const double value = score(ranking_->candidates[place]);
      if (!std::isnan(value)) order.emplace_back(-value, place);
    }
    std::sort(order.begin(), order.end());
    order.resize(ranking_->n, {-kLowest, -1});
    for (const auto& [negated, place] : order) {
      *scores++ = -negated;
      *places++ = place;
    }
  }

 private:
  // A score above its inverted place, so that one integer comparison says which of two is better.
  using Key = std::int64_t;

  // Maps a float's bits to an integer of the same order, and back.
  static std::int32_t ordered(std::int32_t bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

  static Key pack(float value, Index place) {
    std::int32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    return ordered(bits) * (Key{1} << 32) + static_cast<std::uint32_t>(~place);
  }

  static float value_of(Key key) {
    const std::int32_t bits = ordered(static_cast<std::int32_t>(key >> 32));
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }

  // Puts `key` in place of heap_[at], in a heap whose top is the worst entry.
  void sink(Key key, std::size_t at) {
    Key* const heap = heap_.data();
    for (std::size_t child, size = heap_.size(); (child = 2 * at + 1) < size; at = child) {
      child += heap[std::min(child + 1, size - 1)] < heap[child];
      if (key < heap[child]) break;
      heap[at] = heap[child];
    }
    heap[at] = key;
  }

  float bar_;
  const Ranking* ranking_;
  Index query_;
  std::vector<Key> heap_;
  std::vector<std::uint64_t> excluded_;
};

}  // namespace fastls::factorization
