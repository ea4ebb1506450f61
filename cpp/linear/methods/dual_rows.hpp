// The rows of a wide fit, ready for the dual: β = Zᵀa, where (ZZᵀ + αI) a = t.
//
// Z and t are the rows and targets times the roots of their weights. An intercept is removed by the
// Householder reflection that turns those roots into the first unit vector, dropping that row: centring would
// leave ZZᵀ singular.
#pragma once

#include <memory>

#include "linear/moments/moments.hpp"

namespace fastls {

struct RowWeights {
  RowWeights(const Rows& rows, bool fit_intercept);
  Index count() const { return static_cast<Index>(kept.size()); }

  // The rows of positive weight. With an intercept, the heaviest is moved to `anchor`.
  std::vector<Index> kept;
  std::vector<double> roots;
  Index anchor = -1;
  double anchor_root = 0, total = 0;
};

// The weighted and reflected copy of a table, row-major.
class Reflected {
 public:
  Reflected(const Table& table, const RowWeights& weights, Team& team);

  // Clears the columns that hold nothing but their inputs' rounding.
  void drop_rounding(Index rows);

  Index cols;
  std::unique_ptr<double[]> values;
  std::vector<DoubleDouble> means;
  // For each column, its norm and that of its inputs' rounding.
  std::vector<double> norms, noise;

 private:
  void reflect(const Table& table, const double* x, Index at, Index width, const RowWeights& weights);
};

// The columns of a block: with a thousand rows it stays in the second-level cache between two passes.
inline constexpr Index kBlockColumns = 96;

// About how long one thread takes to make the DualRows and their Gram matrix, for sizing a Team. Throws
// OutOfMemory if a fit cannot hold them.
double dual_nanoseconds(const Rows& rows);

// It makes one dense copy of the rows, and keeps no reference to them. Throws NotFinite.
struct DualRows {
  // Unless `penalised`, what is only the rounding of the inputs is cleared.
  DualRows(const Rows& rows, bool fit_intercept, bool penalised, Team& team);

  Index count() const { return weights.count(); }

  // Zᵀ, whose moments are the dual's Gram matrix. It must not outlive this.
  Rows transposed() const;
  // Those moments.
  Moments gram(Team& team, bool exact = false) const;
  // The part of a column's noise that can hide other columns, if this much is left of it.
  double noise_within(double noise, double left) const;

  // A count() × cols basis of the rows of Z as one of the weighted rows: the anchor, if any, and then `kept`.
  std::vector<double> unreflect(const double* basis, Index cols) const;

  RowWeights weights;
  Reflected z, t;
  bool penalised, graded = false;
  // Each row's share of all the columns' rounding.
  std::vector<double> row_noise;
  // What grading applied, in order: each is I − v vᵀ.
  std::vector<std::vector<double>> reflections;
};

}  // namespace fastls
