#include "factorization/ratings/implicit_prior.hpp"

#include "kernels/vectors.hpp"
#include "runtime/random.hpp"

namespace fastls::factorization {

void sample_effects(const Lists& raters, const ImplicitPrior& prior, std::uint64_t seed, float* effects,
                    float* deviations) {
  const Index width = prior.width;
  Team team(0);
  Random random(seed);
  Buffer<float> sums(width), change(width);
  for (Index i = 0; i < raters.count; ++i) {
    if (i % 64 == 0) team.poll();
    std::fill(sums.begin(), sums.end(), 0.0f);
    // A pair that was rated twice is listed twice, side by side.
    const auto each_row = [&](auto visit) {
      for (Index e = raters.starts[i], end = raters.ends[i]; e < end;) {
        const Index first = e, row = raters.columns[e];
        while (e < end && raters.columns[e] == row) ++e;
        visit(prior.scales[row] * static_cast<float>(e - first), deviations + row * width);
      }
    };
    double squares = 0;
    each_row([&](float scale, float* row) {
      squares += scale * scale;
      add_multiple(sums.data(), scale, row, width);
    });
    float* const v = effects + i * width;
    for (Index f = 0; f < width; ++f) {
      const double precision = prior.row_precisions[f] * squares + prior.effect_precisions[f];
      const double mean = prior.row_precisions[f] * (sums[f] + squares * v[f]) / precision;
      const auto drawn = static_cast<float>(mean + random.normal() / std::sqrt(precision));
      change[f] = std::exchange(v[f], drawn) - drawn;
    }
    each_row([&](float scale, float* row) { add_multiple(row, scale, change.data(), width); });
  }
}

}  // namespace fastls::factorization
