// One linear fit from rows: by the Gram matrix of the columns, by that of the rows, or without either.
#pragma once

#include "linear/solve/ladder.hpp"

namespace fastls {

enum class Method { primal, dual, iterative };

struct Fit {
  Method method;  // It says what the moments are.
  Solution solution;
  Index rows;  // Those of positive weight.
  // For inference. Those of a dual fit have its rows as features, and give the rank and the degrees of
  // freedom only. An iterative fit has none.
  Moments moments;
  // For an iterative fit: whether every target reached the tolerance, and the minimum norm.
  bool converged = true, minimum_norm = true;
};

// Whether the Gram matrix of the rows is the smaller one.
inline bool is_wide(Index rows, Index features) { return features > rows; }

// The method that fit() starts with. `unpenalised` says that some alpha is zero.
Method choose_method(const Table& x, bool unpenalised);

// `alphas` has an entry for each target. At least one row must have a positive weight.
Fit fit(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept);

// For more columns than rows; makes a dense copy of them.
Fit fit_dual(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept);

// Preconditioned conjugate gradients, for sparse or categorical rows.
Fit fit_iteratively(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept);

}  // namespace fastls
