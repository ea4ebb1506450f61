// What a model says: the scores of given pairs, and the best items for given users. A score is q·p + b_i.
#pragma once

#include "factorization/blocks.hpp"

namespace fastls::factorization {

// out[r] is the score of pair r. An unknown user or item counts as all zeros.
void score_pairs(Side users, Side items, const Code* user_codes, const Code* item_codes, Index count,
                 double* out);

// The sum of the squared errors over a part of the ratings.
double squared_error(const RatingBlocks& blocks, Part part, Side users, Side items);

struct Ranking {
  // For each query, the items that it must not get.
  Lists excluded;
  // The items to choose from.
  const Code* candidates;
  Index n_candidates;
  // The result: n places in `candidates` and n scores for each query, best first. Ties go to the earlier
  // candidate. Where too few are left, the place is −1 and the score −∞.
  Index n;
  Code* places;
  double* scores;
};

// The scores of score_pairs, exactly; or q·p / ‖p‖, for which the items need no biases.
enum class Similarity { kProduct, kCosine };

// Each query is a row of factors.
void top_n(const Ranking& ranking, const float* queries, Side items, Similarity measure);

// A table of scores, with a scale and a bias for each item.
struct GivenScores {
  const float* values;
  Index query_stride, item_stride, n_items;
  const float *scales, *biases;

  float at(Index query, Code item) const {
    return values[query * query_stride + item * item_stride] * scales[item] + biases[item];
  }
};

void top_n(const Ranking& ranking, const GivenScores& given);

// The n entries of highest score among bounds[j] … bounds[j + 1] − 1, for each of `count` lists: best first,
// with ties to the earlier, and −1 where too few scores are above −∞.
void top_entries(const Index* bounds, Index count, const double* scores, Index n, Index* out);

}  // namespace fastls::factorization
