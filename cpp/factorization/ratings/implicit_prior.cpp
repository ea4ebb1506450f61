#include "factorization/ratings/implicit_prior.hpp"

#include "factorization/ratings/normals.hpp"
#include "runtime/simd.hpp"

namespace fastls::factorization {

void sample_effects(const Lists& raters, const ImplicitPrior& prior, std::uint64_t seed, float* effects,
                    float* deviations) {
  using simd::Floats;
  const Index width = prior.width, padded = round_up(width, Floats::kLanes);
  Team team(0);
  Random random(seed);
  Buffer<float> rows(prior.n_rows * padded), change(padded);
  for (Index j = 0; j < prior.n_rows; ++j) std::copy_n(deviations + j * width, width, &rows[j * padded]);
  std::vector<double> noise(width);
  for (Index i = 0; i < raters.count; ++i) {
    if (i % 64 == 0) team.poll();
    const Code *const first = raters.columns + raters.starts[i], *const end = raters.columns + raters.ends[i];
    // A row that is listed m times, side by side, has m times its scale: m² = 1 + 3 + 5 + …
    double squares = 0, odd = 1;
    for (const Code* row = first; row != end; ++row) {
      odd = row != first && row[-1] == *row ? odd + 2 : 1;
      squares += odd * prior.scales[*row] * prior.scales[*row];
    }
    for (Index f = 0; f < padded; f += Floats::kLanes) {
      Floats sums = 0.0f;
      for (const Code* row = first; row != end; ++row) {
        sums = madd(Floats(prior.scales[*row]), Floats::load(&rows[*row * padded + f]), sums);
      }
      sums.store(&change[f]);
    }
    fill_normal(random, noise.data(), width);
    float* const v = effects + i * width;
    for (Index f = 0; f < width; ++f) {
      const double variance = 1 / (prior.row_precisions[f] * squares + prior.effect_precisions[f]);
      const double mean = prior.row_precisions[f] * (change[f] + squares * v[f]) * variance;
      const auto drawn = static_cast<float>(mean + noise[f] * std::sqrt(variance));
      change[f] = std::exchange(v[f], drawn) - drawn;
    }
    for (Index f = 0; f < padded; f += Floats::kLanes) {
      const Floats step = Floats::load(&change[f]);
      for (const Code* row = first; row != end; ++row) {
        float* const cell = &rows[*row * padded + f];
        madd(Floats(prior.scales[*row]), step, Floats::load(cell)).store(cell);
      }
    }
  }
  for (Index j = 0; j < prior.n_rows; ++j) std::copy_n(&rows[j * padded], width, deviations + j * width);
}

}  // namespace fastls::factorization
