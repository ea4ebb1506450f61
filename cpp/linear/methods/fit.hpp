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
};

// Whether the Gram matrix of the rows is the smaller one.
inline bool is_wide(Index rows, Index features) { return features > rows; }

// The method that fit() starts with. `unpenalised` says that some alpha is zero.
Method choose_method(const Table& x, bool unpenalised);

// `alphas` has an entry for each target. At least one row must have a positive weight.
Fit fit(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept);

// For more columns than rows; makes a dense copy of them.
Fit fit_dual(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept);

// The next four take sparse or categorical rows: see sparse_ridge.hpp.

// Throws std::invalid_argument if it does not converge.
Fit fit_iteratively(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept);

// For rows that fit() would solve by the primal: an iterative fit, if that is as accurate and takes less
// time.
std::optional<Fit> fit_if_iterating_is_quicker(const Rows& rows, const std::vector<double>& alphas,
                                               bool fit_intercept);

// Every target for each of the falling `alphas`, accurately enough to score them. `coef` is fits × p × k, and
// `intercept` fits × k. The intercepts are NaN from the first fit that does not converge on.
void iterate_path(const Rows& rows, const std::vector<double>& alphas, bool fit_intercept, double* coef,
                  double* intercept);

// Σ w (x − mean)² of the columns that have entries, in no particular order.
std::vector<double> sparse_column_squares(const Rows& rows, bool fit_intercept);

}  // namespace fastls
