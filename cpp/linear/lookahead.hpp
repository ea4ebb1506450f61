#pragma once

#include <algorithm>
#include <cmath>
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

 public:
  // A position in the spans, small enough to live in registers.
  class Cursor {
   public:
    FASTLS_INLINE void step() {
      const std::uintptr_t stop = std::min(span_.at + burst_, span_.end);
      for (; span_.at < stop; span_.at += kCacheLine)
        simd::prefetch<2>(reinterpret_cast<const void*>(span_.at));
      if (span_.at >= span_.end && next_ != last_) span_ = *next_++;
    }

   private:
    friend Lookahead;
    Span span_{};
    const Span *next_ = nullptr, *last_ = nullptr;
    std::uintptr_t burst_ = 0;  // In bytes.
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

  // A cursor that covers all the lines in this many steps. The spans must not change while it is in use.
  Cursor spread_over(Index steps) const {
    Cursor cursor;
    if (spans_.empty() || steps <= 0) return cursor;
    cursor.span_ = spans_.front();
    cursor.next_ = spans_.data() + 1;
    cursor.last_ = spans_.data() + spans_.size();
    // A step ends with its span, so each span can waste most of one.
    const Index spans = static_cast<Index>(spans_.size());
    const auto useful_steps = static_cast<float>(std::max(steps - spans, ceil_div(steps, 2)));
    cursor.burst_ =
        static_cast<std::uintptr_t>(std::ceil(static_cast<float>(lines_) / useful_steps)) * kCacheLine;
    return cursor;
  }

 private:
  std::vector<Span> spans_;
  Index lines_ = 0;
};

}  // namespace fastls
