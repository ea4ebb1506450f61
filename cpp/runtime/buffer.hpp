#pragma once

#include <new>
#include <vector>

#include "runtime/memory.hpp"

namespace fastls {

inline constexpr std::size_t kCacheLine = 64;

template <class T>
struct CacheAligned {
  using value_type = T;
  CacheAligned() = default;
  template <class U>
  CacheAligned(const CacheAligned<U>&) {}
  // Whole lines, so that the buffers of two threads never share one.
  T* allocate(std::size_t n) {
    const std::size_t bytes = (n * sizeof(T) + kCacheLine - 1) / kCacheLine * kCacheLine;
    void* const start = ::operator new(bytes, std::align_val_t{kCacheLine});
    prefer_huge_pages(start, bytes);
    return static_cast<T*>(start);
  }
  void deallocate(T* p, std::size_t) { ::operator delete(p, std::align_val_t{kCacheLine}); }
  friend bool operator==(CacheAligned, CacheAligned) { return true; }
  friend bool operator!=(CacheAligned, CacheAligned) { return false; }
};

// A vector that starts on a cache line, so that no SIMD load straddles two.
template <class T>
using Buffer = std::vector<T, CacheAligned<T>>;

}  // namespace fastls
