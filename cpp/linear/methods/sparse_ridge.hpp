// Least squares and ridge regression for a sparse or categorical X with too many columns for a dense factor.
//
//   (XcᵀW Xc + αI) β = XcᵀW yc, where the centring is never carried out: Xc·v = X·v − meansᵀv.
#pragma once

#include <memory>

#include "kernels/sparse/cholesky.hpp"
#include "kernels/sparse/gram_product.hpp"
#include "linear/moments/moments.hpp"

namespace fastls {

// Those equations, on a private copy of X whose columns are numbered from the fullest down, without the
// empty ones. Vectors over the rows are in the order of the GramProduct.
//
// Under a penalty, a column with one entry x is eliminated exactly: it multiplies its row's weight w by
// α / (α + w x²). Half of a text's words, and most of its pairs of words, occur once.
class SparseSystem {
 public:
  using Vector = std::vector<double>;
  struct Singleton {
    Index column, position;
    double value;
  };

  // It keeps no reference to the rows, and does not read their y. Throws NotFinite.
  SparseSystem(const Rows& rows, bool fit_intercept, double least_alpha, Team& team);

  // It comes before any use. Alpha is in the caller's units.
  void set_alpha(double given);

  // out = XcᵀW(Xc·v − target) + α·v, where a null target is zero. Returns the weighted squares of that error.
  double gradient(const Vector& v, const double* target, Vector& out);
  // Its pass alone: out = XᵀW(X·v − shift − target).
  GramProduct::Totals<double> multiply(const Vector& v, double shift, const double* target, Vector& out);
  // XcᵀW Xc of the first `count` columns, in its upper triangle. Empty if the rows have too few of them for
  // that to help as a preconditioner, or too many.
  Buffer<double> leading_gram(Index count) const;
  // Xc·v.
  Vector fitted(const Vector& v) const;

  // About how long gradient() and the rest of a step take on one thread.
  double step_nanoseconds() const;
  // Makes a sparse Cholesky factor if that takes no longer than this. Returns factored().
  bool factor_within(double nanoseconds);
  bool factored() const { return factored_; }
  // v ← (XcᵀW Xc + αI + diag(damping))⁻¹ v. The damping lets dependent columns have a factor.
  void solve_factored(Vector& v) const;

  bool fit_intercept;
  GramProduct product;
  // For each of the caller's columns: what was subtracted from it.
  Vector offsets;
  // For each column here: the caller's number for it, its mean, and Σ w (x − mean)², which is zero for a
  // column that is constant to within rounding.
  std::vector<Index> sources;
  Vector means, squares, damping;
  std::vector<Singleton> singletons;
  // The weights and alpha are multiplied by `weight_scale`, a power of two. `weights` are `full_weights`
  // after the elimination of the singletons.
  Vector full_weights, weights;
  double weight_scale = 1, total_weight = 0, alpha = 0;
  Index counted = 0;  // The rows of positive weight.

 private:
  void copy(const Table& x, bool eliminate);
  void set_weights(const std::optional<Column>& given);
  void measure_columns();
  bool factor();
  template <class Term>
  Vector column_sums(Term term) const;

  Team& team_;
  Vector rounding_;
  Buffer<double> scratch_;
  std::unique_ptr<SparseCholesky> cholesky_;
  bool measured_ = false, analysed_ = false, factored_ = false;
};

// Preconditioned conjugate gradients. Where they are slow and the fill is small, a sparse Cholesky factor
// becomes the preconditioner. Without a penalty, dependent columns get the solution of minimum norm.
class SparseRidge {
 public:
  struct Stop {
    // It has converged when the scaled gradient is below the first share of its value at the start, or the
    // second of the starting residuals' norm. A singular system diverges soon after 1e-14.
    double of_gradient = 1e-12, of_residuals = 0;
    // Enough for a scaled X whose condition is about a thousand.
    Index most_steps = 20000;
    bool may_factor = true;
  };
  struct Outcome {
    double intercept, rss;
    Index steps;
    bool converged;
  };

  // No later alpha may be below `least_alpha`. The team must outlive this.
  SparseRidge(const Rows& rows, bool fit_intercept, double least_alpha, Team& team)
      : system_(rows, fit_intercept, least_alpha, team), team_(team) {}

  const SparseSystem& system() const { return system_; }

  // `coef` has an entry for each of the caller's columns: the start, and then the solution.
  Outcome solve(const Column& y, double alpha, const Stop& stop, double* coef);

  // The number of columns that are not constant if they are independent, and otherwise −1.
  Index rank();

 private:
  using Vector = SparseSystem::Vector;
  enum class Preconditioner { none, diagonal, factor };

  void set_alpha(double alpha);
  double precondition(Preconditioner kind, const Vector& gradient, Vector& out) const;
  double precondition_block(const Vector& gradient, Vector& out) const;
  bool iterate(Preconditioner kind, Vector& x, Vector& gradient, double enough, const Stop& stop);
  bool descend(Preconditioner kind, Vector& x, const double* target, const Stop& stop);
  bool refine(Vector& x, const double* target, const Stop& stop);
  bool minimise(Vector& x, const double* target, const Stop& stop);
  bool project_on_null_space(Vector& v);
  bool minimise_norm(Vector& x, const double* target);

  SparseSystem system_;
  Team& team_;
  // The diagonal preconditioner may treat the fullest columns as one block: their Gram matrix, and its
  // factor.
  Vector inverse_diagonal_;
  std::optional<Buffer<double>> block_;
  Buffer<double> block_factor_;
  std::optional<Index> rank_;
  Index steps_ = 0;
};

}  // namespace fastls
