#include "factorization/scores.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "factorization/shortlist.hpp"
#include "kernels/tile.hpp"
#include "runtime/buffer.hpp"
#include "runtime/memory.hpp"
#include "runtime/team.hpp"

namespace fastls::factorization {
namespace {

using simd::Floats;

// Below this, a sum of squares in float32 has lost digits.
constexpr float kLeastSquares = 1e-30f;
// Pairs between two polls.
constexpr Index kBatch = 4096;
// A tile of scores, queries × vectors of items, takes three quarters of the registers.
constexpr int kTileQueries = simd::kRegisters == 32 ? 6 : 4;
constexpr int kTileVectors = simd::kRegisters == 32 ? 4 : 3;
constexpr Index kPanelItems = kTileVectors * Floats::kLanes;
// The queries of one task, which share each panel while it is in the first-level cache.
constexpr Index kGroup = 96;
// With fewer queries, packing the items costs more than it saves.
constexpr Index kPackedQueries = 8;
// The queries of one task whose scores are given: a cache line of them, if they lie side by side.
constexpr Index kBlockQueries = 16;

double score(const float* q, Side items, Code item) {
  if (item == kUnknown) return 0;
  const float* const p = items.row(item);
  Floats lanes = 0.0f;
  Index f = 0;
  for (; f + Floats::kLanes <= items.width; f += Floats::kLanes) {
    lanes = madd(Floats::load(q + f), Floats::load(p + f), lanes);
  }
  float product = sum(lanes);
  for (; f < items.width; ++f) product += q[f] * p[f];
  return double{product} + items.biases[item];
}

double pair_nanoseconds(Side items) { return 6 + 0.2 * static_cast<double>(items.width); }

// 1 / ‖p‖, or 0. In double, since factors that the penalty drove to 1e-30 still have a direction.
double inverse_length(const float* p, Index width) {
  double squares = 0;
  for (Index f = 0; f < width; ++f) squares += double{p[f]} * p[f];
  return squares == 0 ? 0 : 1 / std::sqrt(squares);
}

// q·p / ‖p‖, in one pass over p.
double cosine(const float* q, Side items, Code item) {
  const float* const p = items.row(item);
  Floats products = 0.0f, lengths = 0.0f;
  Index f = 0;
  for (; f + Floats::kLanes <= items.width; f += Floats::kLanes) {
    const Floats part = Floats::load(p + f);
    products = madd(Floats::load(q + f), part, products);
    lengths = madd(part, part, lengths);
  }
  float product = sum(products), squares = sum(lengths);
  for (; f < items.width; ++f) {
    product += q[f] * p[f];
    squares += p[f] * p[f];
  }
  if (squares > kLeastSquares && squares < 1 / kLeastSquares) return product / std::sqrt(squares);
  double wide = 0;
  for (f = 0; f < items.width; ++f) wide += double{q[f]} * p[f];
  return wide * inverse_length(p, items.width);
}

// Transposes the candidates into panels of kPanelItems columns: a row of biases, then one for each factor.
Buffer<float> pack_panels(const Ranking& ranking, Side items, Similarity measure, Team& team) {
  const Index panel_size = (1 + items.width) * kPanelItems;
  const Index n_panels = ceil_div(ranking.n_candidates, kPanelItems);
  Buffer<float> panels(n_panels * panel_size);
  team.run(n_panels, [&](Index panel, int) {
    const Index first = panel * kPanelItems;
    for (Index place = first; place < std::min(first + kPanelItems, ranking.n_candidates); ++place) {
      const Code item = ranking.candidates[place];
      float* const column = &panels[panel * panel_size + place - first];
      const float* const p = items.row(item);
      const double scale = measure == Similarity::kCosine ? inverse_length(p, items.width) : 1;
      column[0] = measure == Similarity::kCosine ? 0 : items.biases[item];
      for (Index f = 0; f < items.width; ++f)
        column[(1 + f) * kPanelItems] = static_cast<float>(scale * p[f]);
    }
  });
  return panels;
}

// Scores one panel for kTileQueries queries. The scores leave the registers only if one of them clears its
// query's bar. Returns a bit for each query of which that is true.
unsigned score_tile(const float* queries, Index width, const float* panel, const float* bars,
                    float (*out)[kPanelItems]) {
  Tile<float, kTileQueries, kTileVectors> tile;
  const float one = 1;
  tile.add(&one, 0, panel);
  for (Index f = 0; f < width; ++f) tile.add(queries + f * kTileQueries, 1, panel + (1 + f) * kPanelItems);
  unsigned hits = 0;
  FASTLS_UNROLL
  for (int r = 0; r < kTileQueries; ++r) {
    Floats best = tile.sums[r][0];
    FASTLS_UNROLL
    for (int v = 1; v < kTileVectors; ++v) best = max(best, tile.sums[r][v]);
    hits |= unsigned{simd::lanes_above(best, bars[r]) != 0} << r;
  }
  if (hits != 0) tile.write(out[0], kPanelItems);
  return hits;
}

void scan_panels(const float* queries, Index count, Index width, const Buffer<float>& panels,
                 Shortlist* lists, Team& team) {
  // The queries of a tile are interleaved. Those that only fill the last tile can never clear their bar.
  Buffer<float> tiles(round_up(count, kTileQueries) * width);
  float bars[kGroup];
  for (Index q = 0; q < kGroup; ++q) bars[q] = q < count ? kLowest : -kLowest;
  for (Index q = 0; q < count; ++q) {
    const Index r = q % kTileQueries;
    for (Index f = 0; f < width; ++f) tiles[(q - r) * width + f * kTileQueries + r] = queries[q * width + f];
  }

  alignas(kCacheLine) float scores[kTileQueries][kPanelItems];
  for (Index first = 0; first * (1 + width) < static_cast<Index>(panels.size()); first += kPanelItems) {
    team.poll();
    for (Index q = 0; q < count; q += kTileQueries) {
      std::uint64_t hits =
          score_tile(tiles.data() + q * width, width, &panels[first * (1 + width)], bars + q, scores);
      for (; hits != 0; hits &= hits - 1) {
        const int r = simd::lowest_bit(hits);
        std::uint64_t above = 0;
        for (int j = 0; j < kPanelItems; j += Floats::kLanes) {
          above |= std::uint64_t{simd::lanes_above(Floats::load(scores[r] + j), bars[q + r])} << j;
        }
        for (; above != 0; above &= above - 1) {
          const int j = simd::lowest_bit(above);
          lists[q + r].offer(scores[r][j], first + j);
        }
        bars[q + r] = lists[q + r].bar();
      }
    }
  }
}

template <auto Score>
void scan_rows(const float* query, const Ranking& ranking, Side items, Shortlist& list, Team& team) {
  for (Index place = 0; place < ranking.n_candidates; ++place) {
    if (place % kBatch == 0) team.poll();
    list.offer(static_cast<float>(Score(query, items, ranking.candidates[place])), place);
  }
}

void scan_given(const Ranking& ranking, const GivenScores given, Index query, Shortlist& list) {
  for (Index place = 0; place < ranking.n_candidates; ++place) {
    const float found = given.at(query, ranking.candidates[place]);
    if (found > list.bar()) list.offer(found, place);
  }
}

// The same for kBlockQueries queries whose scores of an item lie side by side.
void scan_given_block(const Ranking& ranking, const GivenScores given, Index first, Shortlist* lists) {
  float bars[kBlockQueries];
  std::fill_n(bars, kBlockQueries, kLowest);
  for (Index place = 0; place < ranking.n_candidates; ++place) {
    const Code item = ranking.candidates[place];
    const float* const values = given.values + first + item * given.item_stride;
    std::uint64_t above = 0;
    for (int q = 0; q < kBlockQueries; q += Floats::kLanes) {
      const Floats found = Floats::load(values + q) * given.scales[item] + given.biases[item];
      above |= std::uint64_t{simd::lanes_above(found, Floats::load(bars + q))} << q;
    }
    for (; above != 0; above &= above - 1) {
      const int q = simd::lowest_bit(above);
      lists[q].offer(given.at(first + q, item), place);
      bars[q] = lists[q].bar();
    }
  }
}

}  // namespace

void score_pairs(Side users, Side items, const Code* user_codes, const Code* item_codes, Index count,
                 double* out) {
  const std::vector<float> zeros(users.width);
  Team team(static_cast<double>(count) * pair_nanoseconds(items));
  team.run(ceil_div(count, kBatch), [&](Index batch, int) {
    for (Index r = batch * kBatch; r < std::min((batch + 1) * kBatch, count); ++r) {
      out[r] =
          score(user_codes[r] == kUnknown ? zeros.data() : users.row(user_codes[r]), items, item_codes[r]);
    }
  });
}

double squared_error(const RatingBlocks& blocks, Part part, Side users, Side items) {
  std::vector<double> squares(blocks.n_bands(kUsers));
  Team team(static_cast<double>(blocks.size()) * pair_nanoseconds(items));
  team.run(blocks.n_bands(kUsers), [&](Index band, int) {
    double total = 0;
    for (Index across = 0; across < blocks.n_bands(kItems); ++across) {
      team.poll();
      [[maybe_unused]] const simd::FlushSubnormals flushing;
      for (const Rating& rating : blocks.block(kUsers, band, across, part)) {
        const Code user = rating.codes[kUsers];
        const double error =
            rating.value - users.biases[user] - score(users.row(user), items, rating.codes[kItems]);
        total += error * error;
      }
    }
    squares[band] = total;
  });
  return std::accumulate(squares.begin(), squares.end(), 0.0);
}

void top_n(const Ranking& ranking, const float* all_queries, Side items, Similarity measure) {
  const auto rescore = measure == Similarity::kCosine ? cosine : score;
  const auto scan = measure == Similarity::kCosine ? scan_rows<cosine> : scan_rows<score>;
  const Index count = ranking.excluded.count;
  const bool packed = count >= kPackedQueries;
  const Index group = packed ? kGroup : 1;
  const double panel_floats =
      static_cast<double>(ranking.n_candidates) * static_cast<double>(1 + items.width);
  Team team(static_cast<double>(count) * panel_floats * (packed ? 0.03 : 0.2));
  const double list_bytes =
      static_cast<double>(items.count / 8 + 16 * std::min(ranking.n, ranking.n_candidates));
  require_memory(
      4 * panel_floats * packed + list_bytes * static_cast<double>(std::min(count, group * team.size())),
      "ranking the items");

  const Buffer<float> panels = packed ? pack_panels(ranking, items, measure, team) : Buffer<float>();
  std::vector<std::vector<Shortlist>> scratch(team.size(), std::vector<Shortlist>(group));
  team.run(ceil_div(count, group), [&](Index task, int worker) {
    Shortlist* const lists = scratch[worker].data();
    const Index first = task * group, size = std::min(group, count - first);
    const float* const queries = all_queries + first * items.width;
    for (Index q = 0; q < size; ++q) lists[q].start(ranking, first + q, items.count);
    if (packed) {
      scan_panels(queries, size, items.width, panels, lists, team);
    } else {
      scan(queries, ranking, items, lists[0], team);
    }
    for (Index q = 0; q < size; ++q) {
      team.poll();
      lists[q].finish([&](Code item) { return rescore(queries + q * items.width, items, item); });
    }
  });
}

void top_n(const Ranking& ranking, const GivenScores& given) {
  const Index count = ranking.excluded.count;
  Team team(0.5 * static_cast<double>(count) * static_cast<double>(ranking.n_candidates));
  std::vector<std::vector<Shortlist>> scratch(team.size(), std::vector<Shortlist>(kBlockQueries));
  team.run(ceil_div(count, kBlockQueries), [&](Index task, int worker) {
    Shortlist* const lists = scratch[worker].data();
    const Index first = task * kBlockQueries, size = std::min(kBlockQueries, count - first);
    for (Index q = 0; q < size; ++q) lists[q].start(ranking, first + q, given.n_items);
    if (given.query_stride == 1 && size == kBlockQueries) {
      scan_given_block(ranking, given, first, lists);
    } else {
      for (Index q = 0; q < size; ++q) scan_given(ranking, given, first + q, lists[q]);
    }
    for (Index q = 0; q < size; ++q) {
      team.poll();
      lists[q].finish([&](Code item) { return given.at(first + q, item); });
    }
  });
}

void top_entries(const Index* bounds, Index count, const double* scores, Index n, Index* out) {
  Team team(kSortNanoseconds * static_cast<double>(bounds[count] - bounds[0]));
  team.run(ceil_div(count, kGroup), [&](Index task, int) {
    std::vector<std::pair<double, Index>> order;
    for (Index j = task * kGroup; j < std::min((task + 1) * kGroup, count); ++j) {
      order.clear();
      for (Index e = bounds[j]; e < bounds[j + 1]; ++e) {
        if (scores[e] > kLowest) order.emplace_back(-scores[e], e);
      }
      const Index found = std::min(n, static_cast<Index>(order.size()));
      std::partial_sort(order.begin(), order.begin() + found, order.end());
      for (Index at = 0; at < n; ++at) out[j * n + at] = at < found ? order[at].second : -1;
    }
  });
}

}  // namespace fastls::factorization
