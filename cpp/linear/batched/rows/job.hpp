// What many fits with the same columns share, and where their results go.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "linear/moments/moments.hpp"

namespace fastls {

// Row-major arrays whose first axis runs over the fits. A fit that lacks rows is NaN, with rank 0.
struct Stack {
  double* coef;                              // p × k for each fit.
  double *intercept, *rss, *total_squares;   // k; the last is what R² compares the rss with.
  double* errors;                            // p, as in Statistics.
  double *intercept_errors, *effective_dof;  // One.
  // One, and null if there is an intercept: 1 if the columns span a constant, and otherwise 0. The total
  // squares of a fit that can fit a constant are about the mean.
  double* spans_constant;
  std::int64_t *rank, *rows;  // One.

  // Each array of floats, in the order above, with its entries for one fit.
  std::array<std::pair<double**, Index>, 8> floats(Index p, Index k) {
    return {{{&coef, p * k},
             {&intercept, k},
             {&rss, k},
             {&total_squares, k},
             {&errors, p},
             {&intercept_errors, 1},
             {&effective_dof, 1},
             {&spans_constant, spans_constant ? 1 : 0}}};
  }

  // The same arrays from fit `first` on.
  Stack from(Index first, Index p, Index k) const {
    Stack rest = *this;
    for (const auto& [values, width] : rest.floats(p, k)) *values += first * width;
    rest.rank += first;
    rest.rows += first;
    return rest;
  }
};

// What a NaN does: throw NotFinite, or give its row the weight zero, for all targets or for its own.
enum class Missing { raise, drop, drop_each };

struct ManyFits {
  Rows rows;
  double alpha;
  bool fit_intercept;
  Missing missing;
  Index min_rows;  // The fewest rows of positive weight that get a fit; at least 1.
  // With Missing::drop_each it holds all the fits of the first target alone, then those of the second …
  Stack out = {};
  std::vector<double> epsilon = {};  // See Table::epsilons.
  // A power of four by which the lanes' weights exceed the caller's.
  double weight_scale = 1;
  // For each feature, whether any fit lists it in Solution::doubtful.
  std::atomic<bool>* doubtful = nullptr;
};

// Calls fit(job, team) once or, if each target keeps its own rows, with a job for each target.
template <class Fit>
void for_target_sets(const ManyFits& job, Index fits, Team& team, Fit fit) {
  if (job.missing != Missing::drop_each) return fit(job, team);
  const Index k = job.rows.y.cols;
  const auto fit_target = [&](Index t, Team& threads) {
    const Table y{job.rows.count(), 1, {job.rows.y.columns[t]}, std::nullopt};
    fit({{job.rows.x, y, job.rows.weights},
         job.alpha,
         job.fit_intercept,
         Missing::drop,
         job.min_rows,
         job.out.from(t * fits, job.rows.x.cols, 1),
         job.epsilon,
         job.weight_scale,
         job.doubtful},
        threads);
  };
  // With a few targets for each thread, none waits long for the last.
  if (k < 4 * team.size()) {
    for (Index t = 0; t < k; ++t) fit_target(t, team);
    return;
  }
  team.run(k, [&](Index t, int) {
    Team alone = team.nested();
    fit_target(t, alone);
  });
}

}  // namespace fastls
