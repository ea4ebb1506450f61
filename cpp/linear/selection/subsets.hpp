// The subset of features with the least rss for each size, by branch and bound.
#pragma once

#include "linear/moments/moments.hpp"

namespace fastls {

// Entry s is for s features. A subset's features are independent, so the sizes end at the rank.
struct Subsets {
  std::vector<std::uint8_t> members;  // sizes × p, row-major.
  // As shares of the rss of no features. Zero for a fit that is perfect to within rounding.
  std::vector<double> rss;
};

inline constexpr Index kMostSubsetSize = 63;

// For sizes up to `most` and kMostSubsetSize. The moments should be exact, and have one target and at least
// one row.
Subsets best_subsets(const Moments& moments, bool fit_intercept, Index most);

}  // namespace fastls
