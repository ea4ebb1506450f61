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
  // One row of factors for each list of `excluded`, which holds the items that this query must not get.
  const float* queries;
  RatingLists excluded;
  // The items to choose from, some of which may be kUnknown.
  const Code* candidates;
  Index n_candidates;
  Index n;
};

// Writes n places in `candidates` and n scores for each query, best first. Ties go to the earlier candidate.
// Where too few are left, the place is −1 and the score −∞. The scores are exactly those of score_pairs.
void top_n(const Ranking& ranking, Side items, Code* places, double* scores);

}  // namespace fastls::factorization
