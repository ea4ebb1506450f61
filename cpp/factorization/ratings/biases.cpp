#include "factorization/ratings/biases.hpp"

#include <numeric>

namespace fastls::factorization {
namespace {

// Priors on σ² and τ², each worth two observations. They decide for tiny tables.
constexpr double kPriorWeight = 2, kPriorNoise = 0.6, kPriorSpread = 0.2;
// Updates of the penalty for each pass over the ratings, which costs far more.
constexpr int kUpdates = 3;

double with_prior(double squares, double dof, double prior) {
  return (squares + kPriorWeight * prior) / (dof + kPriorWeight);
}

}  // namespace

BiasFit fit_biases(const RatingBlocks& blocks, Axis axis, Part part, const Index* counts,
                   const float* other_biases, double other_dof, double penalty, float* biases) {
  const Index n_ids = blocks.n_ids(axis);
  std::vector<double> sums(n_ids);
  const double total = blocks.residual_sums(axis, part, other_biases, sums.data());
  const double n_ratings = std::accumulate(counts, counts + n_ids, 0.0);
  BiasFit fit{penalty, 0, 0};
  for (int update = 0; update < kUpdates; ++update) {
    double explained = 0, size = 0;
    fit.dof = 0;
    for (Index j = 0; j < n_ids; ++j) {
      const double count = static_cast<double>(counts[j]), share = 1 / (count + fit.penalty),
                   b = sums[j] * share;
      explained += b * (2 * sums[j] - count * b);
      size += b * b;
      fit.dof += count * share;
      biases[j] = static_cast<float>(b);
    }
    fit.squares = std::max(total - explained, 0.0);
    const double noise = with_prior(fit.squares, std::max(n_ratings - fit.dof - other_dof, 0.0), kPriorNoise);
    fit.penalty = noise / with_prior(size, fit.dof, kPriorSpread);
  }
  return fit;
}

}  // namespace fastls::factorization
