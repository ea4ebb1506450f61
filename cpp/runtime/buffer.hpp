#pragma once

#include <cstdint>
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
  // Whole lines, so that the buffers of two threads never share one. The aligned `new` takes several times as
  // long, which shows in a small fit, so the byte before the start says how far it was moved.
  T* allocate(std::size_t n) {
    const std::size_t bytes = (n * sizeof(T) + kCacheLine - 1) / kCacheLine * kCacheLine;
    auto* start = static_cast<unsigned char*>(::operator new(bytes + kCacheLine));
    const std::size_t gap = kCacheLine - reinterpret_cast<std::uintptr_t>(start) % kCacheLine;
    (start += gap)[-1] = static_cast<unsigned char>(gap);
    prefer_huge_pages(start, bytes);
    return reinterpret_cast<T*>(start);
  }
  void deallocate(T* p, std::size_t) {
    auto* const start = reinterpret_cast<unsigned char*>(p);
    ::operator delete(start - start[-1]);
  }
  friend bool operator==(CacheAligned, CacheAligned) { return true; }
  friend bool operator!=(CacheAligned, CacheAligned) { return false; }
};

// A vector that starts on a cache line, so that no SIMD load straddles two.
template <class T>
using Buffer = std::vector<T, CacheAligned<T>>;

}  // namespace fastls
