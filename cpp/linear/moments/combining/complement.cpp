#include "linear/moments/combining/complement.hpp"

#include "linear/moments/combining/parts.hpp"

namespace fastls {

Moments with_complement(const Moments& moments, Index first, Index count) {
  std::vector<Index> sources = indices_below(moments.features);
  sources.insert(sources.begin() + first, -1);
  Moments out = with_features(moments, sources);
  const auto sum = [&](Index i, Index j) -> DoubleDouble& { return out.sum(std::min(i, j), std::max(i, j)); };

  // The new z = (1 − Σ shift_j) · 1 − Σ z_j / scale_j, and so is its product with any column.
  DoubleDouble constant = 1.0;
  for (Index j = first + 1; j <= first + count; ++j) constant = constant - out.scaling.shift[j];
  const auto fill = [&](Index other) {
    DoubleDouble product = constant * sum(out.ones(), other);
    for (Index j = first + 1; j <= first + count; ++j)
      product = product - sum(j, other) * (1 / out.scaling.scale[j]);
    sum(first, other) = product;
  };
  for (Index other = 0; other < out.width(); ++other) {
    if (other != first) fill(other);
  }
  fill(first);
  return out;
}

}  // namespace fastls
