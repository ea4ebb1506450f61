#pragma once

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
      for (Index line = 0; line < burst_; ++line) {
        simd::prefetch<2>(reinterpret_cast<const void*>(span_.at));
        span_.at += kCacheLine;
        if (span_.at < span_.end) continue;
        if (next_ == last_) {
          burst_ = 0;
        } else {
          span_ = *next_++;
        }
      }
    }

   private:
    friend Lookahead;
    Span span_{};
    const Span *next_ = nullptr, *last_ = nullptr;
    Index burst_ = 0;
  };

  void clear() {
    spans_.clear();
    lines_ = 0;
  }

  void add(const char* start, Index bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    spans_.push_back({address - address % kCacheLine, address + bytes});
    lines_ += ceil_div(spans_.back().end - spans_.back().at, kCacheLine);
  }

  // A cursor that covers all the lines in this many steps. The spans must not change while it is in use.
  Cursor spread_over(Index steps) const {
    Cursor cursor;
    if (spans_.empty() || steps <= 0) return cursor;
    cursor.span_ = spans_.front();
    cursor.next_ = spans_.data() + 1;
    cursor.last_ = spans_.data() + spans_.size();
    cursor.burst_ = ceil_div(lines_, steps);
    return cursor;
  }

 private:
  std::vector<Span> spans_;
  Index lines_ = 0;
};

}  // namespace fastls
