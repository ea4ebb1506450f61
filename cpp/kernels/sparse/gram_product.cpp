#include "kernels/sparse/gram_product.hpp"

#include <numeric>

namespace fastls {
namespace {

// A row costs about as much as this many entries.
constexpr Index kRowCost = 4;
// The least work that repays a second thread. Further parts need this much, and this much for each column,
// to hide the merging of their sums.
constexpr Index kLeastShared = 30000, kPartCost = 150000, kColumnCost = 16, kMostParts = 64;

}  // namespace

GramProduct::GramProduct(const std::vector<Index>& lengths, Index cols) : positions(lengths.size()) {
  const auto rows = static_cast<Index>(lengths.size());
  const Index entries = std::accumulate(lengths.begin(), lengths.end(), Index{0});
  const Index work = entries + kRowCost * rows;
  Index count = work >= std::max(kLeastShared, 2 * cols) ? 2 : 1;
  while (count < kMostParts && work >= 2 * count * (kPartCost + kColumnCost * cols)) count *= 2;
  require_memory(12.0 * static_cast<double>(entries + 2 * rows), "a sparse copy of X");
  matrix.cols = cols;
  matrix.columns.resize(entries), matrix.values.resize(entries), matrix.starts.resize(rows + 1);

  bounds.push_back(0);
  for (Index part = 1, end = 0, done = 0; part <= count; ++part) {
    const Index first = end;
    Index longest = 0;
    for (; end < rows && done * count < work * part; ++end)
      done += lengths[end] + kRowCost, longest = std::max(longest, lengths[end]);
    std::vector<Index> next(longest + 2);
    for (Index i = first; i < end; ++i) ++next[lengths[i] + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (Index i = first; i < end; ++i) {
      positions[i] = first + next[lengths[i]]++;
      matrix.starts[positions[i] + 1] = lengths[i];
    }
    bounds.push_back(end);
  }
  std::partial_sum(matrix.starts.begin(), matrix.starts.end(), matrix.starts.begin());
}

}  // namespace fastls
