#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/index.hpp"
#include "runtime/simd.hpp"

namespace fastls {

// Fetches the next panel's rows a few lines at a time from inside an arithmetic loop, so that memory and
// the floating-point units work at once.
class Lookahead {
  struct Span {
    std::uintptr_t at, end;
  };
  static constexpr int kPlacesInStep = 4;

 public:
  // A position in the spans, small enough to live in registers.
  class Cursor {
   public:
    // Asks for four evenly spaced places. Some may share a line, which costs less than counting lines would.
    FASTLS_INLINE void step() {
      FASTLS_UNROLL
      for (int i = 0; i < kPlacesInStep; ++i) {
        simd::prefetch<2>(reinterpret_cast<const void*>(span_.at + i * gap_));
      }
      span_.at += kPlacesInStep * gap_;
      if (span_.at >= span_.end) {
        if (next_ == last_)
          gap_ = 0, span_ = nowhere();
        else
          span_ = *next_++;
      }
    }

   private:
    friend Lookahead;
    // With nothing left to fetch, a cursor rests on a line of its own: an unmapped address would be slow.
    static Span nowhere() { return {reinterpret_cast<std::uintptr_t>(&kPlacesInStep), UINTPTR_MAX}; }

    Span span_ = nowhere();
    const Span *next_ = nullptr, *last_ = nullptr;
    std::uintptr_t gap_ = 0;  // In bytes.
  };

  void clear() {
    spans_.clear();
    lines_ = 0;
  }

  void add(const char* start, Index bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    Span& span = spans_.emplace_back();
    span.at = address - address % kCacheLine;
    span.end = address + bytes;
    lines_ += (address % kCacheLine + bytes + kCacheLine - 1) / kCacheLine;
  }

  // The steps that each of so many parts of a loop must take to cover the lines.
  Index steps_needed(Index parts) const { return ceil_div(lines_, kPlacesInStep * parts); }

  // A cursor that covers the lines in this many steps, if four a step are enough. The spans must not change
  // while it is in use.
  Cursor spread_over(Index steps) const {
    Cursor cursor;
    if (spans_.empty() || steps <= 0) return cursor;
    cursor.span_ = spans_.front();
    cursor.next_ = spans_.data() + 1;
    cursor.last_ = spans_.data() + spans_.size();
    // A step ends with its span, so each span can waste most of one.
    const Index spans = static_cast<Index>(spans_.size());
    const auto useful_steps = static_cast<float>(std::max(steps - spans, ceil_div(steps, 2)));
    const float gap = static_cast<float>(lines_ * kCacheLine) / (kPlacesInStep * useful_steps);
    cursor.gap_ = std::min<std::uintptr_t>(static_cast<std::uintptr_t>(gap) + 1, kCacheLine);
    return cursor;
  }

 private:
  std::vector<Span> spans_;
  Index lines_ = 0;
};

}  // namespace fastls
