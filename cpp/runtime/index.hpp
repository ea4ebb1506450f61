#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

namespace fastls {

using Index = std::ptrdiff_t;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// 0 … n − 1.
inline std::vector<Index> indices_below(Index n) {
  std::vector<Index> indices(n);
  std::iota(indices.begin(), indices.end(), Index{0});
  return indices;
}

}  // namespace fastls
