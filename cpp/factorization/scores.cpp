#include "factorization/scores.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "runtime/buffer.hpp"
#include "runtime/memory.hpp"
#include "runtime/simd.hpp"
#include "runtime/team.hpp"

namespace fastls::factorization {
namespace {

using simd::Floats;

constexpr float kLowest = -std::numeric_limits<float>::infinity();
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

// The best candidates so far for one query.
class Shortlist {
 public:
  void start(const Ranking& ranking, Index query, Side items) {
    ranking_ = &ranking;
    items_ = items;
    query_ = query;
    bar_ = kLowest;
    heap_.clear();
    excluded_.assign(ceil_div(items.count, 64), 0);
    for (Index e = ranking.excluded.starts[query]; e < ranking.excluded.ends[query]; ++e) {
      const Code item = ranking.excluded.others[e];
      excluded_[item >> 6] |= std::uint64_t{1} << (item & 63);
    }
  }

  // The score that a candidate must beat.
  float bar() const { return bar_; }

  // Places must come in rising order.
  void offer(float value, Index place) {
    if (!(value > bar_) || place >= ranking_->n_candidates) return;
    const Code item = ranking_->candidates[place];
    if (item != kUnknown && (excluded_[item >> 6] >> (item & 63) & 1)) return;
    const Key key = pack(value, place);
    const auto n = static_cast<std::size_t>(ranking_->n);
    if (heap_.size() == n) {
      sink(key, 0);
    } else {
      heap_.push_back(key);
      if (heap_.size() < n) return;
      for (std::size_t at = n / 2; at-- > 0;) sink(heap_[at], at);
    }
    bar_ = value_of(heap_[0]);
  }

  // Scores the list again, so that a result does not depend on how its candidates were found.
  void finish(Code* places, double* scores) const {
    std::vector<std::pair<double, Code>> order;
    order.reserve(heap_.size());
    for (const Key key : heap_) {
      const auto place = static_cast<Code>(~key);
      const double value =
          score(ranking_->queries + query_ * items_.width, items_, ranking_->candidates[place]);
      if (!std::isnan(value)) order.emplace_back(-value, place);
    }
    std::sort(order.begin(), order.end());
    order.resize(ranking_->n, {-kLowest, -1});
    for (const auto& [negated, place] : order) {
      *scores++ = -negated;
      *places++ = place;
    }
  }

 private:
  // A score above its inverted place, so that one integer comparison says which of two is better.
  using Key = std::int64_t;

  // Maps a float's bits to an integer of the same order, and back.
  static std::int32_t ordered(std::int32_t bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

  static Key pack(float value, Index place) {
    std::int32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    return ordered(bits) * (Key{1} << 32) + static_cast<std::uint32_t>(~place);
  }

  static float value_of(Key key) {
    const std::int32_t bits = ordered(static_cast<std::int32_t>(key >> 32));
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }

  // Puts `key` in place of heap_[at], in a heap whose top is the worst entry.
  void sink(Key key, std::size_t at) {
    Key* const heap = heap_.data();
    for (std::size_t child, size = heap_.size(); (child = 2 * at + 1) < size; at = child) {
      child += heap[std::min(child + 1, size - 1)] < heap[child];
      if (key < heap[child]) break;
      heap[at] = heap[child];
    }
    heap[at] = key;
  }

  float bar_;
  const Ranking* ranking_;
  Side items_;
  Index query_;
  std::vector<Key> heap_;
  std::vector<std::uint64_t> excluded_;
};

// Transposes the candidates into panels of kPanelItems columns: a row of biases, then one for each factor.
Buffer<float> pack_panels(const Ranking& ranking, Side items, Team& team) {
  const Index panel_size = (1 + items.width) * kPanelItems;
  const Index n_panels = ceil_div(ranking.n_candidates, kPanelItems);
  Buffer<float> panels(n_panels * panel_size);
  team.run(n_panels, [&](Index panel, int) {
    const Index first = panel * kPanelItems;
    for (Index place = first; place < std::min(first + kPanelItems, ranking.n_candidates); ++place) {
      const Code item = ranking.candidates[place];
      if (item == kUnknown) continue;
      float* const column = &panels[panel * panel_size + place - first];
      column[0] = items.biases[item];
      for (Index f = 0; f < items.width; ++f) column[(1 + f) * kPanelItems] = items.row(item)[f];
    }
  });
  return panels;
}

// Scores one panel for kTileQueries queries. The scores leave the registers only if one of them clears its
// query's bar. Returns a bit for each query of which that is true.
unsigned score_tile(const float* queries, Index width, const float* panel, const float* bars,
                    float (*out)[kPanelItems]) {
  Floats tile[kTileQueries][kTileVectors];
  FASTLS_UNROLL
  for (int v = 0; v < kTileVectors; ++v) {
    FASTLS_UNROLL
    for (int r = 0; r < kTileQueries; ++r) tile[r][v] = Floats::load(panel + v * Floats::kLanes);
  }
  for (Index f = 0; f < width; ++f) {
    panel += kPanelItems;
    FASTLS_UNROLL
    for (int r = 0; r < kTileQueries; ++r) {
      const Floats q = queries[f * kTileQueries + r];
      FASTLS_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        tile[r][v] = madd(q, Floats::load(panel + v * Floats::kLanes), tile[r][v]);
      }
    }
  }
  unsigned hits = 0;
  FASTLS_UNROLL
  for (int r = 0; r < kTileQueries; ++r) {
    Floats best = tile[r][0];
    FASTLS_UNROLL
    for (int v = 1; v < kTileVectors; ++v) best = max(best, tile[r][v]);
    hits |= unsigned{simd::lanes_above(best, bars[r]) != 0} << r;
  }
  if (hits == 0) return 0;
  FASTLS_UNROLL
  for (int r = 0; r < kTileQueries; ++r) {
    FASTLS_UNROLL
    for (int v = 0; v < kTileVectors; ++v) tile[r][v].store(out[r] + v * Floats::kLanes);
  }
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

void scan_rows(const float* query, const Ranking& ranking, Side items, Shortlist& list, Team& team) {
  for (Index place = 0; place < ranking.n_candidates; ++place) {
    if (place % kBatch == 0) team.poll();
    list.offer(static_cast<float>(score(query, items, ranking.candidates[place])), place);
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

void top_n(const Ranking& ranking, Side items, Code* places, double* scores) {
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

  const Buffer<float> panels = packed ? pack_panels(ranking, items, team) : Buffer<float>();
  std::vector<std::vector<Shortlist>> scratch(team.size(), std::vector<Shortlist>(group));
  team.run(ceil_div(count, group), [&](Index task, int worker) {
    Shortlist* const lists = scratch[worker].data();
    const Index first = task * group, size = std::min(group, count - first);
    const float* const queries = ranking.queries + first * items.width;
    for (Index q = 0; q < size; ++q) lists[q].start(ranking, first + q, items);
    if (packed) {
      scan_panels(queries, size, items.width, panels, lists, team);
    } else {
      scan_rows(queries, ranking, items, lists[0], team);
    }
    for (Index q = 0; q < size; ++q) {
      team.poll();
      lists[q].finish(places + (first + q) * ranking.n, scores + (first + q) * ranking.n);
    }
  });
}

}  // namespace fastls::factorization
