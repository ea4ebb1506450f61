// Random numbers that are the same with every compiler, which those of <random>'s distributions are not.
#pragma once

#include <cmath>
#include <cstdint>
#include <utility>

#include "runtime/index.hpp"

namespace fastls {

// SplitMix64 (Steele, Lea and Flood). Give each task a stream of its own, so that no draw depends on which
// thread runs it.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0) : state_(mix(mix(seed) + stream)) {}

  static constexpr std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  std::uint64_t bits() { return mix(state_ += 0x9e3779b97f4a7c15); }

  // In [0, 1).
  double uniform() { return static_cast<double>(static_cast<std::int64_t>(bits() >> 11)) * 0x1p-53; }

  // In [0, n), with a bias of at most n / 2⁵³.
  Index below(Index n) { return static_cast<Index>(uniform() * static_cast<double>(n)); }

  // Box and Muller's transform.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(6.283185307179586 * uniform());
  }

  template <class T>
  void shuffle(T* values, Index n) {
    for (Index i = n - 1; i > 0; --i) std::swap(values[i], values[below(i + 1)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace fastls
