// The ratings, sorted into a grid of user bands × item bands. The factors of one block fit in the cache, and
// blocks that share no band can be trained at the same time.
#pragma once

#include <array>
#include <vector>

#include "factorization/model.hpp"
#include "runtime/table.hpp"

namespace fastls::factorization {

// Indexes whatever exists once for the users and once for the items.
enum Axis { kUsers, kItems };

struct Rating {
  Code codes[2];
  float value;
};

struct RatingRange {
  const Rating *first, *last;

  const Rating* begin() const { return first; }
  const Rating* end() const { return last; }
};

enum class Part { kTraining, kHeldOut, kAll };

// The caller's ratings. A block holds (value − centre) / scale.
struct RawRatings {
  std::array<const Code*, 2> codes;
  std::array<Index, 2> n_ids;
  Column values;
  Index count;
  double centre, scale;
};

class RatingBlocks {
 public:
  // Fills `storage`, which has room for all ratings and must outlive this object, and shuffles each block.
  // About `held_out_share` of the (user, item) pairs are held out, each with all of its repeats.
  RatingBlocks(const RawRatings& raw, double held_out_share, std::uint64_t seed, Rating* storage);

  Index size() const { return starts_.back(); }
  Index n_ids(Axis axis) const { return static_cast<Index>(counts_[axis].size()); }
  Index n_bands(Axis axis) const { return n_bands_[axis]; }

  // The block in `band` of this axis and in `across` of the other.
  RatingRange block(Axis axis, Index band, Index across, Part part) const {
    const Index at = axis == kUsers ? band * n_bands_[kItems] + across : across * n_bands_[kItems] + band;
    return {ratings_ + starts_[2 * at + (part == Part::kHeldOut)],
            ratings_ + starts_[2 * at + 2 - (part == Part::kTraining)]};
  }

  // The number of ratings of each id.
  std::vector<Index> counts(Axis axis, Part part) const;

  // sums[id] = Σ (value − the other side's bias), over that id's ratings. Returns the sum of all squares.
  double residual_sums(Axis axis, Part part, const float* other_biases, double* sums) const;

  // Writes the ratings of each id side by side, from next[id] on.
  void list(Axis axis, Part part, std::vector<Index> next, Code* others, float* values) const;

 private:
  Rating* ratings_;
  std::array<Index, 2> n_bands_;
  std::array<std::vector<Index>, 2> counts_;
  // Two entries for each block: where its training ratings start, and where its held-out ones do.
  std::vector<Index> starts_;
};

}  // namespace fastls::factorization
