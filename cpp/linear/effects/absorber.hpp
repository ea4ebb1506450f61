// Removes the effects of factors from any columns, under any weights, without building their indicators.
//
// With D the indicators (times their slopes' columns) and W the weights, a column z becomes z − Dγ, where
// DᵀW(z − Dγ) = 0. The factor with the most parameters is eliminated exactly, and schur.hpp solves the rest.
#pragma once

#include <memory>

#include "linear/effects/factors.hpp"

namespace fastls::effects {

// What was removed from m columns.
struct Removed {
  // For each factor, γ as levels × Factor::width() × m. What no row of positive weight decides is zero. The
  // constants of several factors are unique only in their sum.
  std::vector<std::vector<double>> effects;
  // For each column: its weighted squares about its mean (about zero if no factor has a constant), and those
  // of what is left.
  std::vector<double> squares, squares_left;
  // For each column: the share of what is left that may be rounding or the error of iterating, or 1 if the
  // effects span the column. As Table::rounding, it lets a solver judge the rank.
  std::vector<double> rounding;
};

class Absorber {
 public:
  // With this tolerance or a smaller one, rows of tiny weight get residuals as accurate as the others'.
  static constexpr double kTolerance = 1e-11;

  // There is at least one factor. Their codes and slopes must outlive this.
  Absorber(std::vector<Factor> factors, Index rows, Team& team);
  ~Absorber();

  // Call this before remove(), and again whenever the weights change. They are finite and not negative, some
  // are positive, and they must last until the next call. Null means ones. A row of weight zero, such as a
  // dropped singleton, has no influence. Throws NotFinite for a slope.
  void set_weights(const double* weights, Team& team);

  // Writes dense columns less their effects to `out`, column-major: column j starts at out + j · rows. It may
  // be the columns' own memory. Iteration stops at `tolerance` times each column's norm, and starts from the
  // effects in `start`, if given: an earlier result for as many columns, under any weights.
  // Throws NotFinite, and std::invalid_argument if iteration does not converge and no factor is affordable.
  Removed remove(const Table& columns, double* out, Team& team, double tolerance = kTolerance,
                 const Removed* start = nullptr);

  // Under the current weights, for each level of a factor: the weighted squares of its constant and slopes,
  // each less its projection on the earlier ones, as levels × width. Zero marks one that is not identified.
  std::vector<double> level_squares(Index factor) const;
  // Those projections, as levels × width × width: row s gives that remainder in terms of [1, slopes].
  std::vector<double> level_bases(Index factor) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The tables' columns in one, for Absorber::remove with this `out`. Sparse ones are expanded there.
Table side_by_side(const std::vector<Table>& tables, double* out, Team& team);

}  // namespace fastls::effects
