#include "factorization/blocks.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/buffer.hpp"
#include "runtime/random.hpp"
#include "runtime/team.hpp"

namespace fastls::factorization {
namespace {

// Smaller blocks use a cached row too few times; the rows of larger ones overflow the second-level cache.
constexpr Index kBlockRatings = 5000;
// The sort writes to every block at once, and each wants a line in the cache.
constexpr Index kMaxBlocks = 8192;
// Bands start on a cache line of biases, so that two threads never write to one.
constexpr Index kBandAlignment = kCacheLine / sizeof(float);
// The sort's tasks. Each keeps a count for every block.
constexpr Index kMaxChunks = 32;
// Ratings between two polls. Their values stay in the first-level cache.
constexpr Index kBatch = 2048;
// The rough cost of one rating in a plain pass.
constexpr double kPassNanoseconds = 3;

// The grid is square up to 8 × 8. Beyond, the side with more ids gets up to 32 times as many bands, which is
// faster. The smaller number divides the larger, and is the most threads that an epoch can use.
std::array<Index, 2> choose_grid(const RawRatings& raw) {
  Index few = 1, many = 1;
  while (2 * few * many <= std::min(raw.count / kBlockRatings, kMaxBlocks)) {
    (few < many && (few < 8 || 32 * few == many) ? few : many) *= 2;
  }
  if (raw.n_ids[kUsers] < raw.n_ids[kItems]) return {few, many};
  return {many, few};
}

std::vector<Index> count_ratings(const Code* codes, Index count, Index n_ids, Team& team) {
  std::vector<Index> counts(n_ids);
  for (Index first = 0; first < count; first += kBatch) {
    team.poll();
    const Index size = std::min(kBatch, count - first);
    if (!all_within(codes + first, size, 0, n_ids)) throw std::invalid_argument("a code is out of range");
    for (Index r = first; r < first + size; ++r) ++counts[codes[r]];
  }
  return counts;
}

// The band of each group of kBandAlignment ids. Bands are runs of ids with about equally many ratings.
std::vector<std::uint16_t> cut_bands(const std::vector<Index>& counts, Index total, Index n_bands) {
  const Index n_ids = static_cast<Index>(counts.size());
  std::vector<std::uint16_t> bands;
  for (Index first = 0, before = 0; first < n_ids; first += kBandAlignment) {
    const Index size = std::accumulate(counts.begin() + first,
                                       counts.begin() + std::min(first + kBandAlignment, n_ids), Index{0});
    bands.push_back(static_cast<std::uint16_t>((before + size / 2) * n_bands / (total + 1)));
    before += size;
  }
  return bands;
}

// Calls visit(band, block) on every block. One thread takes all blocks of a band, in order.
template <class Visit>
void by_band(const RatingBlocks& blocks, Axis axis, Part part, Visit visit) {
  Team team(kPassNanoseconds * static_cast<double>(blocks.size()));
  team.run(blocks.n_bands(axis), [&](Index band, int) {
    for (Index across = 0; across < blocks.n_bands(Axis(1 - axis)); ++across) {
      team.poll();
      visit(band, blocks.block(axis, band, across, part));
    }
  });
}

}  // namespace

RatingBlocks::RatingBlocks(const RawRatings& raw, double held_out_share, std::uint64_t seed, Rating* storage)
    : ratings_(storage), n_bands_(choose_grid(raw)) {
  Team team(5 * kPassNanoseconds * static_cast<double>(raw.count));
  std::vector<std::uint16_t> bands[2];
  team.run(2, [&](Index axis, int) {
    counts_[axis] = count_ratings(raw.codes[axis], raw.count, raw.n_ids[axis], team);
    bands[axis] = cut_bands(counts_[axis], raw.count, n_bands_[axis]);
  });

  const auto threshold = static_cast<std::uint64_t>(held_out_share * 0x1p32);
  const auto bucket_of = [user_bands = bands[kUsers].data(), item_bands = bands[kItems].data(),
                          columns = n_bands_[kItems], threshold,
                          salt = Random(seed).bits()](std::uint64_t user, std::uint64_t item) {
    const bool held_out = threshold != 0 && Random::mix(salt + (user << 32 | item)) >> 32 < threshold;
    return 2 * (user_bands[user / kBandAlignment] * columns + item_bands[item / kBandAlignment]) + held_out;
  };

  // A stable counting sort, in which each chunk of the input has its own cursor into each bucket.
  const Index n_buckets = 2 * n_bands_[kUsers] * n_bands_[kItems];
  const Index n_chunks = std::min(n_buckets / 2, kMaxChunks), chunk_size = ceil_div(raw.count, n_chunks);
  std::vector<Buffer<Index>> cursors(n_chunks, Buffer<Index>(n_buckets));
  const auto in_batches = [&](auto visit) {
    team.run(n_chunks, [&](Index chunk, int) {
      const Index end = std::min((chunk + 1) * chunk_size, raw.count);
      for (Index first = chunk * chunk_size; first < end; first += kBatch) {
        team.poll();
        visit(cursors[chunk].data(), raw.codes[kUsers] + first, raw.codes[kItems] + first, first,
              std::min(kBatch, end - first));
      }
    });
  };
  in_batches([=](Index* sizes, const Code* users, const Code* items, Index, Index count) {
    for (Index r = 0; r < count; ++r) ++sizes[bucket_of(users[r], items[r])];
  });
  starts_.assign(n_buckets + 1, raw.count);
  for (Index bucket = 0, next = 0; bucket < n_buckets; ++bucket) {
    starts_[bucket] = next;
    for (Buffer<Index>& cursor : cursors) next += std::exchange(cursor[bucket], next);
  }
  in_batches([=, inverse = 1 / raw.scale](Index* next, const Code* users, const Code* items, Index first,
                                          Index count) {
    double values[kBatch];
    raw.values.read(first, count, values);
    for (Index r = 0; r < count; ++r) {
      storage[next[bucket_of(users[r], items[r])]++] = {
          {users[r], items[r]}, static_cast<float>((values[r] - raw.centre) * inverse)};
    }
  });
  team.run(n_buckets, [&](Index bucket, int) {
    Random(seed, 1 + bucket).shuffle(storage + starts_[bucket], starts_[bucket + 1] - starts_[bucket]);
  });
}

std::vector<Index> RatingBlocks::counts(Axis axis, Part part) const {
  if (part == Part::kAll) return counts_[axis];
  // Only the held-out ratings are read, since they are the fewer.
  const int step = part == Part::kHeldOut ? 1 : -1;
  auto counts = part == Part::kHeldOut ? std::vector<Index>(n_ids(axis)) : counts_[axis];
  by_band(*this, axis, Part::kHeldOut, [&](Index, RatingRange block) {
    for (const Rating& rating : block) counts[rating.codes[axis]] += step;
  });
  return counts;
}

double RatingBlocks::residual_sums(Axis axis, Part part, const float* other_biases, double* sums) const {
  std::fill_n(sums, n_ids(axis), 0.0);
  std::vector<double> squares(n_bands(axis));
  by_band(*this, axis, part, [&](Index band, RatingRange block) {
    double total = 0;
    for (const Rating& rating : block) {
      const double residual = rating.value - other_biases[rating.codes[1 - axis]];
      sums[rating.codes[axis]] += residual;
      total += residual * residual;
    }
    squares[band] += total;
  });
  return std::accumulate(squares.begin(), squares.end(), 0.0);
}

void RatingBlocks::list(Axis axis, Part part, std::vector<Index> next, Code* others, float* values) const {
  by_band(*this, axis, part, [&](Index, RatingRange block) {
    for (const Rating& rating : block) {
      const Index at = next[rating.codes[axis]]++;
      others[at] = rating.codes[1 - axis];
      values[at] = rating.value;
    }
  });
}

}  // namespace fastls::factorization
