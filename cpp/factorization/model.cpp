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

bool well_formed(const Lists& lists, Index n_entries, Index n_others) {
  for (Index j = 0; j < lists.count; ++j) {
    const Index start = lists.starts[j], end = lists.ends[j];
    if (start < 0 || end < start || end > n_entries) return false;
    if (!all_within(lists.columns + start, end - start, 0, n_others)) return false;
  }
  return true;
}

}  // namespace fastls::factorization
