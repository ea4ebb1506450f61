#include "factorization/model.hpp"

#include <algorithm>

namespace fastls::factorization {

bool all_within(const Code* codes, Index count, Code lowest, Index n_ids) {
  Code low = 0, high = -1;
  for (Index i = 0; i < count; ++i) {
    low = std::min(low, codes[i]);
    high = std::max(high, codes[i]);
  }
  return low >= lowest && high < n_ids;
}

bool within_entries(const Lists& lists, Index n_entries) {
  for (Index j = 0; j < lists.count; ++j) {
    if (lists.starts[j] < 0 || lists.ends[j] < lists.starts[j] || lists.ends[j] > n_entries) return false;
  }
  return true;
}

bool well_formed(const Lists& lists, Index n_entries, Index n_others) {
  if (!within_entries(lists, n_entries)) return false;
  for (Index j = 0; j < lists.count; ++j) {
    if (!all_within(lists.columns + lists.starts[j], lists.ends[j] - lists.starts[j], 0, n_others))
      return false;
  }
  return true;
}

}  // namespace fastls::factorization
