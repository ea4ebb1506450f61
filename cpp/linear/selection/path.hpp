// What ridge paths and cross-validation need besides the Ladder. The eigendecomposition that turns one root
// into those of many alphas is LAPACK's, called from Python.
#pragma once

#include "linear/solve/ladder.hpp"

namespace fastls {

// W with WWᵀ = (G + αI)⁻¹ in the caller's units: p × rank, row-major.
struct InverseRoot {
  Index rank;
  std::vector<double> values;
};

// From a float64 factor, or nothing if that does not serve the use. With no use given the factor is in
// double-double, and never refused.
std::optional<InverseRoot> inverse_root(const Moments& moments, double alpha, bool fit_intercept,
                                        std::optional<Use> use);

// basisᵀ · XᵀWy about the origin, rank × k, for a p × rank basis.
std::vector<double> loadings(const Moments& moments, bool fit_intercept, const double* basis, Index rank);

// Fills in the k intercepts of one fit from an eigendecomposition, and says whether it meets the accuracy
// promise. `coef` is p × k.
class PathJudge {
 public:
  PathJudge(const Moments& moments, bool fit_intercept);
  bool accept(const double* coef, const double* rss, double* intercept) const;

 private:
  Index p_, k_;
  std::vector<double> means_, squares_, raw_squares_;
  double lever_ = 0;
};

struct Path {
  std::vector<Solution> solutions;
  std::optional<Moments> exact;  // If the moments had to be made so.
};

// The Ladder for each entry of `alphas`, which has one alpha for each target.
Path solve_path(const Moments& moments, const Rows& rows, const std::vector<std::vector<double>>& alphas,
                bool fit_intercept);

}  // namespace fastls
