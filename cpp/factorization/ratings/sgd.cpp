#include "factorization/ratings/sgd.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "runtime/random.hpp"
#include "runtime/simd.hpp"
#include "runtime/team.hpp"

// Clang warns that it cannot unroll `descend<0>`, whose width only the run time knows.
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

namespace fastls::factorization {
namespace {

using simd::Floats;

// Rows are fetched about this many factors ahead, which covers the latency of the last-level cache.
constexpr Index kPrefetchFactors = 512;
// The ratings themselves come from memory, and the hardware stops fetching them at each page.
constexpr Index kPrefetchRatings = 128;
// Ratings between two polls. Their squared errors are summed in single precision.
constexpr Index kBatch = 4096;

// Updates the model for each rating in turn. `Width` is the rows' width, or 0 if only the run time knows it.
// Ratings up to `limit` may be read.
template <Index Width>
float descend(RatingRange ratings, const Rating* limit, MutableSide users, MutableSide items, SgdStep step) {
  // Factors that the penalty drives to zero would otherwise slow an epoch many times over.
  [[maybe_unused]] const simd::FlushSubnormals flushing;
  const Index width = Width ? Width : users.width;
  const Index ahead = 2 + kPrefetchFactors / width;
  // The penalty's step is implicit, q ← (q + η·e·p) / (1 + η·α), which is stable for any α.
  const float shrink = 1 / (1 + step.rate * step.alpha), rate = step.rate * shrink;
  float squares = 0;
  for (const Rating& rating : ratings) {
    const Rating& coming = limit - &rating > ahead ? (&rating)[ahead] : rating;
    simd::prefetch(limit - &rating > kPrefetchRatings ? &rating + kPrefetchRatings : &rating);
    FASTLS_UNROLL
    for (Index f = 0; f < width; f += kWidthStep) {
      simd::prefetch(users.factors + coming.codes[kUsers] * width + f);
      simd::prefetch(items.factors + coming.codes[kItems] * width + f);
    }

    const Index user = rating.codes[kUsers], item = rating.codes[kItems];
    float* __restrict const q = users.factors + user * width;
    float* __restrict const p = items.factors + item * width;
    Floats product = Floats::load(q) * Floats::load(p);
    FASTLS_UNROLL
    for (Index f = Floats::kLanes; f < width; f += Floats::kLanes) {
      product = madd(Floats::load(q + f), Floats::load(p + f), product);
    }
    const float user_bias = users.biases[user], item_bias = items.biases[item];
    const float error = rating.value - user_bias - item_bias - sum(product);
    squares += error * error;

    users.biases[user] = user_bias + step.bias_rate * (error - step.bias_decay[kUsers][user] * user_bias);
    items.biases[item] = item_bias + step.bias_rate * (error - step.bias_decay[kItems][item] * item_bias);
    const Floats gain = rate * error, keep = shrink;
    FASTLS_UNROLL
    for (Index f = 0; f < width; f += Floats::kLanes) {
      const Floats old_q = Floats::load(q + f), old_p = Floats::load(p + f);
      madd(gain, old_p, keep * old_q).store(q + f);
      madd(gain, old_q, keep * old_p).store(p + f);
    }
  }
  return squares;
}

// Indexed by width / kWidthStep.
constexpr decltype(&descend<0>) kKernels[] = {descend<0>,  descend<16>,  descend<32>,
                                              descend<48>, descend<64>,  descend<80>,
                                              descend<96>, descend<112>, descend<128>};

std::vector<Index> permutation(Index n, Random& random) {
  std::vector<Index> order = indices_below(n);
  random.shuffle(order.data(), n);
  return order;
}

}  // namespace

double sgd_epoch(const RatingBlocks& blocks, Part part, MutableSide users, MutableSide items,
                 const SgdStep& step, std::uint64_t seed) {
  const auto lines = static_cast<std::size_t>(users.width / kWidthStep);
  const auto kernel = kKernels[lines < std::size(kKernels) ? lines : 0];

  // A round is a diagonal of a square part of the shuffled grid. Its blocks share no user and no item, so
  // the order in which threads take them cannot change a bit.
  const Axis narrow = blocks.n_bands(kUsers) < blocks.n_bands(kItems) ? kUsers : kItems;
  const Index few = blocks.n_bands(narrow), many = blocks.n_bands(Axis(1 - narrow));
  Random random(seed);
  const std::vector<Index> bands = permutation(many, random);
  std::vector<double> squares(few);
  Team team(static_cast<double>(blocks.size()) * (8 + 0.2 * static_cast<double>(users.width)));
  for (const Index round : permutation(many, random)) {
    team.run(few, [&](Index band, int) {
      const Index across = bands[round / few * few + (round + band) % few];
      const RatingRange block = blocks.block(narrow, band, across, part);
      for (const Rating* first = block.first; first < block.last;) {
        const Rating* const last = first + std::min<Index>(kBatch, block.last - first);
        squares[band] += kernel({first, last}, block.last, users, items, step);
        first = last;
        team.poll();
      }
    });
  }
  return std::accumulate(squares.begin(), squares.end(), 0.0);
}

}  // namespace fastls::factorization
