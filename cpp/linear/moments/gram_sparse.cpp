#include <algorithm>

#include "linear/moments/gram.hpp"

namespace fastls {
namespace {

// Rows are summed in about this many blocks, each apart from the totals, to keep rounding from building up.
constexpr Index kBlocks = 16;
// A few milliseconds' worth. Rows are no measure, since one full row costs as much as a million short ones.
constexpr Index kProductsBetweenPolls = Index{1} << 20;

}  // namespace

void add_sparse_gram(const Rows& rows, Moments& moments, Team& team) {
  const SparseRows& x = *rows.x.sparse;
  const ColumnScaling& scaling = moments.scaling;
  const Index n = rows.count(), p = moments.features, m = moments.width();
  // A merge touches every sum, which a block must have enough rows to hide.
  const Index block_rows = std::max(ceil_div(n, kBlocks), p * m / 16);
  std::vector<DoubleDouble> block(moments.sums.size(), 0.0);

  // Every task reads all the rows, and owns the sums of every `tasks`-th column. Each sum gets its terms in
  // row order, so this division may follow the number of threads without changing a bit.
  const Index tasks = team.size();
  team.run(tasks, [&](Index task, int) {
    std::vector<char> owned(m);
    for (Index j = task; j < m; j += tasks) owned[j] = true;
    std::vector<Index> columns(m);
    std::vector<double> stored(p);
    std::vector<DoubleDouble> z(m);
    for (Index r = 0, products = 0; r < n; ++r) {
      const double w = rows.weights ? (*rows.weights)[r] * scaling.weight_scale : 1, counts = w > 0;
      const Index start = x.starts[r], entries = x.starts[r + 1] - start, size = entries + m - p;
      products += (entries + 2) * size;
      if (products > kProductsBetweenPolls) {
        team.poll();
        products = 0;
      }
      x.values.read(start, entries, stored.data());
      for (Index e = 0; e < size; ++e) {
        const Index j = columns[e] = e < entries ? x.columns[start + e] : p + e - entries;
        const double value = j < p ? stored[e] : j == p ? 1 : rows.y.columns[j - p - 1][r];
        z[e] = two_sum(value * counts * scaling.scale[j], -scaling.shift[j] * scaling.scale[j]);
      }
      for (Index e = 0; e < size; ++e) {
        const Index i = columns[e];
        if (!owned[i]) continue;
        const DoubleDouble wz = loose_product(z[e], w);
        DoubleDouble* const out = &block[std::min(i, p + 1) * m];
        for (Index f = e, end = i <= p ? size : e + 1; f < end; ++f)
          out[columns[f]] += loose_product(wz, z[f]);
      }
      if ((r + 1) % block_rows != 0 && r + 1 != n) continue;
      for (Index i = task; i < m; i += tasks) {
        DoubleDouble* const from = &block[std::min(i, p + 1) * m];
        for (Index j = i, end = i <= p ? m : i + 1; j < end; ++j)
          moments.sum(i, j) += std::exchange(from[j], 0.0);
      }
    }
  });
}

}  // namespace fastls
